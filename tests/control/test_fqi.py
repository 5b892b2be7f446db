import jax
import numpy as np
import pytest

from richcld_jax.control.fqi import FQI
from richcld_jax.control.policy import best_actions
from richcld_jax.cover import grid
from richcld_jax.data.reading import episodes_from_arrays
from richcld_jax.data.scaling import Scaling
from richcld_jax.runs.trained import TrainedDecoder
from tests.probes import Identity


@pytest.mark.parametrize("pseudobackup", ["linear", "continuous"])
def test_random_play_on_a_line_plans_to_either_end(pseudobackup):
    random = np.random.default_rng(0)
    starts, actions = random.uniform(-4, 4, (20_000, 1, 1)), random.uniform(-1, 1, (20_000, 1, 1))
    data = episodes_from_arrays(
        np.concatenate([starts, np.clip(starts + actions, -4, 4)], axis=1), actions
    ).transitions()
    decoder, key = TrainedDecoder(Identity(), {}, Scaling.identity((1,))), jax.random.key(0)

    @jax.jit
    def first_actions(side):
        arrived = side * data.frames[data.after, 0] > 3
        policy = FQI(horizon=8, slack=0.0, pseudobackup=pseudobackup).plan(
            key, decoder, data.replace(rewards=1.0 * arrived, terminals=arrived), grid(-1, 1, 3)
        )
        return jax.vmap(policy, (None, 0, None))(key, np.array([[-2.0], [0.0], [2.0]]), 0)[:, 0]

    assert first_actions(1).tolist() == [1, 1, 1]
    assert first_actions(-1).tolist() == [-1, -1, -1]


def test_slack_admits_nearly_best_actions_only_where_there_is_something_to_gain():
    q_values = np.array([[[1.0, 0.96, 0.9], [-1.0, -1.01, -2.0]]])
    assert np.unpackbits(np.asarray(best_actions(q_values, 0.05)), axis=-1, count=3).tolist() == [
        [[1, 1, 0], [1, 0, 0]]
    ]
