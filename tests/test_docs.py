"""The examples of the README, the manual and the notebooks run, and the manual leaves nothing out."""

import inspect
import re
import shlex
from pathlib import Path

import matplotlib
import numpy as np
import pytest
import tifffile
import typer

import gputex as api
from gputex.cli.commands import app
from tests.medical import ras, save_nifti, tissue
from tests.textures import class_folders, gputex, save, texture

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture
def workplace(tmp_path, random, monkeypatch):
    """The files that the examples speak of."""
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    for path in class_folders(tmp_path / "photos", random, shape=(128, 128)).rglob("*.png"):
        save(tmp_path / "masks" / path.relative_to(tmp_path / "photos"), np.tri(128, dtype=np.uint8))
    class_folders(tmp_path / "new-photos", random, count=1, shape=(128, 128))
    tifffile.imwrite(
        "scan.tif", np.hstack([texture(random, 0.5, (128, 96)), texture(random, 2.5, (128, 96))])
    )
    save(Path("strokes.png"), np.kron([[0, 1, 0, 0, 2, 0]], np.eye(128, 32)).astype(np.uint8))
    rows = [
        f"{save(Path(f'surfaces/{k}.png'), texture(random, 1 + k / 10, (128, 128))).name},{k}"
        for k in range(15)
    ]
    Path("surfaces/labels.csv").write_text("\n".join(["file,Ra", *rows]))
    for name in ("a.nii.gz", "b.nii.gz"):
        save_nifti(Path("scans", name), tissue(random, shape=(16, 32, 32)), ras((2, 1, 1)))
        save_nifti(Path("lesions", name), np.pad(np.ones((8, 24, 24), np.uint8), 4), ras((2, 1, 1)))
    Path("batch.csv").write_text("ID,Image,Mask\n1,scans/a.nii.gz,lesions/a.nii.gz")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_examples_run(page, workplace):
    names = {}
    for language, code in EXAMPLE.findall(page.read_text("utf-8")):
        if language == "python":
            exec(code, names)
        else:
            for program, *args in (shlex.split(line, comments=True) for line in code.splitlines()):
                assert program == "gputex"
                gputex(*args)


def test_every_option_and_name_is_documented():
    commands = typer.main.get_command(app).commands.values()
    options = {
        name
        for command in commands
        for parameter in command.params
        for name in parameter.opts
        if name[0] == "-"
    }
    documented = set(re.findall(r"`(--?[\w-]+)", (ROOT / "docs/command-line.md").read_text("utf-8")))
    assert options | {"--version"} == documented
    assert set(api.__all__) <= set(re.findall(r"`(\w+)", (ROOT / "docs/python.md").read_text("utf-8")))
    assert all(getattr(api, name) for name in api.__all__)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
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
        assert re.search(r"\(\d{4}\).*:DOI:`10\.", " ".join(sections["References"]))
