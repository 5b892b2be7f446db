from types import SimpleNamespace

import pytest

from richcld_jax.data import memory
from richcld_jax.errors import InputError
from richcld_jax.runs.host import Host


@pytest.mark.parametrize(
    ("line", "folder", "files", "cache"),
    [
        ("0::/slurm/job/step", "", ("memory.max", "memory.current"), "inactive_file"),
        (
            "4:memory:/slurm/job/step",
            "memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes"),
            "total_inactive_file",
        ),
    ],
)
def test_the_tightest_control_group_counts_less_what_it_uses(tmp_path, monkeypatch, line, folder, files, cache):
    for group, limit, use in (("slurm", 9000, 700), ("slurm/job", 1000, 600), ("slurm/job/step", "max", 500)):
        (path := tmp_path / folder / group).mkdir(parents=True)
        for name, text in (*zip(files, (limit, use), strict=True), ("memory.stat", f"anon 1\n{cache} 50")):
            (path / name).write_text(f"{text}\n")
    (tmp_path / "own").write_text(f"2:cpu,cpuacct:/elsewhere\n{line}\n")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "OWN_CGROUPS", tmp_path / "own")
    assert memory.free_bytes() == 450


def test_an_accelerators_own_memory_is_what_counts():
    host, device = Host(), SimpleNamespace(memory_stats=lambda: {"bytes_limit": 3 * 10**9, "bytes_in_use": 2 * 10**9})
    vars(host)["mesh"] = SimpleNamespace(local_devices=[device])
    with pytest.raises(InputError, match=r"needs 1\.5 GB of memory on each device, and 1\.0 GB is free"):
        host.check_fits("the state", 15 * 10**8)


def test_running_out_of_memory_gets_one_line(richcld, monkeypatch):
    import jax.numpy as jnp

    monkeypatch.setattr("richcld_jax.cli.inspect.main", lambda flags: jnp.zeros(2**46, jnp.uint8).block_until_ready())
    status, _, errors = richcld("inspect")
    assert (status, errors.count("\n"), "out of memory" in errors) == (1, 1, True)
