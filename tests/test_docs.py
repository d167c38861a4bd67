"""The examples of the README, the manual and the notebooks run, and the manual leaves nothing out."""

import inspect
import re
import shlex
from pathlib import Path

import matplotlib
import pytest

import gputex as api
from tests.textures import gputex
from tools import example_files

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]


@pytest.mark.parametrize("page", list(filter(example_files.examples_of, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    example_files.write(tmp_path)
    names = {}
    for language, code in example_files.examples_of(page):
        if language == "python":
            exec(code, names)
        else:
            for program, *args in (shlex.split(line, comments=True) for line in code.splitlines()):
                assert program == "gputex"
                gputex(*args)


def test_the_reference_lists_every_name():
    lists = (ROOT / "docs/api.md").read_text("utf-8").partition("\n## ")[2]
    assert sorted(re.findall(r"`(\w+)`", lists)) == sorted(api.__all__)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    """In the repository; `make docs` checks those of the site."""
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_notebooks_run_and_show_pictures(path, tmp_path):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")

    def pictures(notebook):
        return sum(
            "image/png" in output.get("data", {})
            for cell in notebook.cells
            for output in cell.get("outputs", [])
        )

    notebook = nbformat.read(path, 4)
    stored = pictures(notebook)
    nbclient.execute(notebook, cwd=tmp_path, timeout=300)
    assert pictures(notebook) == stored > 0


@pytest.mark.parametrize("name", api.__all__)
def test_every_parameter_is_described(name):
    docscrape, public = pytest.importorskip("numpydoc.docscrape"), getattr(api, name)
    sections = docscrape.NumpyDocString(inspect.getdoc(public))
    described = {
        own.strip("* ") for entry in sections["Parameters"] if entry.desc for own in entry.name.split(",")
    }
    assert described == set(inspect.signature(public).parameters)
    if re.search("^(ranklet|ordinal|glcm|amt|cooc|tucker|npls|texture)", name, re.IGNORECASE):
        assert re.search(r"\(\d{4}\)", " ".join(sections["References"]))
