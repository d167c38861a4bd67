"""A job that would not repay a GPU's start runs on the CPU, and never loads CuPy."""

import json
import os
import subprocess
import sys

import numpy as np
import pyarrow.parquet
import pytest
import tifffile

import gputex as api
from gputex.features.requests import as_feature_set
from gputex.pipeline.inputs import parts
from gputex.pipeline.inputs.discovery import discover
from gputex.pipeline.plan.first_pass import FirstPass
from gputex.pipeline.running import backend as choice
from gputex.pipeline.running import units
from gputex.pipeline.running.units import divide
from gputex.pipeline.running.workers import Workers
from tests.textures import class_folders, gputex, micrograph, save, strokes_on, texture


@pytest.mark.parametrize(
    ("start", "options", "backend"),
    [
        (None, ["--features", "ranklet"], "cpu"),
        (None, ["--features", "intensity", "--backend", "cuda"], "cuda"),
        (0, ["--features", "intensity"], "cpu"),
        (0, ["--features", "ranklet"], "cuda"),
    ],
)
def test_auto_weighs_the_start_and_the_launches(cupy, tmp_path, random, monkeypatch, start, options, backend):
    if start is not None:
        monkeypatch.setattr(choice, "SECONDS_TO_START", start)
    photos = class_folders(tmp_path / "photos", random, count=2, suffix=".tiff")
    said = gputex("extract", photos, *options, "--jobs", 1, "-o", tmp_path / "t.parquet").stderr
    settings = json.loads(pyarrow.parquet.read_metadata(tmp_path / "t.parquet").metadata[b"gputex"])
    assert settings["backend"] == backend
    assert said.count("Using the CPU") == (backend == "cpu")


@pytest.mark.parametrize(
    ("family", "files", "threads", "on_gpu"),
    [
        ("ordinal", 1000, 2, False),
        ("ordinal", 100_000, 2, True),
        ("glcm", 100_000, 16, False),
        ("ranklet", 5000, 16, False),
        ("ranklet", 100_000, 16, True),
    ],
)
def test_the_choice_for_tiles_of_128_pixels(tmp_path, random, family, files, threads, on_gpu):
    (case,) = discover(save(tmp_path / "a.tiff", texture(random, 1, (128, 128)))).cases.values()
    (unit,) = divide([case], None)
    many = [unit._replace(cases=(case,) * 125)] * (files // 125)
    effort = choice.effort_of_rows(FirstPass(many, Workers(api.Resources())), None, 0, as_feature_set(family))
    assert effort.repays_a_gpu(threads) == on_gpu


JOBS = """
import gputex
gputex.extract("photos", "t.parquet", gputex.Recipe("ordinal", 32))
gputex.evaluate("t.parquet")
gputex.evaluate("photos")
gputex.explore("photos")
gputex.train("photos", "m.gputex", gputex.Recipe(tile=32))
gputex.predict("m.gputex", "photos", "p.csv")
gputex.map_image("a.png", "m.tif", model="m.gputex", stride=16)
gputex.segment_image("a.png", "s.tif", scribbles="strokes.png")
gputex.segment_folder("photos/fine", "labels", gputex.Recipe("glcm", 16), classes=2)
"""


def test_small_jobs_never_load_cupy(tmp_path, random):
    class_folders(tmp_path / "photos", random)
    image, truth = micrograph(random)
    save(tmp_path / "a.png", image)
    save(tmp_path / "strokes.png", strokes_on(truth))
    (tmp_path / "cupy.py").write_text("import os; print('CuPy was loaded', flush=True); os._exit(1)")
    paths = os.pathsep.join([str(tmp_path), *sys.path])
    done = subprocess.run(
        [sys.executable, "-c", JOBS],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": paths},
        capture_output=True,
    )
    assert not done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize("shape", [(32, 128, 128), (4096, 128)], ids=["pages", "strips"])
def test_a_file_in_parts_counts_in_full(tmp_path, monkeypatch, shape):
    tifffile.imwrite(tmp_path / "a.tiff", np.zeros(shape, np.uint8), metadata=None)
    cases = discover(tmp_path / "a.tiff").cases.values()

    def estimate():
        first_pass = FirstPass(divide(cases, 64), Workers(api.Resources()))
        return len(first_pass.units), choice.effort_of_rows(
            first_pass, 64, 0, as_feature_set("glcm")
        ).computing

    _, of_whole = estimate()
    monkeypatch.setattr(parts, "PART_PIXELS", 1 << 15)
    monkeypatch.setattr(units, "_MOST_BYTES", 1)
    assert estimate() == (16, pytest.approx(of_whole))
