"""Whole jobs on a GPU: their results, and what goes up and comes down."""

import numpy as np
import pandas as pd
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import gputex as api
from gputex.models import kernels
from gputex.pipeline.workers import tried_backend
from tests.medical import ras, save_nifti, tissue
from tests.textures import BLURS, class_folders, save, texture

ON_CPU = api.Resources("cpu")


@pytest.fixture(params=["classes", "numbers"])
def model(request, tmp_path, random):
    photos = class_folders(tmp_path / "photos", random)
    images = api.Images(photos)
    if request.param == "numbers":
        rows = [f"{name}/{k}.png,{blur}" for name, blur in BLURS.items() for k in range(4)]
        (tmp_path / "labels.csv").write_text("\n".join(["file,blur", *rows]))
        images = api.Images(photos, labels=tmp_path / "labels.csv", targets=["blur"])
    api.train(images, tmp_path / "m.gputex", api.Recipe("ordinal", 32), resources=ON_CPU)
    return api.load_model(tmp_path / "m.gputex")


@pytest.fixture
def scan(tmp_path, random):
    """In colour, with a blank, a foreign, a half masked and a nearly empty tile."""
    grey = texture(random, 1.2, (64, 128))
    grey[:32, :32], grey[:32, 32:64] = 9, np.arange(32) % 4 * 60
    colours = np.stack([grey, grey // 2, grey], axis=2)
    mask = np.ones((64, 128), np.uint8)
    mask[32:, :12] = mask[32:, 32:60] = 0
    save(tmp_path / "masks" / "scan.png", mask)
    return api.Images(save(tmp_path / "new" / "scan.png", colours), tmp_path / "masks")


@pytest.mark.parametrize("masked", [False, True])
def test_predict_waits_once_and_brings_down_no_features(counting, model, scan, tmp_path, masked):
    images = scan if masked else scan.path
    for name, resources in [("cpu.csv", ON_CPU), ("first.csv", api.Resources("cuda"))]:
        api.predict(model, images, tmp_path / name, resources=resources)
    with counting() as planning:
        tried_backend(model.features, "cuda")
    with counting() as counts:
        api.predict(model, images, tmp_path / "gpu.csv", resources=api.Resources("cuda"))
    assert counts.synchronisations - planning.synchronisations == 1
    assert counts.download_bytes - planning.download_bytes <= 8 * 6 * 8
    assert counts.upload_bytes - planning.upload_bytes < 64 * 128 * (3 + masked) + 8 * 936 + 200
    expected = pd.read_csv(tmp_path / "cpu.csv")
    assert expected["note"].nunique() >= 2 + masked
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "gpu.csv"), expected, atol=1e-9)


def test_a_models_map_and_python_call_equal_the_cpus(real_cupy, model, scan, tmp_path, random, monkeypatch):
    for name in ("cpu", "cuda"):
        api.map_image(scan, tmp_path / f"{name}.tif", model=model, stride=16, resources=api.Resources(name))
    assert_allclose(tifffile.imread(tmp_path / "cuda.tif"), tifffile.imread(tmp_path / "cpu.tif"), rtol=1e-6)

    tiles = np.array([texture(random, blur, (32, 32)) for blur in (0.5, 2.5, 2.5)], float)
    tiles[2, ::9] = np.nan
    with real_cupy.cuda.Device(real_cupy.cuda.runtime.getDeviceCount() - 1):
        there = real_cupy.asarray(tiles)
    found = [pd.DataFrame(model.predict_columns(images)) for images in (tiles, there, list(there))]
    monkeypatch.setenv("GPUTEX_BACKEND", "cpu")
    for table in found:
        pd.testing.assert_frame_equal(table, pd.DataFrame(model.predict_columns(tiles)), atol=1e-9)


def test_a_card_without_cublas_still_predicts(real_cupy, model, random, monkeypatch):
    def norms(rows):
        if not isinstance(rows, np.ndarray):
            raise ImportError("libcublas.so.13")
        return (rows * rows).sum(axis=1)

    tiles = [texture(random, 2.5, (32, 32))]
    monkeypatch.setattr(kernels, "squared_norms", norms)
    with pytest.warns(UserWarning, match="Predicting on the CPU.*libcublas"):
        found = model.predict(tiles)
    monkeypatch.setenv("GPUTEX_BACKEND", "cpu")
    assert_array_equal(found, model.predict(tiles))


def test_the_parent_of_gpu_workers_uses_no_card(counting, two_cards, tmp_path, random):
    pytest.importorskip("distributed")
    photos, recipe = class_folders(tmp_path / "photos", random, 3, (32, 32)), api.Recipe("ordinal")
    with counting() as counts:
        api.train(photos, tmp_path / "gpu.gputex", recipe, resources=api.Resources("cuda", gpus="1"))
    assert not counts.events
    api.train(photos, tmp_path / "cpu.gputex", recipe, resources=ON_CPU)
    assert (tmp_path / "gpu.gputex").read_bytes() == (tmp_path / "cpu.gputex").read_bytes()


def test_jobs_on_volumes_equal_the_cpus(real_cupy, tmp_path, random):
    for name, blur in BLURS.items():
        save_nifti(tmp_path / "scans" / name / "a.nii", tissue(random, blur, (8, 12, 12)), ras((1.5, 1, 1)))
    recipe = api.Recipe([api.RankletFeatures((2,)), api.IBSIFeatures(levels=8)], tile=6, spacing=1)
    model, scan = (
        api.train(tmp_path / "scans", tmp_path / "m.gputex", recipe, resources=ON_CPU).model,
        tmp_path / "scans" / name / "a.nii",
    )
    for backend in ("cpu", "cuda"):
        api.predict(model, tmp_path / "scans", tmp_path / f"{backend}.csv", resources=api.Resources(backend))
        api.map_image(scan, tmp_path / f"{backend}.nii", recipe, stride=6, resources=api.Resources(backend))
    expected = pd.read_csv(tmp_path / "cpu.csv")
    assert expected["prediction"].nunique() == len(BLURS)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "cuda.csv"), expected, atol=1e-9)
    assert_allclose(
        *(api.read_volume(tmp_path / f"{backend}.nii").data for backend in ("cuda", "cpu")), rtol=1e-6
    )
