import importlib
import subprocess
import sys

import pytest

from richcld_jax.cli.flags import Flags
from richcld_jax.cli.main import COMMANDS
from richcld_jax.cli.screening import screen
from richcld_jax.errors import InputError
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
    screen(variant[0], [f"--no{name}" for name in flags.values])
    screen(variant[0], [f"--{name}={flags[name]}" for name in flags.values])


@pytest.mark.parametrize("own", [["--objective=mine:Own"], ["--decoder", "mine:Own"], ["--out"]])
def test_what_may_be_a_users_own_flag_or_a_value_is_left_to_the_command(own):
    assert screen("maze", [*own, "--unheard_of=2"]) is None


@pytest.mark.parametrize("later", [["--iterations=3"], ["--iterations", "3"], ["-iterations=3"]])
def test_a_value_that_is_overridden_is_not_judged(later):
    assert screen("maze", ["--iterations=-1", *later]) is None


@pytest.mark.parametrize(
    "arguments",
    [
        ["maze", "--iterations=-1"],
        ["offline", "--iterations=0"],
        ["train", "--learning_rate=nan"],
        ["maze", "--seed=x"],
        ["explore", "--rewards=some"],
        ["maze", "--lipschitz=maybe"],
    ],
    ids=" ".join,
)
def test_a_bad_value_is_refused_in_the_commands_own_words(arguments, refusal, monkeypatch):
    with pytest.raises(InputError) as early:
        screen(arguments[0], arguments[1:])
    monkeypatch.setattr("richcld_jax.cli.main.screen", lambda *_: None)
    assert refusal(*arguments, *["--data=."] * (arguments[0] == "train")) == f"richcld: {early.value}"


@pytest.mark.parametrize(
    ("flag", "message"), [("--itterations=3", "Did you mean: iterations"), ("--iterations=-3", "at least 0")]
)
def test_a_bad_flag_is_refused_before_jax_loads(flag, message):
    program = "import sys; from richcld_jax.cli.main import main; print(main(), 'jax' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", program, "maze", flag], capture_output=True, text=True)
    assert done.stdout == "2 False\n"
    assert message in done.stderr
