import json
import shutil
import tracemalloc
from functools import partial

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import saving
from richcld_jax.data.conventions import Reading
from richcld_jax.data.labels import read_labels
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


@pytest.mark.parametrize(("peak", "dtype"), [(30 / 255, np.float16), (9e-4, np.float32), (1e-8, np.float64)])
def test_faint_images_keep_their_signal(peak, dtype):
    frames = (np.random.default_rng(0).integers(0, 31, (5, 8, 8, 1)) * peak / 30).astype(dtype)
    read = episodes_from_arrays(frames, np.zeros((4, 2)))
    np.testing.assert_allclose(read.frames / read.form.unit, frames, rtol=1e-3)


def test_large_frames_shrink_as_they_are_read():
    small = np.random.default_rng(0).integers(0, 256, (3, 84, 84, 3), np.uint8)
    large = small.repeat(2, axis=1).repeat(3, axis=2)
    np.testing.assert_array_equal(episodes_from_arrays(large, np.zeros((2, 2))).frames, small, strict=True)
    assert episodes_from_arrays(large, np.zeros((2, 2)), reading=Reading(image_size=200)).frames.shape[1:3] == (
        168,
        200,
    )


@pytest.mark.parametrize(("key", "instead"), [("reward", "rewards"), ("dones", "terminals")])
def test_a_key_that_would_be_passed_over_is_refused(tmp_path, key, instead):
    np.savez(tmp_path / "data.npz", **{key if name == instead else name: array for name, array in EPISODES[1].items()})
    with pytest.raises(InputError, match=f"'{key}' would not be read.*'{instead}'"):
        read_episodes(tmp_path)


@pytest.mark.parametrize("format", ["auto", "ogbench"])
def test_time_limits_are_never_spliced_over(tmp_path, format):
    ends = {"terminals": np.arange(6) == 5, "timeouts": np.arange(6) == 2}
    np.savez(tmp_path / "data.npz", observations=np.zeros((6, 2)), actions=np.zeros((6, 2)), rewards=np.ones(6), **ends)
    with pytest.raises(InputError, match="'timeouts' would not be read"):
        read_episodes(tmp_path, Reading(format=format))


def test_files_that_do_not_belong_together_are_not_joined(tmp_path):
    shutil.copy(whole := saving.ogbench(tmp_path, EPISODES), whole.with_stem(f"{whole.stem}-val"))
    assert len(read_episodes(tmp_path).lengths) == 3
    (folder := tmp_path / "plain").mkdir()
    with pytest.raises(InputError, match="key 'rewards' is missing"):
        read_episodes(
            saving.plain_folder(folder, [EPISODES[0], {k: v for k, v in EPISODES[1].items() if k != "rewards"}])
        )
    mixed = [
        *changed(EPISODES[:1], observations=lambda x: x / 1),
        *changed(EPISODES[1:2], observations=lambda x: x / 255),
    ]
    with pytest.raises(InputError, match=r"episode_1\.npz run to 0.996, but .*episode_0\.npz to 25\d"):
        read_episodes(saving.plain_folder(folder, mixed))


@pytest.mark.parametrize("version", [2, 3])
def test_diffusion_policys_zarr_gives_its_episodes_and_states(tmp_path, version):
    zarr = pytest.importorskip("zarr")
    frames, states = np.concatenate([episode["observations"] for episode in EPISODES]), np.arange(28.0).reshape(14, 2)
    actions = np.concatenate([np.pad(episode["actions"], ((0, 1), (0, 0))) for episode in EPISODES])
    root = zarr.open_group(path := tmp_path / "replay.zarr", mode="w", zarr_format=version)
    columns = {"data/img": frames.astype("f4"), "data/action": actions, "data/state": states}
    for key, column in (columns | {"meta/episode_ends": np.array([5, 8, 14])}).items():
        root.create_array(key, data=column, chunks=(4, *column.shape[1:]))
    assert_holds(read_episodes(path), EPISODES, ("observations", "actions"))
    np.testing.assert_array_equal(read_labels(path), states)
    max(file for file in (path / "data/img").rglob("*") if file.is_file() and file.name[0].isdecimal()).unlink()
    with pytest.raises(InputError, match="cut off"):
        read_episodes(path)


def test_a_minari_dataset_cannot_have_an_environment_made(tmp_path):
    metadata = saving.minari(tmp_path, EPISODES) / "data/metadata.json"
    metadata.write_text(json.dumps({k: v for k, v in json.loads(metadata.read_text()).items() if k != "action_space"}))
    with pytest.raises(InputError, match="missing key 'action_space'"):
        read_episodes(metadata.parent)
