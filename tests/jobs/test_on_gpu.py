"""Whole jobs on a GPU: their results, and what goes up and comes down.

These run on borrowed machines too, so they use no packages but those of tools/gpu_requirements.txt.
"""

import gzip
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pyarrow.csv
import pyarrow.parquet
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import gputex as api
from gputex.backends.backend import resident
from gputex.core.arrays import to_module
from gputex.estimators import kernels, space
from gputex.features.batching import checked_backend
from gputex.features.requests import as_feature_set
from gputex.models.training import dataset
from tests.textures import BLURS, class_folders, gputex, micrograph, rows, save, strokes_on, texture

ON_CPU = api.Resources("cpu")
TOO_LARGE = "do not fit the GPU's memory"

SINGLE = 1e-5
"""Predictions sum a thousand terms in single precision, and the card adds them in another order than the host."""


def columns_of(path):
    table = pyarrow.csv.read_csv(path, pyarrow.csv.ReadOptions(use_threads=False))
    return {name: np.array(cells) for name, cells in table.to_pydict().items()}


def assert_same_columns(found, expected):
    assert list(found) == list(expected)
    for name, column in expected.items():
        if column.dtype.kind == "U" or any(isinstance(cell, str) for cell in column):
            assert_array_equal(found[name], column)
        else:
            share = SINGLE if name in ("confidence", "prediction", "low", "high") else 1e-7
            assert_allclose(found[name].astype(float), column.astype(float), rtol=share, atol=1e-9)


@pytest.fixture(params=["classes", "numbers"])
def model(request, tmp_path, random):
    photos = class_folders(tmp_path / "photos", random, suffix=".tiff")
    images = api.Images(photos)
    if request.param == "numbers":
        rows = [{"file": f"{name}/{k}.tiff", "blur": blur} for name, blur in BLURS.items() for k in range(4)]
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "labels.parquet")
        images = api.Images(photos, labels=tmp_path / "labels.parquet", targets=["blur"])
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
    save(tmp_path / "masks" / "scan.tiff", mask)
    return api.Images(save(tmp_path / "new" / "scan.tiff", colours), tmp_path / "masks")


@pytest.mark.parametrize("masked", [False, True])
def test_predict_waits_once_and_brings_down_no_features(counting, model, scan, tmp_path, masked):
    images = scan if masked else scan.path
    for name, resources in [("cpu.csv", ON_CPU), ("first.csv", api.Resources("cuda"))]:
        api.predict(model, images, tmp_path / name, resources=resources)
    with counting() as planning:
        checked_backend(model.features, "cuda")
    with counting() as counts:
        api.predict(model, images, tmp_path / "gpu.csv", resources=api.Resources("cuda"))
    assert counts.synchronisations - planning.synchronisations == 1
    assert counts.download_bytes - planning.download_bytes <= 8 * 7 * 8
    assert counts.upload_bytes - planning.upload_bytes < 64 * 128 * (3 + masked) + 8 * 936 + 200
    expected = columns_of(tmp_path / "cpu.csv")
    assert len(set(expected["note"]) - {""}) >= 2 + masked
    assert_same_columns(columns_of(tmp_path / "gpu.csv"), expected)


def test_a_models_map_and_python_call_equal_the_cpus(real_cupy, model, scan, tmp_path, random, monkeypatch):
    for name in ("cpu", "cuda"):
        api.map_image(scan, tmp_path / f"{name}.tif", model=model, stride=16, resources=api.Resources(name))
    assert_allclose(
        tifffile.imread(tmp_path / "cuda.tif"), tifffile.imread(tmp_path / "cpu.tif"), rtol=SINGLE
    )

    tiles = np.array([texture(random, blur, (32, 32)) for blur in (0.5, 2.5, 2.5)], float)
    tiles[2, ::9] = np.nan
    with real_cupy.cuda.Device(real_cupy.cuda.runtime.getDeviceCount() - 1):
        there = real_cupy.asarray(tiles)
    found = [model.predict_columns(images) for images in (tiles, there, list(there))]
    monkeypatch.setenv("GPUTEX_BACKEND", "cpu")
    for table in found:
        assert_same_columns(table, model.predict_columns(tiles))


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


def test_the_commands_train_and_predict_from_plain_tiff_files(real_cupy, tmp_path, random):
    photos = class_folders(tmp_path / "photos", random, 3, (32, 32), ".tiff")
    gputex("train", photos, "-o", tmp_path / "m.gputex", "--backend", "cuda")
    gputex("predict", tmp_path / "m.gputex", photos, "-o", tmp_path / "p.csv", "--backend", "cuda")
    found = columns_of(tmp_path / "p.csv")
    assert found["prediction"].tolist() == [name for name in sorted(BLURS) for _ in range(3)]


