import os
import tempfile
from importlib.metadata import version

import hypothesis
import pytest

hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
hypothesis.settings.load_profile("quick")


def pytest_configure(config):
    # Many tests, and the commands that they start, compile the same small programs.
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        cache = tempfile.TemporaryDirectory()
        config.add_cleanup(cache.cleanup)
        os.environ |= {"JAX_COMPILATION_CACHE_DIR": cache.name, "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.2"}
    # Most of the suite's time is compilation, which this cuts by a third. XLA aborts on a flag that it does not know.
    older_emitters = " --xla_cpu_use_fusion_emitters=false" * version("jaxlib").startswith("0.10.")
    os.environ.setdefault("XLA_FLAGS", f"--xla_backend_optimization_level=1{older_emitters}")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ.setdefault("JAX_DEFAULT_MATMUL_PRECISION", "highest")


@pytest.fixture
def richcld(capsys, tmp_path, monkeypatch):
    """Runs the command in this process, in an empty folder, and returns its status, output and errors."""
    from richcld_jax.cli.main import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def refusal(richcld):
    """Runs a command that must fail, and returns its one line of error."""

    def run(*arguments):
        status, output, errors = richcld(*arguments)
        assert (status, output) == (2, "")
        [line] = [line for line in errors.splitlines() if line.startswith("richcld: ")]
        assert errors.endswith(f"{line}\n")
        return line

    return run
