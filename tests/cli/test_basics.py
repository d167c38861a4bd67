import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile

from gputex import __version__
from gputex.features.ranklet import compute
from tests.textures import class_folders, gputex, save


def test_demo_prints_the_invariance_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = [line for line in gputex("demo").stdout.splitlines() if line.startswith(("turned", "gamma"))]
    assert len(lines) == 4
    assert all(float(line.split()[-2]) > 95 for line in lines)
    classes = tifffile.imread("gputex-demo/map.tif")
    assert [classes[128, x] for x in (0, 240, 385, 511)] == [1, 2, 3, 2]
    assert classes.shape == (256, 512)
    assert classes.all()
    assert (tmp_path / "gputex-demo/map.overlay.png").exists()


def test_doctor_says_why_a_backend_is_unusable():
    lines = {line.split()[0]: line for line in gputex("doctor").stdout.splitlines() if line}
    assert "agrees with the reference" in lines["cpu"]
    assert "CuPy is not installed" in lines["cuda"]


def test_doctor_checks_all_four_and_finds_a_wrong_one(cupy, monkeypatch):
    right = compute.statistics._cpu_version
    monkeypatch.setitem(vars(compute.statistics), "_cpu_version", lambda *args: right(*args) + 1e-6)
    result = gputex("doctor", status=1)
    assert result.stdout.count("agrees with the reference") == 3
    assert "cpu: its ranklet features differ" in result.stderr


def test_version():
    assert gputex("--version").stdout == f"gputex {__version__}\n"


@pytest.mark.parametrize("command", [[], ["segment"]])
def test_the_short_option_gives_the_help(command):
    assert gputex(*command, "-h").stdout == gputex(*command, "--help").stdout


@pytest.mark.parametrize(
    "command", ["predict {image} {model}", "map {model} --model {image}", "segment {model} --model {image}"]
)
def test_a_model_and_an_input_in_the_wrong_order(tmp_path, command):
    paths = {
        "image": save(tmp_path / "a.png", np.eye(40, dtype=np.uint8)),
        "model": Path(__file__).parents[1] / "data/svm-3.gputex",
    }
    output = tmp_path / ("out.csv" if command.startswith("predict") else "out.tif")
    result = gputex(*(word.format(**paths) for word in command.split()), "-o", output, status=2)
    assert "the model and the input are in the wrong order" in result.stderr


def test_help_imports_nothing_heavy():
    script = "import sys, gputex.cli.app; assert not {'numpy', 'sklearn', 'numba', 'PIL'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_extract_and_predict_do_not_wait_for_scikit_learn(tmp_path):
    image, model = (
        save(tmp_path / "a.png", np.eye(40, dtype=np.uint8)),
        Path(__file__).parents[1] / "data/classifier-1.gputex",
    )
    script = f"""if True:
        import sys, gputex
        gputex.extract({str(image)!r}, {str(tmp_path / "t.csv")!r}, resources=gputex.Resources("numpy"))
        gputex.predict({str(model)!r}, {str(image)!r}, {str(tmp_path / "t.csv")!r}, resources=gputex.Resources("numpy"))
        gputex.evaluate, gputex.train, gputex.map_image, gputex.explore
        assert not {{"sklearn", "tensorly", "pandas", "matplotlib"}} & set(sys.modules)
    """
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize(
    ("name", "needed"), [("a.tiff", {"tifffile", "imagecodecs"}), ("a.png", {"imagecodecs"})]
)
def test_a_job_imports_the_readers_of_its_own_files_alone(tmp_path, name, needed):
    """tifffile looks for imagecodecs, but does without."""
    save(tmp_path / "in" / name, np.eye(40, dtype=np.uint8))
    readers = {
        "imagecodecs",
        "tifffile",
        "PIL",
        "webencodings",
        "openpyxl",
        "pydicom",
        "nibabel",
        "nrrd",
        "rasterio",
    }
    script = f"""if True:
        import sys, gputex
        gputex.extract("in", "t.csv", resources=gputex.Resources("numpy"))
        assert {readers} & set(sys.modules) == {needed}, {readers} & set(sys.modules)
    """
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 0


def test_a_missing_reader_is_named_and_the_other_files_go_on(tmp_path):
    for name in ("a.tiff", "b.png"):
        save(tmp_path / "in" / name, np.eye(40, dtype=np.uint8))
    script = "import sys; sys.modules['imagecodecs'] = None; from gputex.cli import main; main()"
    command = [sys.executable, "-c", script, "extract", "in", "-o", "t.csv", "--backend", "numpy"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    assert "failed: b.png: reading it needs the module imagecodecs" in said
    assert "Wrote 1 row to" in said


def test_a_table_goes_to_standard_output(tmp_path, random, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photos = class_folders(tmp_path / "photos", random, 2)
    gputex("train", photos, "--no-degraded-copies", "-o", "m")
    for command in (["extract"], ["inspect"], ["predict", "m"]):
        gputex(*command, photos, "-o", "t.csv")
        assert gputex(*command, photos, "-o", "-").stdout == (tmp_path / "t.csv").read_text("utf-8")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m", "photos", "t.csv"]
