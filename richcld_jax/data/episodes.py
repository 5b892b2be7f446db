"""Episodes in host memory, in the one form to which every format is read."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from richcld_jax.data.form import Form
from richcld_jax.data.store import HELD_OUT_SHARE, Transitions


@dataclass(frozen=True, eq=False)
class Episodes:
    """Episodes end to end. One of T steps has T + 1 frames, and action `t` leads from its frame `t` to the next.

    Make them with `read_episodes` or `episodes_from_arrays`, which check them.
    """

    frames: Shaped[np.ndarray, "frames ..."]  # images are height, width, channels
    actions: Shaped[np.ndarray, "transitions ..."]  # int32 (transitions,) if discrete, else float32 (transitions, size)
    rewards: Float[np.ndarray, "transitions"]
    terminals: Bool[np.ndarray, "transitions"]  # true endings only: a time limit is not one
    lengths: Int[np.ndarray, "episodes"]  # in steps
    form: Form = field(default_factory=Form)
    whole_actions: bool = False  # the actions are vectors of whole numbers, and a policy must choose among them
    action_bounds: tuple[float, ...] = ()  # the user's own, to which the actions were clipped

    @property
    def action_choices(self) -> int:
        """The number of discrete actions, or 0 if they are continuous."""
        return int(self.actions.max()) + 1 if self.actions.ndim == 1 else 0

    def summary(self) -> dict[str, Any]:
        return {
            "episodes": len(self.lengths),
            "transitions": len(self.actions),
            "observation_shape": list(self.frames.shape[1:]),
            "action_shape": list(self.actions.shape[1:]),
            "mean_return": float(self.rewards.sum(dtype=float) / len(self.lengths)),
            "observation_dtype": self.frames.dtype.name,
            "action_choices": len(np.unique(self.actions, axis=0)) if self.whole_actions else self.action_choices,
            "true_endings": int(self.terminals.sum()),
        }

    def digest(self) -> str:
        """Identifies the episodes, whatever format or path they came from."""
        checksum = hashlib.sha256(str(self.frames.shape).encode())
        for array in (self.frames, self.actions, self.rewards, self.terminals, self.lengths):
            checksum.update(np.ascontiguousarray(array).data)
        return f"{len(self.actions)} transitions with checksum {checksum.hexdigest()[:16]}"

    def stacks(self, stack: int) -> Int[np.ndarray, "frames stack"]:
        """Each frame with those before it, oldest first; an episode's first frame stands in for earlier ones."""
        firsts = np.repeat(np.cumsum(self.lengths + 1) - self.lengths - 1, self.lengths + 1)
        return np.maximum(np.arange(len(firsts))[:, None] + np.arange(1 - stack, 1), firsts[:, None]).astype(np.int32)

    def centred_frames(self) -> Shaped[np.ndarray, "frames ..."]:
        """The frames as the device holds them: less their form's offset, which only `float64` frames have."""
        return (self.frames - self.form.offset).astype(np.float32) if self.form.offset else self.frames

    def labelled(self) -> tuple["Episodes", np.ndarray | None]:
        """With `whole_actions`, the episodes whose actions are numbers into a table of the distinct ones, and that."""
        if not self.whole_actions:
            return self, None
        table, labels = np.unique(self.actions.astype(np.int32), axis=0, return_inverse=True)
        labelled = replace(self, actions=labels.astype(np.int32).ravel(), whole_actions=False)
        return labelled, table[:, 0] if table.shape[1] == 1 else table

    def columns(self) -> dict[str, np.ndarray]:
        """What `Transitions` has for each transition."""
        episode = np.repeat(np.arange(len(self.lengths)), self.lengths)
        step = np.arange(len(episode))
        return {
            "before": step + episode,
            "after": step + episode + 1,
            "actions": self.actions,
            "rewards": self.rewards,
            "terminals": self.terminals,
            "steps_left": np.cumsum(self.lengths)[episode] - step,
        }

    def transitions(
        self, stack: int = 1, shift: int = 0, frames: Any = None, held_out_share: float = HELD_OUT_SHARE
    ) -> Transitions:
        """The dataset on the device. `frames` are these frames, if they have been placed on devices already."""
        data = Transitions.create(
            frames=jax.device_put(self.centred_frames()) if frames is None else frames,
            **jax.device_put({"stacks": self.stacks(stack), **self.columns()}),
            action_choices=self.action_choices,
            shift=shift,
            held_out_share=held_out_share,
        )
        return data.replace(observation_scaling=data.observation_scaling.replace(form=self.form))
