"""The machines that a run uses. Nothing here changes its result beyond rounding."""

import logging
from dataclasses import dataclass
from functools import cached_property

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.typing import ArrayLike

from richcld_jax.data.memory import check_fits, free_bytes
from richcld_jax.data.store import Transitions
from richcld_jax.errors import InputError
from richcld_jax.options import check_options, option
from richcld_jax.trees import Tree

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Host:
    devices: int = option(1, "Devices over which batches and frames are sharded; 0 takes all.", least=0)
    processes: int = option(1, "Processes that run this command together, each with all of its devices.", least=1)
    process_id: int = option(0, "This process's number among them, from 0.", least=0)
    coordinator: str = option("", "HOST:PORT at which process 0 listens for the others.")
    checkpoint_seconds: float = option(60.0, "Least time between checkpoints.", least=0)
    progress: bool = option(True, "Show a progress bar.")

    def __post_init__(self) -> None:
        check_options(self)
        if self.process_id >= self.processes:
            raise InputError(f"process_id must be below processes ({self.processes}), not {self.process_id}")
        if (self.processes > 1) != bool(self.coordinator):
            raise InputError("processes above 1 and coordinator=HOST:PORT go together")

    def connect(self) -> None:
        """Joins the other processes. It must come before any other use of JAX."""
        if self.coordinator and not jax.distributed.is_initialized():
            jax.distributed.initialize(
                self.coordinator,
                self.processes,
                self.process_id,
                cluster_detection_method="deactivate",
                coordinator_bind_address=self.coordinator,
            )

    def announce(self) -> None:
        log.info("Running on %s.", describe_devices(self.mesh.size))

    def check_fits(self, name: str, needed: int) -> None:
        """Refuses what each device has no room for. A CPU's memory is the host's."""
        if memory := self.mesh.local_devices[0].memory_stats():
            check_fits(name, needed, memory["bytes_limit"] - memory["bytes_in_use"], "memory on each device")
        else:
            check_fits(name, needed, free_bytes())

    @cached_property
    def mesh(self) -> Mesh:
        if self.devices > jax.device_count():
            raise InputError(f"devices is {self.devices}, but JAX sees only {jax.device_count()}")
        count = self.devices if self.devices and jax.process_count() == 1 else jax.device_count()
        return Mesh(np.array(jax.devices()[:count]), "rows")

    @property
    def replicated(self) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec())

    @property
    def by_rows(self) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec("rows"))

    def replicate(self, tree: Tree) -> Tree:
        """A copy on every device, of a tree that is the same in every process."""

        def place(leaf: jax.Array) -> jax.Array:
            return jax.make_array_from_callback(leaf.shape, self.replicated, np.asarray(leaf).__getitem__)

        return jax.tree.map(place, tree)

    def shard(self, frames: ArrayLike) -> jax.Array:
        """Frames shared out among the devices, padded to equal parts. A CPU uses aligned memory where it lies."""
        if self.mesh.size == 1:
            return jax.device_put(frames, self.by_rows)
        array = np.asarray(frames)
        rows = len(array) + -len(array) % self.mesh.size

        def part(index: tuple[slice, ...] | None) -> np.ndarray:
            assert index is not None
            return array[index] if index[0].stop <= len(array) else array.take(np.r_[index[0]], axis=0, mode="clip")

        return jax.make_array_from_callback((rows, *array.shape[1:]), self.by_rows, part)

    def distribute(self, data: Transitions, frames: jax.Array) -> Transitions:
        """The store around frames that `shard` has placed, with its batches sharded too."""
        placed = self.replicate(data.replace(frames=None))
        return placed.replace(frames=frames, batch_sharding=self.by_rows if self.mesh.size > 1 else None)


def describe_devices(count: int = 1) -> str:
    device = jax.devices()[0]
    kind = "CPU" if device.platform == "cpu" else f"{device.device_kind} ({device.platform.upper()})"
    return kind if count == 1 else f"{count} x {kind}"


def across_processes(*values: int) -> np.ndarray:
    """Every process's values, as one row each."""
    return multihost_utils.process_allgather(np.array(values)) if jax.process_count() > 1 else np.array([values])
