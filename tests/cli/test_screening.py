import importlib
import subprocess
import sys

import pytest
from richcld_jax.cli.spelling import check_spelling

from richcld_jax.cli.flags import Flags
from richcld_jax.cli.main import COMMANDS
from richcld_jax.runs.catalogue import BUILT_IN
from richcld_jax.runs.offline import ALGORITHMS

VARIANTS = [
    *([command] for command in COMMANDS),
    *(["maze", f"--{kind}={name}"] for kind, names in BUILT_IN.items() for name in names),
    *(["offline", f"--algorithm={name}"] for name in ALGORITHMS),
    ["maze", "--objective=bcrl+pclast"],
]


@pytest.mark.parametrize("variant", VARIANTS, ids=" ".join)
def test_every_real_flag_passes(variant, capsys):
    flags = Flags([*variant[1:], "--help"])
    with pytest.raises(SystemExit):
        importlib.import_module(f"richcld_jax.cli.{variant[0]}").main(flags)
    assert capsys.readouterr().out.count("--") >= len(flags.values)
    check_spelling([word for name in flags.values for word in (f"--{name}=1", f"--no{name}")])


@pytest.mark.parametrize("own", [["--objective=mine:Own"], ["--decoder", "mine:Own"], ["--out"]])
def test_what_may_be_a_users_own_flag_or_a_value_is_left_to_the_command(own):
    assert check_spelling([*own, "--unheard_of=2"]) is None


def test_a_misspelt_flag_is_refused_before_jax_loads():
    program = "import sys; from richcld_jax.cli.main import main; print(main(), 'jax' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", program, "maze", "--itterations=3"], capture_output=True, text=True)
    assert done.stdout == "2 False\n"
    assert "Did you mean: iterations" in done.stderr
