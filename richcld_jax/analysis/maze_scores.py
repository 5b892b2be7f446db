"""How well distances between latents follow walking distances in a maze."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse, spatial, stats
from scipy.sparse import csgraph
from sklearn.cluster import KMeans

SCORES = ("wall_leak", "cohesion", "geodesic_rho", "neighbours")
CLUSTER_COUNTS = (16, 12, 22)  # the paper's 16 can fit a layout by luck, as a plain 4 x 4 grid
SOURCES = 500
STRIDE = 0.035  # the longest link of the graph on which walking distances are measured


@dataclass(frozen=True)
class MazeScores:
    """Four scores, each NaN where the layout gives it no meaning, and the clusters of the paper's Figure 1.

    Attributes:
        wall_leak: how often neighbours across a wall share a K-means cluster, over how often open ones do.
        cohesion: the share of points in the largest walkable piece of their cluster.
        geodesic_rho: rank correlation of latent and walking distance, among points within 0.5 by air.
        neighbours: the share of a point's nearest 1% by latent that are among its nearest 2% on foot.
    """

    wall_leak: float
    cohesion: float
    geodesic_rho: float
    neighbours: float
    clusters: Int[np.ndarray, "points"]

    @property
    def figures(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in SCORES}


class MazeScorer:
    """Scores the latents of about 10,000 positions, drawn independently and uniformly from the free space."""

    def __init__(self, positions: Float[np.ndarray, "points 2"], walls: Float[np.ndarray, "_ 4"]) -> None:
        positions = np.asarray(positions, float)
        self.links = open_links(positions, np.asarray(walls, float))
        on_foot = csgraph.dijkstra(self.links + self.links.T, indices=np.arange(SOURCES))
        by_air = spatial.distance.cdist(positions[:SOURCES], positions)
        self.across_walls, self.in_the_open = (
            np.nonzero(by & (by_air < 0.1)) for by in (on_foot > 0.3, on_foot < 0.11)
        )
        self.nearest = len(positions) // 100
        self.walkable = on_foot <= np.partition(on_foot, 2 * self.nearest, axis=1)[:, [2 * self.nearest]]
        self.ranked = by_air[:, ::10] < 0.5
        self.ranked_on_foot = on_foot[:, ::10][self.ranked]

    def __call__(self, latents: Float[np.ndarray, "points latent"]) -> MazeScores:
        latents = np.asarray(latents, float)
        by_latent = spatial.distance.cdist(latents[:SOURCES], latents)
        clusterings = np.array([cluster(latents, count) for count in CLUSTER_COUNTS])

        def shared_cluster_rate(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            return (clusterings[:, first] == clusterings[:, second]).mean(axis=1) if len(first) else np.array(np.nan)

        nearby = np.argpartition(by_latent, self.nearest, axis=1)[:, : self.nearest]
        return MazeScores(
            wall_leak=float(np.mean(shared_cluster_rate(*self.across_walls) / shared_cluster_rate(*self.in_the_open))),
            cohesion=float(np.mean([largest_piece_share(self.links, clusters) for clusters in clusterings])),
            geodesic_rho=float(stats.spearmanr(by_latent[:, ::10][self.ranked], self.ranked_on_foot).statistic),
            neighbours=float(np.take_along_axis(self.walkable, nearby, axis=1).mean()),
            clusters=clusterings[0],
        )


def cluster(latents: Float[np.ndarray, "points latent"], count: int = CLUSTER_COUNTS[0]) -> Int[np.ndarray, "points"]:
    return KMeans(count, n_init=1, random_state=0).fit_predict(latents)


def open_links(positions: np.ndarray, walls: np.ndarray) -> sparse.coo_array:
    """The length of the straight link between each two nearby positions that no wall's centre line separates."""
    pairs = spatial.KDTree(positions).query_pairs(STRIDE, output_type="ndarray")
    points = positions @ [1, 1j]
    for first_end, second_end in walls.reshape(-1, 2, 2) @ [1, 1j]:
        if first_end != second_end:
            # In this frame the wall is the real interval from 0 to 1.
            start, end = ((points - first_end) / (second_end - first_end))[pairs.T]
            changes_side = (start.imag > 0) != (end.imag > 0)
            crossing = (start.conj() * end).imag / np.where(changes_side, end.imag - start.imag, 1)
            pairs = pairs[~(changes_side & (crossing >= 0) & (crossing <= 1))]
    lengths = np.abs(np.subtract(*points[pairs.T])) + 1e-12
    return sparse.coo_array((lengths, tuple(pairs.T.astype(np.int32))), shape=(len(points), len(points)))


def largest_piece_share(links: sparse.coo_array, clusters: np.ndarray) -> float:
    inside = clusters[links.row] == clusters[links.col]
    within = sparse.coo_array((links.data[inside], (links.row[inside], links.col[inside])), shape=links.shape)
    pieces = csgraph.connected_components(within, directed=False)[1]
    largest = np.zeros(clusters.max() + 1)
    np.maximum.at(largest, clusters, np.bincount(pieces)[pieces])
    return largest.sum() / len(clusters)
