import json
import tracemalloc
from functools import partial

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import saving
from richcld_jax.data.conventions import Reading
from richcld_jax.data.reading import episodes_from_arrays, read_episodes
from richcld_jax.errors import InputError

EPISODES = saving.make()
WRITERS = {
    "plain": saving.plain_folder,
    "plain compressed": partial(saving.plain_folder, save=np.savez_compressed),
    "vd4rl 84": saving.vd4rl_84,
    "vd4rl 84 gzip": partial(saving.vd4rl_84, rows_per_shard=100, flags=np.int64, compression="gzip"),
    "vd4rl 64": saving.vd4rl_64,
    "vd4rl 64 without flags": partial(saving.vd4rl_64, with_flags=False),
    "minari": saving.minari,
    "ogbench": saving.ogbench,
}


def assert_holds(read, episodes, keys=("observations", "actions", "rewards", "terminals")):
    assert read.lengths.tolist() == [len(episode["actions"]) for episode in episodes]
    for key in keys:
        expected = np.concatenate([episode[key] for episode in episodes])
        np.testing.assert_array_equal(getattr(read, "frames" if key == "observations" else key), expected, strict=True)


def changed(episodes=EPISODES, **changes):
    return [episode | {key: change(episode[key]) for key, change in changes.items()} for episode in episodes]


@pytest.mark.parametrize("format", WRITERS)
def test_every_format_gives_the_same_episodes(tmp_path, format):
    read = read_episodes(WRITERS[format](tmp_path, EPISODES))
    if format == "ogbench":  # it has no rewards, and its terminals are not true endings
        assert_holds(read, EPISODES, ("observations", "actions"))
        assert not read.terminals.any()
    else:
        assert_holds(read, EPISODES)


@pytest.mark.parametrize(
    "changes",
    [
        {"observations": lambda frames: frames.transpose(0, 3, 1, 2)},
        {"observations": np.asfortranarray},
        {"observations": lambda frames: frames.astype(np.int64)},
        {"observations": lambda frames: frames.astype(">f8")},
        {"observations": lambda frames: frames / 255},
        {"observations": lambda frames: (frames / 255).astype(np.float16)},
        {"terminals": lambda flags: flags.astype(np.float64), "actions": lambda actions: actions.astype(np.float64)},
        {"rewards": lambda rewards: rewards[:, None], "terminals": lambda flags: flags[:, None]},
    ],
)
def test_ways_of_saving_make_no_difference(tmp_path, changes):
    assert_holds(read_episodes(saving.plain_folder(tmp_path, changed(**changes))), EPISODES)


def test_grey_images_and_single_actions_need_no_last_axis(tmp_path):
    grey = changed(observations=lambda frames: frames[..., :1], actions=lambda actions: actions[:, :1])
    bare = changed(observations=lambda frames: frames[..., 0], actions=lambda actions: actions[:, 0])
    assert_holds(read_episodes(saving.plain_folder(tmp_path, bare)), grey)


@pytest.mark.parametrize("dtype", [np.int64, np.uint8, np.float32])
@pytest.mark.parametrize("shape", [(1, 40), (1, 40, 1)])
def test_discrete_actions_however_they_are_saved(dtype, shape):
    labels = np.arange(40, dtype=np.int32) % 3
    arrays = np.zeros((1, 41, 2)), labels.astype(dtype).reshape(shape)
    np.testing.assert_array_equal(episodes_from_arrays(*arrays).actions, labels, strict=True)
    assert episodes_from_arrays(*arrays).action_choices == 3
    assert episodes_from_arrays(*arrays, reading=Reading(actions="continuous")).actions.shape == (40, 1)


def test_images_that_are_not_whole_grey_levels_stay_floats():
    frames = np.zeros((3, 2, 8, 8, 1), np.float32)
    frames[2, 1, 0, 0] = 0.1234
    np.testing.assert_array_equal(
        episodes_from_arrays(list(frames), np.zeros((3, 1, 2))).frames, frames.reshape(6, 8, 8, 1), strict=True
    )


