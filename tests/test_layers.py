import ast
from pathlib import Path

import gputex

LAYERS = ["core", "backends", "features", "models", "io", "pipeline", "jobs", "reports", "cli"]


def test_imports_only_point_up():
    root = Path(gputex.__file__).parent
    for path in root.glob("*/**/*.py"):
        folders = path.relative_to(root).parts[:-1]
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == len(folders) + 1 and node.module:
                assert LAYERS.index(node.module.split(".")[0]) <= LAYERS.index(folders[0]), (
                    f"{path}: {node.module}"
                )
