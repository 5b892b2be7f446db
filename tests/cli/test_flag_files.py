from pathlib import Path

import pytest

from richcld_jax.cli.flag_files import expand_flagfiles
from richcld_jax.errors import InputError
from richcld_jax.runs.folder import RunFolder


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(text):
    Path("flags").write_text(text)
    return expand_flagfiles(["--flagfile=flags"])


def test_flag_files_nest_and_keep_their_order():
    Path("inner").write_text("# why\n\n  --b=two words \n")
    Path("outer").write_text("--a=1\n--flagfile=inner  # the rest\n--c=3")
    assert expand_flagfiles(["--flagfile", "outer", "--d"]) == ["--a=1", "--b=two words", "--c=3", "--d"]


@pytest.mark.parametrize("line", ["--out=mine  # where", "--out=mine\t## a # b", "--out=mine // c", '--out="mine" #d'])
def test_a_comment_is_no_part_of_a_value(line):
    assert read(line) == ["--out=mine"]


@pytest.mark.parametrize("line", ["--out=run #2", "--out=C# notes"])
def test_what_may_be_a_comment_or_a_name_is_refused_unless_it_exists(line):
    with pytest.raises(InputError, match="quotes round the value"):
        read(line)
    Path(line.partition("=")[2]).mkdir()
    assert read(line) == [line]


@pytest.mark.parametrize("value", ["a#b", "run #2", "a # b", '"a"', "it's", "C:/a //b"])
def test_a_runs_own_flags_read_back_whole(value):
    RunFolder(Path(), {}, ("iterations", 1), {"data": value}).write_flags()
    assert expand_flagfiles(["--flagfile=flags.txt"]) == [f"--data={value}"]


@pytest.mark.parametrize(("depth", "copies"), [(1500, 1), (30, 2)])
def test_flag_files_that_nest_or_double_without_end_are_refused(depth, copies):
    for number in range(depth):
        Path(f"f{number}").write_text(f"--flagfile=f{number + 1}\n" * copies)
    Path(f"f{depth}").write_text("--a=1")
    with pytest.raises(InputError, match="may nest 32 deep and number 1,000"):
        expand_flagfiles(["--flagfile=f0"])
