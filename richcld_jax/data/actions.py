"""The range of a dataset's continuous actions, and the checks that keep a few wild ones from setting it."""

import numpy as np

from richcld_jax.data.episodes import Episodes
from richcld_jax.errors import InputError

# With this share of the actions left out at each end, none may lie more than so many times their range beyond it.
FENCES = {0.01: 3, 0.1: 30}
# At most this share of the actions may lie more than a quarter of a task's range outside it, and none ten ranges.
MOST_OUTSIDE = 0.1
REMEDY = "mend the data, or pass --action_bounds=LOW,HIGH to clip the actions to their true range"


def check_outliers(episodes: Episodes) -> None:
    """Refuses an action so far from the others that, scaled together with it, they would all look alike."""
    actions = episodes.actions
    if actions.ndim == 1 or episodes.whole_actions or episodes.action_bounds:
        return
    ordered = np.sort(actions, axis=0)
    for share, ranges in FENCES.items() if len(actions) >= 20 else ():
        low, high = ordered[[skipped := max(1, int(share * len(actions))), -1 - skipped]]
        # An action that is nearly always at rest has no range to judge by.
        is_wild = (np.maximum(low - actions, actions - high) > ranges * (high - low)) & (high > low)
        for row, column in np.argwhere(is_wild)[:1]:
            episode = np.searchsorted(np.cumsum(episodes.lengths), row, side="right")
            raise InputError(
                f"step {row - episodes.lengths[:episode].sum()} of episode {episode} has an action of "
                f"{actions[row, column]:.3g}, far outside the others' {low[column]:.3g} to {high[column]:.3g}: {REMEDY}"
            )


def action_range(episodes: Episodes, task: tuple[np.ndarray, np.ndarray] | None) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest action of a policy: a task's, or else the user's bounds, or else the data's."""
    actions = episodes.actions
    if task is None:
        check_outliers(episodes)
        low, high = episodes.action_bounds or (actions.min(axis=0), actions.max(axis=0))
        return np.asarray(low), np.asarray(high)
    excess = np.maximum(task[0] - actions, actions - task[1]) / np.maximum(task[1] - task[0], 1e-30)
    if ((excess > 0.25).mean(axis=0) > MOST_OUTSIDE).any() or excess.max() > 10:
        raise InputError(
            f"the data's actions run from {actions.min():.3g} to {actions.max():.3g}, and the task's from "
            f"{task[0].min():.3g} to {task[1].max():.3g}: {REMEDY}"
        )
    return task
