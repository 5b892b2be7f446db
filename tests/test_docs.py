"""The Python examples of the manual, run as written."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest

PAGES = {page.name: page.read_text() for page in sorted((Path(__file__).parents[1] / "docs").glob("*.md"))}
OWN_OBJECTIVE = PAGES.pop("objectives.md")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)


@pytest.mark.parametrize("page", [name for name, page in PAGES.items() if blocks(page, "python")])
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in blocks(PAGES[page], "python"):
        exec(example, names)
    assert names.keys() & {"latents", "jobs", "action", "search"}


def test_an_objective_of_ones_own_trains_from_the_working_folder(richcld, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    [source], [command] = blocks(OWN_OBJECTIVE, "python"), blocks(OWN_OBJECTIVE, "sh")
    Path("forward.py").write_text(source)
    assert richcld(*shlex.split(command)[1:])[0] == 0
    first, second = map(json.loads, Path("runs/forward/metrics.jsonl").read_text().splitlines())
    assert second["loss"] < first["loss"]
    assert "--spread=2.0\n" in Path("runs/forward/flags.txt").read_text()
