"""From files or arrays to checked `Episodes`. Either all of the data is read or an error says why not."""

import logging
import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from richcld_jax.data.collected import read_origin
from richcld_jax.data.conventions import (
    BYTES,
    DOUBLES,
    FLOATS,
    FrameForm,
    LossyError,
    Reading,
    are_choices,
    finite_floats,
    frame_forms,
    settle_actions,
)
from richcld_jax.data.discovery import find_sources
from richcld_jax.data.episodes import Episodes
from richcld_jax.data.form import Form, needed_offset
from richcld_jax.data.formats.archives import InMemory
from richcld_jax.data.formats.plain import plain_source
from richcld_jax.data.formats.source import Source, blaming
from richcld_jax.data.memory import aligned_empty, check_fits, free_bytes
from richcld_jax.data.scaling import MOST_CHANGE_OF_RANGE
from richcld_jax.errors import InputError

log = logging.getLogger(__name__)

# Beside its frame, a row takes this much for indices and flags, and this much for each number in its action.
ROW_BYTES, ACTION_BYTES = 100, 24


def read_episodes(path: str | os.PathLike, reading: Reading | None = None) -> Episodes:
    """The episodes in a file or a folder: plain NPZ, V-D4RL, Minari or OGBench."""
    reading, place = reading or Reading(), Path(path).expanduser()
    episodes = assemble(str(path), find_sources(place, reading.format), reading)
    return replace(episodes, form=replace(episodes.form, drawn_sides=tuple(read_origin(place).get("drawn_sides", ()))))


def episodes_from_arrays(
    observations: Any, actions: Any, rewards: Any = None, terminals: Any = None, reading: Reading | None = None
) -> Episodes:
    """Episodes from arrays laid out as in plain NPZ, or from lists with an array for each episode.

    >>> episodes_from_arrays([np.zeros((3, 5)), np.ones((2, 5))], [[0, 1], [2]]).lengths.tolist()
    [2, 1]
    """
    given = {"observations": observations, "actions": actions, "rewards": rewards, "terminals": terminals}
    given = {key: value for key, value in given.items() if value is not None}
    parts = {"the arrays": given}
    if isinstance(observations, list | tuple) and len(observations) == len(actions):
        if any(len(value) != len(actions) for value in given.values()):
            raise InputError("mismatched lengths: every list needs one entry for each episode")
        parts = {f"episode {n}": {key: value[n] for key, value in given.items()} for n in range(len(actions))}
    sources = []
    for name, part in parts.items():
        with blaming(name):
            sources.append(plain_source(InMemory(name, {key: np.asarray(value) for key, value in part.items()})))
    return assemble("the arrays", sources, reading or Reading())


def assemble(name: str, sources: Sequence[Source], reading: Reading) -> Episodes:
    if not any(source.rows > 1 for source in sources):
        raise InputError(f"{name}: no transitions")
    forms = []
    for source in sources:
        with blaming(source.name):
            forms.append(frame_forms(source, reading))
            check_alike(source, forms[-1][0], sources[0], forms[0][0])
    rows = sum(source.rows for source in sources)
    for attempt in zip(*forms, strict=True):
        shape, dtype = (rows, *attempt[0].shape), attempt[0].dtype
        needed = math.prod(shape) * dtype.itemsize + rows * (ROW_BYTES + ACTION_BYTES * sources[0].action_size)
        check_fits(name, needed, free_bytes())
        try:
            episodes = fill(name, aligned_empty(shape, dtype), sources, attempt, reading)
        except MemoryError:
            raise InputError(
                f"{name}: needs {needed / 1e9:,.1f} GB of memory, more than this process may have"
            ) from None
        if episodes is not None:
            log.info("Read %d episodes and %d transitions from %s.", len(episodes.lengths), len(episodes.actions), name)
            if episodes.form.sides:
                log.info(
                    "Shrank the frames from %d x %d to %d x %d (see --image_size).", *episodes.form.sides, *shape[1:3]
                )
            return episodes
    raise AssertionError("the last form, float64, always fits")


