"""The contracts of pyproject.toml hold, and would notice each form of import."""

import ast
import re
import shutil
import subprocess
import sys

import pytest

from tests.declarations import ROOT

pytest.importorskip("importlinter")


def lint(folder):
    script = "from importlinter.cli import lint_imports_command; lint_imports_command()"
    command = [sys.executable, "-c", script, "--no-cache", "--config", ROOT.parent / "pyproject.toml"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_imports_only_point_up_and_make_no_circle():
    result = lint(ROOT.parent)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(
    ("file", "line"),
    [
        ("backends/threads.py", "from gputex.pipeline.tables import rows"),
        ("backends/threads.py", "def late():\n    import gputex.features.sets"),
        ("core/checks.py", "from ..io import tables"),
        ("pipeline/running/workers.py", "from . import cluster"),
    ],
)
def test_a_wrong_import_is_found(tmp_path, file, line):
    copy = shutil.copytree(ROOT, tmp_path / "gputex", ignore=shutil.ignore_patterns("__pycache__"))
    with (copy / file).open("a") as source:
        print(line, file=source)
    assert "BROKEN" in lint(tmp_path).stdout


def test_marked_arguments_are_only_raised_in_errors_that_know_them():
    """In a plain ValueError the marks would show."""
    for path in ROOT.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Raise) and re.search(r"\b(argument|marked)\(", code := ast.unparse(node)):
                assert not re.match(r"raise (Value|Type|OS|Runtime)Error", code), f"{path}:{node.lineno}"


def test_only_the_command_line_spells_options():
    for path in set(ROOT.rglob("*.py")) - set(ROOT.glob("cli/**/*.py")):
        assert not re.findall(r"(?<![-\w])--(?!std=)[a-zA-Z][-\w]*", path.read_text("utf-8")), path