def test_jobs_on_volumes_equal_the_cpus(real_cupy, tmp_path, random):
    for name, blur in BLURS.items():
        (scan := tmp_path / "scans" / name / "a.tif").parent.mkdir(parents=True)
        about = {"axes": "ZYX", "spacing": 1.5, "unit": "mm"}
        voxels = texture(random, blur, (8, 12, 12)).astype(np.uint16) * 9
        tifffile.imwrite(scan, voxels, imagej=True, resolution=(1, 1), metadata=about)
    recipe = api.Recipe([api.RankletFeatures((2,)), api.IBSIFeatures(levels=8)], tile=6, spacing=1)
    scans, maps = api.Images(tmp_path / "scans", volume=True), []
    model = api.train(scans, tmp_path / "m.gputex", recipe, resources=ON_CPU).model
    for backend in ("cpu", "cuda"):
        api.predict(model, scans, tmp_path / f"{backend}.csv", resources=api.Resources(backend))
        api.map_image(scan, tmp_path / "map.nrrd", recipe, stride=6, resources=api.Resources(backend))
        compressed = (tmp_path / "map.nrrd").read_bytes().partition(b"\n\n")[2]
        maps.append(np.frombuffer(gzip.decompress(compressed), "<f4"))
    expected = columns_of(tmp_path / "cpu.csv")
    assert len(set(expected["prediction"]) - {""}) == len(BLURS)
    assert_same_columns(columns_of(tmp_path / "cuda.csv"), expected)
    assert_allclose(*maps, rtol=1e-6)


@pytest.fixture
def small_card(real_cupy):
    """It has 2 MB. On a real card, CuPy's pool sets the limit."""
    pool, emulator = real_cupy.get_default_memory_pool(), sys.modules.get("gpu_emulator")
    pool.free_all_blocks()
    size = pool.total_bytes() + (2 << 20)
    before = emulator.limit_memory(size) if emulator else pool.set_limit(size)
    yield
    emulator.limit_memory(before) if emulator else pool.set_limit(0)


@pytest.fixture
def mixed_sizes(tmp_path, random):
    for name, side in [("a", 32), ("b", 700), ("c", 32), ("d", 40)]:
        save(tmp_path / "in" / f"{name}.tiff", texture(random, 1, (side, side)))
    return tmp_path / "in"


def test_a_file_that_is_too_large_for_the_card_goes_to_the_cpu(gpu_pays, small_card, mixed_sizes, tmp_path):
    said = gputex("extract", mixed_sizes, "--features", "ordinal", "-o", tmp_path / "auto.csv").stderr
    assert said.count(TOO_LARGE) == 1
    api.extract(mixed_sizes, tmp_path / "cpu.csv", api.Recipe("ordinal"), resources=ON_CPU)
    assert len(columns_of(tmp_path / "cpu.csv")["file"]) == 4
    assert_same_columns(columns_of(tmp_path / "auto.csv"), columns_of(tmp_path / "cpu.csv"))


def test_under_cuda_that_file_fails_alone(small_card, mixed_sizes, tmp_path):
    options = ["--features", "ordinal", "--backend", "cuda", "-o", tmp_path / "t.csv"]
    said = gputex("extract", mixed_sizes, *options, status=1).stderr
    assert "failed: b.tiff: a sample does not fit the GPU's memory; --backend auto" in said
    assert columns_of(tmp_path / "t.csv")["file"].tolist() == ["a.tiff", "c.tiff", "d.tiff"]


def test_predictions_and_maps_that_do_not_fit_go_to_the_cpu(
    model, gpu_pays, small_card, mixed_sizes, tmp_path, random
):
    image = texture(random, 1.2, (1500, 1500))
    scan = save(tmp_path / "scan.tiff", image.astype(np.float64) / 255)
    with pytest.warns(UserWarning, match=TOO_LARGE):
        api.map_image(scan, tmp_path / "auto.tif", model=model, stride=64)
    api.map_image(scan, tmp_path / "cpu.tif", model=model, stride=64, resources=ON_CPU)
    assert_allclose(
        tifffile.imread(tmp_path / "auto.tif"), tifffile.imread(tmp_path / "cpu.tif"), rtol=SINGLE
    )
    of_whole_images = model.holding(replace(model.stored(), tile=None))
    assert len(of_whole_images.predict([image[:32, :32], image], guard=False)) == 2
    assert_array_equal(api.ordinal_features(image), api.ordinal_features(image, backend="cpu"))
    with pytest.raises(MemoryError, match="does not fit the GPU's memory"):
        api.ordinal_features(image, backend="cuda")


