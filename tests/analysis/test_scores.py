import numpy as np
import pytest

from richcld_jax.analysis.maze_scores import MazeScorer, open_links
from richcld_jax.evaluation.neighbours import nearest_neighbours
from richcld_jax.evaluation.report import effective_rank

POSITIONS = np.random.default_rng(0).random((10_000, 2))


def test_the_true_position_is_perfect_in_an_open_room():
    scores = MazeScorer(POSITIONS, np.zeros((0, 4)))(POSITIONS)
    assert np.isnan(scores.wall_leak)
    assert (scores.cohesion, scores.geodesic_rho, scores.neighbours) == pytest.approx((1, 1, 1), abs=0.005)


def test_a_wall_counts_against_the_position_and_not_against_a_latent_that_opens_it():
    score = MazeScorer(POSITIONS, np.array([[0.4, 0.0, 0.4, 1.0]]))
    blind, apart = score(POSITIONS), score(POSITIONS + [5, 0] * (POSITIONS[:, :1] > 0.4))
    assert (apart.wall_leak, apart.cohesion, apart.neighbours) == pytest.approx((0, 1, 1), abs=0.002)
    assert blind.wall_leak > 0.5
    assert blind.cohesion < 0.95
    assert blind.geodesic_rho < apart.geodesic_rho - 0.1


def test_links_pass_the_end_of_a_slanted_wall_but_not_through_it():
    points = np.array([[0.29, 0.31], [0.31, 0.29], [0.51, 0.53], [0.53, 0.51]])
    links = open_links(points, np.array([[0.0, 0.0, 0.5, 0.5]]))
    assert (links.row.tolist(), links.col.tolist()) == ([2], [3])


def test_effective_rank_sees_collapse():
    line = np.outer(np.arange(50.0), [1, 2, 3]) + 7
    assert effective_rank(line) == pytest.approx(1)
    assert effective_rank(np.full((50, 3), 0.1)) == 0


def test_each_query_comes_before_its_neighbours():
    assert nearest_neighbours(np.array([[0.0], [5.0], [0.0], [1.0]])).tolist()[2] == [2, 0, 3, 1]
