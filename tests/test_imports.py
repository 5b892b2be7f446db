"""Imports go down the list of layers, never up."""

import ast
from pathlib import Path

import richcld_jax

LAYERS = (
    "errors logs options blocks trees optimiser losses networks cover pseudobackup data envs objectives "
    "control theory analysis storage evaluation collection runs cli __main__"
)


def test_imports_go_one_way():
    root, rank = Path(richcld_jax.__file__).parent, LAYERS.split().index
    for path in set(root.rglob("*.py")) - {root / "__init__.py"}:
        layer = path.relative_to(root).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("richcld_jax"):
                for imported in node.module.split(".")[1:2] or [alias.name for alias in node.names]:
                    assert rank(imported) <= rank(layer), f"{path} imports {imported}"