def check_alike(source: Source, form: FrameForm, first: Source, first_form: FrameForm) -> None:
    for what, mine, theirs in (
        ("format", source.format, first.format),
        ("observation shape", form.full_shape, first_form.full_shape),
        ("action size", source.action_size, first.action_size),
        *(
            (f"key {key!r}", *("there" if key in each.optional else "missing" for each in (source, first)))
            for key in sorted(source.optional ^ first.optional)
        ),
        ("observation type", *("float" if each.frame_dtype.kind == "f" else "integer" for each in (source, first))),
    ):
        if mine != theirs:
            raise InputError(f"its {what} is {mine}, but that of {first.name} is {theirs}")
    if not source.action_size:
        raise InputError("its actions are empty")


def fill(
    name: str, frames: np.ndarray, sources: Sequence[Source], forms: Sequence[FrameForm], reading: Reading
) -> Episodes | None:
    """Reads every source into `frames`, or gives up if their values do not fit its dtype."""
    columns, filled, ended, starts = [], 0, True, []
    for source, form in zip(sources, forms, strict=True):
        starts.append(filled)
        with blaming(source.name):
            for rows in (rows for rows in source.read() if len(rows.first)):
                last = (rows.terminals & ~rows.first) | rows.last
                if (np.append(ended, last[:-1]) & ~rows.first).any():
                    raise InputError(
                        "steps follow an episode's end, or have no start: a shard is missing or out of order"
                    )
                try:
                    frames[filled : filled + len(last)] = form.convert(rows.frames)
                except LossyError:
                    return None
                steps = ~rows.first
                actions, rewards = rows.actions[steps], finite_floats("rewards", rows.rewards[steps])
                finite_floats("actions", actions)
                columns.append((rows.first, actions, rewards, rows.terminals[steps]))
                filled, ended = filled + len(last), last[-1]
    first, actions, rewards, terminals = map(np.concatenate, zip(*columns, strict=True))
    with blaming(name):
        if not len(actions):
            raise InputError("no transitions")
        lengths = np.diff(np.flatnonzero(first), append=filled) - 1
        frames, settled = frames[:filled], settle_actions(actions, reading)
        if frames.ndim == 4 and sources[0].frame_dtype.kind == "f":
            check_ranges(sources, np.split(frames, starts[1:]), forms[0].scale)
        if frames.dtype == DOUBLES and not needed_offset(frames).any():
            frames = frames.astype(FLOATS)
        stored = stored_form(frames, forms[0], sources[0].frame_dtype)
        is_whole = settled.ndim == 2 and are_choices(actions, reading)
        return Episodes(frames, settled, rewards, terminals, lengths, stored, is_whole, reading.bounds())


def check_ranges(sources: Sequence[Source], parts: Sequence[np.ndarray], scale: float) -> None:
    """Refuses files of float images of which some run to 1 and others to 255."""
    peaks = {source.name: float(part.max()) / scale for source, part in zip(sources, parts, strict=True) if part.any()}
    dim, bright = (pick(peaks, key=peaks.__getitem__, default="") for pick in (min, max))
    if peaks and 0 < peaks[dim] <= 1 and peaks[bright] > MOST_CHANGE_OF_RANGE:
        raise InputError(f"the images of {dim} run to {peaks[dim]:.3g}, but those of {bright} to {peaks[bright]:.3g}")


def stored_form(frames: np.ndarray, form: FrameForm, source_dtype: np.dtype) -> Form:
    offset = needed_offset(frames) if frames.dtype == DOUBLES else np.zeros(1)
    bounds: tuple[float, ...] = ()
    if frames.ndim == 4:
        bounds = (
            (0, 255)
            if frames.dtype == BYTES
            else (float(frames.min() - offset.max()), float(frames.max() - offset.min()))
        )
    return Form(
        sides=form.full_shape[:2] if form.shape != form.full_shape else (),
        channels_first=form.channels_first,
        are_floats=source_dtype.kind == "f",
        unit=form.scale,
        offset=tuple(offset.tolist()) if offset.any() else (),
        bounds=bounds,
    )