def test_steps_after_a_true_ending_are_padding(tmp_path):
    episodes = saving.make(lengths=(4, 2, 4))
    padded = {
        key: np.stack([np.pad(e[key], [(0, 4 - len(e["actions"]))] + [(0, 0)] * (e[key].ndim - 1)) for e in episodes])
        for key in episodes[0]
    }
    padded["actions"][1, 2:] = np.nan
    np.savez(tmp_path / "all.npz", **padded)
    assert_holds(read_episodes(tmp_path / "all.npz"), episodes)


def test_unpadded_numbers_stray_files_and_relative_paths_with_spaces(tmp_path, richcld):
    episodes, folder = saving.make(lengths=range(1, 13)), tmp_path / "my [robot] data"
    folder.mkdir()
    saving.plain_folder(folder, episodes)
    for stray in ("README.txt", ".DS_Store", "._episode_1.npz", "Thumbs.db"):
        (folder / stray).write_bytes(b"\0junk")
    np.savez(folder / "statistics.npz", mean=np.zeros(3))
    assert_holds(read_episodes("my [robot] data"), episodes)
    summary = json.loads(richcld("inspect", "--data", "my [robot] data")[1])
    assert summary["mean_return"] == pytest.approx(sum(episode["rewards"].sum() for episode in episodes) / 12)
    assert [summary[key] for key in ("episodes", "transitions", "observation_shape", "action_shape")] == [
        12,
        78,
        [6, 7, 3],
        [2],
    ]


def test_minari_frames_are_decoded_from_jpeg(tmp_path):
    flat = changed(saving.make(shape=(32, 32, 3)), observations=lambda frames: frames[:, :1, :1] + 0 * frames)
    read = read_episodes(saving.minari(tmp_path, flat, jpeg=True))
    np.testing.assert_allclose(
        read.frames, np.concatenate([episode["observations"] for episode in flat]).astype(int), atol=3
    )


def test_an_ambiguous_shape_names_the_flag_that_settles_it(tmp_path):
    saving.plain_folder(tmp_path, saving.make(shape=(3, 20, 4)))
    with pytest.raises(InputError, match=r"\(3, 20, 4\).*--channels=first"):
        read_episodes(tmp_path)
    assert read_episodes(tmp_path, Reading(channels="first")).frames.shape[1:] == (20, 4, 3)


@pytest.mark.parametrize("format", WRITERS)
@pytest.mark.parametrize("kept", [0, 0.5, 0.98])
def test_a_cut_off_file_is_named(tmp_path, refusal, format, kept):
    path = WRITERS[format](tmp_path, EPISODES)
    victim = max(file for file in tmp_path.rglob("*") if file.suffix in (".npz", ".hdf5"))
    victim.write_bytes(victim.read_bytes()[: int(kept * victim.stat().st_size)])
    line = refusal("train", f"--data={path}", "--out=run")
    assert victim.name in line
    assert "cut off" in line
    assert not (tmp_path / "run").exists()


def test_a_flipped_byte_in_the_frames_is_caught(tmp_path):
    victim = saving.plain_folder(tmp_path, saving.make(shape=(60, 70, 3))) / "episode_1.npz"
    content = bytearray(victim.read_bytes())
    content[20_000] ^= 1
    victim.write_bytes(content)
    with pytest.raises(InputError, match=r"episode_1\.npz: damaged"):
        read_episodes(tmp_path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"actions": None}, "missing key 'actions'"),
        ({"observations": None}, "missing key 'observations'"),
        ({"actions": np.zeros((7, 2))}, "mismatched lengths"),
        ({"rewards": np.zeros(3)}, "mismatched lengths: 'rewards'"),
        ({"observations": np.zeros((2, 6, 7, 3), np.uint8)}, "mismatched lengths.*--format=ogbench"),
        ({"actions": np.full((2, 2), np.nan)}, "NaN or infinity in the actions"),
        ({"rewards": np.array([0, np.inf])}, "NaN or infinity in the rewards"),
        ({"terminals": np.array([0, 0.5])}, "only 0 and 1"),
        ({"actions": np.array(["left", "right"])}, "not real numbers"),
        ({"observations": np.zeros((3, 8, 8, 3), np.uint8)}, "observation shape is"),
        ({"observations": np.zeros((3, 6, 7, 3))}, "observation type is float"),
        ({"actions": np.zeros((2, 3))}, "action size is 3"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, change, cause):
    bad = {key: value for key, value in (EPISODES[1] | change).items() if value is not None}
    with pytest.raises(InputError, match=rf"episode_1\.npz: .*{cause}"):
        read_episodes(saving.plain_folder(tmp_path, [EPISODES[0], bad]))


