#!/usr/bin/env bash
# Lints, type-checks and tests the project in an environment of its own, then tries the wheel as a user would.
# Arguments go to pytest. PYTHON picks the interpreter.
set -euo pipefail
cd "$(dirname "$0")"
root=$PWD
python=${PYTHON:-python3}
venv=$root/.venv/$("$python" -c 'import sys; print(sys.implementation.cache_tag)')
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

[ -x "$venv/bin/python" ] || "$python" -m venv "$venv"
export PATH=$venv/bin:$PATH
# PyTorch is there to check that the benchmarks' peers compute what we compute.
pip install --quiet --disable-pip-version-check --editable '.[test,minari,locomotion,gymnasium]' 'torch==2.13.0'
# MuJoCo draws through EGL, which a bare system lacks.
if command -v apt-get >/dev/null && ! dpkg --status libegl1 libgl1-mesa-dri >/dev/null 2>&1; then
    as_root=$([ "$(id -u)" = 0 ] || echo sudo)
    $as_root apt-get update --quiet=2
    $as_root apt-get install --quiet=2 --no-install-recommends libegl1 libgl1-mesa-dri libgl1 libopengl0
fi

ruff check .
ruff format --check .
mypy
pytest --numprocesses=2 --dist=loadfile --durations=5 "$@"

python -m build --outdir "$scratch/dist" . >"$scratch/build.log" 2>&1 || { cat "$scratch/build.log"; exit 1; }
cd "$scratch"
pip install --quiet --disable-pip-version-check --no-deps --target site dist/*.whl
PYTHONPATH=site python -c 'import richcld_jax; assert "/site/" in richcld_jax.__file__'
PYTHONPATH=site site/bin/richcld maze --iterations=2 --transitions=20000 --noprogress --out=run
test -s run/clusters.png
echo "All checks passed."