def test_a_model_predicts_the_same_on_every_backend(tmp_path, random, backend):
    photos = class_folders(tmp_path / "photos", random, suffix=".tiff")
    gputex("train", photos, "-o", tmp_path / "model", "--tile", 32, "--windows", "4,6", "--backend", "numpy")
    new = class_folders(tmp_path / "new", random, count=1, shape=(32, 64), suffix=".tiff")
    gputex("predict", tmp_path / "model", new, "-o", tmp_path / "p.csv", "--backend", backend)
    assert [(row["prediction"], row["col"]) for row in rows(tmp_path / "p.csv")] == [
        (k, c) for k in sorted(BLURS) for c in ("0", "32")
    ]


def test_classes_are_found_alike_on_every_backend(random, backend):
    image = np.hstack([texture(random, 0.5, (24, 48)), texture(random, 2, (24, 32))])
    options = {"classes": 2, "features": "glcm", "tile": 16}
    assert_array_equal(
        api.segment(image, **options, backend=backend), api.segment(image, **options, backend="numpy")
    )


def test_a_model_of_channels_predicts_and_maps_on_every_backend(tmp_path, random, backend):
    for name, tint in [("cold", (0.5, 0.7, 1)), ("warm", (1, 0.7, 0.5))]:
        for k in range(3):
            save(
                tmp_path / f"photos/{name}/{k}.tiff", (texture(random, 1)[..., None] * tint).astype(np.uint8)
            )
    resources, recipe = api.Resources(backend), api.Recipe("intensity", 20, channel=["red", 2])
    model = api.train(tmp_path / "photos", tmp_path / "m.gputex", recipe, resources=resources).model
    api.predict(model, tmp_path / "photos", tmp_path / "p.csv", guard=False, resources=resources)
    assert {row["prediction"] == row["file"][:4] for row in rows(tmp_path / "p.csv")} == {True}
    warm = tmp_path / "photos/warm/0.tiff"
    api.map_image(warm, tmp_path / "m.tif", model=model, stride=9, guard=False, resources=resources)
    assert (tifffile.imread(tmp_path / "m.tif") == 1).all()


def test_only_a_maps_own_bands_come_down(counting, tmp_path, random):
    scan, recipe = save(tmp_path / "scan.tiff", texture(random, 1, (40, 40))), api.Recipe("glcm", 9)

    def draw(backend):
        path = tmp_path / f"{backend}.tif"
        api.map_image(scan, path, recipe, columns=["glcm_*_contrast"], resources=api.Resources(backend))
        return tifffile.imread(path)

    assert_allclose(draw("cuda"), draw("cpu"), rtol=1e-6)
    with counting() as planning:
        checked_backend(as_feature_set("glcm").with_range((0, 255)), "cuda")
    with counting() as counts:
        bands = draw("cuda")
    assert counts.download_bytes - planning.download_bytes == bands.nbytes == 32 * 32 * 4 * 4


@pytest.mark.parametrize("paint", ["scribbles", "labelled"])
def test_a_block_of_pixels_takes_few_launches_and_no_taps_go_up(counting, tmp_path, random, paint):
    image, truth = micrograph(random, (64, 80))
    scan, painted = save(tmp_path / "a.tiff", image), strokes_on(truth) if paint == "scribbles" else truth
    given = {paint: save(tmp_path / "paint/a.tiff", painted)}
    model = api.segment_image(scan, tmp_path / "cpu.tif", **given, resources=ON_CPU).model
    for _ in range(2):
        with counting() as counts:
            api.segment_image(scan, tmp_path / "cuda.tif", model=model, resources=api.Resources("cuda"))
    assert counts.launches < 90
    assert counts.uploads <= 6  # the pixels, the guard's points, and where the planes of each gathering lie
    assert (tifffile.imread(tmp_path / "cuda.tif") != tifffile.imread(tmp_path / "cpu.tif")).sum() <= 2


def test_a_large_upload_leaves_no_pinned_copy(real_cupy, random):
    pool, asked, values = real_cupy.get_default_pinned_memory_pool(), [], random.random((600, 700)).T
    real_cupy.cuda.set_pinned_memory_allocator(lambda size: asked.append(size) or pool.malloc(size))
    try:
        uploads = [to_module(real_cupy, values), resident(real_cupy, values), to_module(real_cupy, values[0])]
    finally:
        real_cupy.cuda.set_pinned_memory_allocator(pool.malloc)
    assert asked == [values[0].nbytes]
    assert_array_equal(uploads[0].get(), values)
    assert_array_equal(to_module(real_cupy, values.astype(">f8")).get(), values)