def test_nans_in_observations_and_auto_resets_are_refused():
    with pytest.raises(InputError, match="NaN or infinity in the observations"):
        episodes_from_arrays(np.full((3, 2), np.nan), np.zeros((2, 1)))
    with pytest.raises(InputError, match="ends more than once"):
        episodes_from_arrays(np.zeros((5, 2)), np.zeros((4, 1)), terminals=np.array([0, 1, 0, 1]))


def test_missing_data_is_refused(tmp_path):
    with pytest.raises(InputError, match="no episodes"):
        read_episodes(tmp_path)
    with pytest.raises(InputError, match="no such file"):
        read_episodes(tmp_path / "elsewhere")
    (saving.vd4rl_84(tmp_path, EPISODES) / "shard_8.hdf5").rename(tmp_path / "shard_8.hdf5.part")
    with pytest.raises(InputError, match=r"shard_8\.hdf5\.part: cut off"):
        read_episodes(tmp_path)
    (tmp_path / "shard_8.hdf5.part").unlink()
    with pytest.raises(InputError, match=r"shard_9\.hdf5: .*a shard is missing"):
        read_episodes(tmp_path)


@pytest.mark.parametrize("key", ["observations", "actions", "rewards"])
def test_pickles_are_never_loaded(tmp_path, key):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    np.savez(tmp_path / "data.npz", **EPISODES[0] | {key: np.array([Trap()] * len(EPISODES[0][key]))})
    with pytest.raises(InputError, match="pickled"):
        read_episodes(tmp_path)
    assert not (tmp_path / "sprung").exists()


def test_data_too_large_for_memory_is_refused_from_its_header(tmp_path):
    with h5py.File(tmp_path / "huge.hdf5", "w") as file:
        for key, shape in {"observation": (3, 84, 84), "action": (6,), "reward": (), "step_type": ()}.items():
            file.create_dataset(key, (10**9, *shape), np.uint8, chunks=True)
    with pytest.raises(InputError, match=r"needs 21,4\d\d\.\d GB of memory"):
        read_episodes(tmp_path)


def test_frames_are_held_once_from_file_to_store(tmp_path):
    frames = np.zeros((20, 501, 84, 84, 3), np.uint8)
    np.savez_compressed(tmp_path / "data.npz", observations=frames, actions=np.ones((20, 500, 2)))
    tracemalloc.start()
    episodes = read_episodes(tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * frames.nbytes
    stored = episodes.transitions(stack=3).frames
    assert stored.device.platform != "cpu" or stored.unsafe_buffer_pointer() == episodes.frames.ctypes.data


@given(st.lists(st.integers(1, 5), min_size=1, max_size=4), st.integers(1, 4))
def test_no_stack_spans_two_episodes(lengths, stack):
    episodes = episodes_from_arrays(
        [np.zeros((steps + 1, 1)) for steps in lengths], [np.ones((steps, 2)) for steps in lengths]
    )
    names = [(episode, step) for episode, steps in enumerate(lengths) for step in range(steps + 1)]
    for (episode, step), frames in zip(names, episodes.stacks(stack), strict=True):
        assert [names[frame] for frame in frames] == [(episode, max(step - back, 0)) for back in reversed(range(stack))]