NO_CUB = """
import sys
from cupy.cuda import compiler
real = compiler._NVRTCProgram.compile
def compile_without_cub(self, *args, **options):
    print("CUB" if "cub::" in self.src else "compiled", flush=True)
    return real(self, *args, **options)
compiler._NVRTCProgram.compile = compile_without_cub
from gputex.cli import main
main()
"""


def test_a_cold_prediction_compiles_no_cub(real_cupy, tmp_path, random):
    photos = class_folders(tmp_path / "photos", random, suffix=".tiff")
    api.train(photos, tmp_path / "m.gputex", resources=ON_CPU)
    words = ["predict", tmp_path / "m.gputex", photos, "-o", tmp_path / "p.csv", "--backend", "cuda"]
    cold = os.environ | {"CUPY_CACHE_DIR": str(tmp_path / "cache")}
    said = subprocess.run(
        [sys.executable, "-c", NO_CUB, *words], env=cold, capture_output=True, check=True, text=True
    )
    assert "compiled" in said.stdout
    assert "CUB" not in said.stdout
    assert "on the CPU" not in said.stderr


@pytest.fixture
def learnt_on_card(monkeypatch, tmp_path, random):
    """A folder whose few tiles count as many, so that they go up to the card."""
    for module in (dataset, space):
        monkeypatch.setattr(module, "MANY_SAMPLES", 20)
    monkeypatch.setattr(space, "DIRECTIONS", 20)
    return class_folders(tmp_path / "photos", random, 5, suffix=".tiff")


def evaluated(photos, backend):
    return api.evaluate(photos, api.Recipe(tile=32), degraded_copies=False, resources=api.Resources(backend))


def test_learning_survives_a_card_that_fills_up(real_cupy, gpu_pays, learnt_on_card, monkeypatch, caplog):
    pool, upload = real_cupy.get_default_memory_pool(), dataset.to_module

    def upload_and_fill(xp, features):
        uploaded = upload(xp, features)
        # A pool of its own, since the usual one may find room in blocks that earlier work has left.
        (nearly_full := real_cupy.cuda.MemoryPool()).set_limit(features.nbytes // 2)
        real_cupy.cuda.set_allocator(nearly_full.malloc)
        return uploaded

    monkeypatch.setattr(dataset, "to_module", upload_and_fill)
    try:
        with caplog.at_level("INFO", "gputex"):
            found = evaluated(learnt_on_card, "auto")
        real_cupy.cuda.set_allocator(pool.malloc)
        with pytest.raises(api.BackendError, match=r"memory is too small.*backend='auto' then learns"):
            evaluated(learnt_on_card, "cuda")
    finally:
        real_cupy.cuda.set_allocator(pool.malloc)
    assert "Learning on the CPU" in caplog.text
    assert_allclose(found.probabilities, evaluated(learnt_on_card, "cpu").probabilities, atol=1e-4)


@pytest.fixture
def without_cublas(real_cupy, monkeypatch):
    """Every matrix product on the card fails, as it does where cuBLAS finds no room for its handle."""
    from cupy_backends.cuda.libs import cublas

    def fail(*_):
        raise cublas.CUBLASError(3)

    monkeypatch.setattr(real_cupy.ndarray, "__matmul__", fail)


@pytest.mark.filterwarnings("ignore:.*CPU")
def test_every_job_survives_cublas(without_cublas, gpu_pays, learnt_on_card, tmp_path, random):
    assert_array_equal(
        evaluated(learnt_on_card, "auto").predicted, evaluated(learnt_on_card, "cpu").predicted
    )
    model = api.train(learnt_on_card, tmp_path / "m.gputex", api.Recipe(tile=32), degraded_copies=False).model
    assert api.predict(model, learnt_on_card, tmp_path / "p.csv").rows == 60
    assert not api.map_image(
        learnt_on_card / "fine/0.tiff", tmp_path / "m.tif", model=model, stride=32
    ).nodata

    image, truth = micrograph(random, (64, 80))
    scan, strokes = save(tmp_path / "a.tiff", image), save(tmp_path / "strokes/a.tiff", strokes_on(truth))
    with pytest.warns(UserWarning, match="cuBLAS failed"):
        found = api.segment_image(scan, tmp_path / "s.tif", scribbles=strokes)
    assert (tifffile.imread(tmp_path / "s.tif") == truth).mean() > 0.9
    with pytest.raises(api.BackendError, match="cannot multiply matrices"):
        api.segment_image(scan, tmp_path / "s.tif", model=found.model, resources=api.Resources("cuda"))
    assert "CUBLAS_STATUS_ALLOC_FAILED" in gputex("doctor", status=1).stderr
