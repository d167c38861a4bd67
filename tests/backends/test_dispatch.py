import os
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gputex import (
    BackendError,
    RankletFeatures,
    feature_map,
    glcm_features,
    ranklet_features,
    ranklet_transform,
)
from gputex.backends import primitive, registry
from gputex.features.ranklet import compute as ranklet
from gputex.features.ranklet import cuda as cuda_ranklet
from tests.declarations import ROOT


def test_device_arrays_stay_on_the_device(backend, cupy, random):
    images, mask = random.random((2, 2, 9, 10)), random.random((9, 10)) > 0.02
    features = ranklet_features(cupy.asarray(images), (4,), mask=cupy.asarray(mask), backend=backend)
    assert isinstance(features, cupy.ndarray)
    assert_array_equal(features.get(), ranklet_features(images, (4,), mask=mask, backend=backend))
    listed = RankletFeatures((4,), backend=backend).transform([cupy.asarray(image) for image in images[0]])
    assert_array_equal(listed.get(), ranklet_features(images[0], (4,), backend=backend))


def test_a_batch_is_halved_when_memory_runs_out(backend, random, monkeypatch):
    images = random.random((7, 8, 8))
    expected = ranklet_features(images, (2,), backend=backend)
    real = ranklet.features

    def limited(chosen, chunk, *args):
        if len(chunk) > 2:
            raise MemoryError
        return real(chosen, chunk, *args)

    monkeypatch.setattr(ranklet, "features", limited)
    assert_array_equal(ranklet_features(images, (2,), backend=backend, n_jobs=1), expected)


def test_many_chunks_from_several_threads(backend, random, monkeypatch):
    images = random.random((4, 6, 8, 8))
    expected = ranklet_features(images, (2,), backend=backend)
    monkeypatch.setattr(type(registry.create(backend)), "chunk_pixels", 1200)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda stack: ranklet_features(stack, (2,), backend=backend, n_jobs=2), images))
    assert_array_equal(found, expected)


def test_auto_takes_the_gpu(cupy):
    assert registry.resolve() == "cuda"


def test_auto_without_cupy_is_silent(monkeypatch):
    with warnings.catch_warnings(action="error"):
        assert registry.resolve() == "cpu"
        monkeypatch.setattr(registry, "_numba_problem", lambda: "no Numba")
        assert registry.resolve() == "numpy"
    with pytest.raises(BackendError, match=r"CuPy is not installed.*cuda13"):
        registry.resolve("cuda")


def test_the_environment_picks_the_default(monkeypatch):
    monkeypatch.setenv("GPUTEX_BACKEND", "numpy")
    assert (registry.resolve(), registry.resolve("cpu")) == ("numpy", "cpu")
    monkeypatch.setenv("GPUTEX_BACKEND", "gpu")
    with pytest.raises(ValueError, match="GPUTEX_BACKEND must be one of"):
        registry.resolve()


def test_auto_says_once_that_cupy_is_unusable(cupy, monkeypatch):
    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceCount", lambda: 0)
    with pytest.warns(UserWarning, match="finds no GPU") as said:
        assert [registry.resolve(), registry.resolve()] == ["cpu", "cpu"]
    assert len(said) == 1


def test_a_cupy_that_may_sort_wrongly_is_not_used(cupy, monkeypatch):
    monkeypatch.setattr(cupy, "__version__", "14.0.1")
    with pytest.raises(BackendError, match=r"install 14\.1 or later"):
        registry.resolve("cuda")


def test_a_sample_is_tried_alone_before_the_card_counts_as_too_small(cupy, random, monkeypatch):
    images = random.random((1, 8, 8))
    real = ranklet.features
    failures = [MemoryError()]

    def crowded_out_once(*args):
        if failures:
            raise failures.pop()
        return real(*args)

    expected = ranklet_features(images, (2,), backend="cuda")
    monkeypatch.setattr(ranklet, "features", crowded_out_once)
    assert_array_equal(ranklet_features(images, (2,), backend="cuda"), expected)
    assert not failures


@pytest.mark.parametrize(("define", "cause"), [("", "disagrees"), ("WINDOWS=@", "does not compile")])
def test_a_faulty_kernel_is_never_used(cupy, random, monkeypatch, define, cause):
    image = random.random((8, 8))
    monkeypatch.setattr(primitive, "_faults", {})
    if cause == "disagrees":
        monkeypatch.setattr(cuda_ranklet, "_SCAN_DOWN", lambda *_: None)
    else:
        broken = cuda_ranklet.steps_kernel([2], False)._replace(defines=(define,))
        monkeypatch.setattr(cuda_ranklet, "steps_kernel", lambda *_: broken)
    with pytest.raises(BackendError, match=cause):
        ranklet_transform(image, 2, backend="cuda")
    with pytest.warns(UserWarning, match=f"Falling back to the cpu backend.*{cause}"):
        assert_allclose(ranklet_transform(image, 2), ranklet_transform(image, 2, backend="numpy"))


def test_import_is_light_and_forking_is_safe():
    script = """if True:
        import os, sys, gputex
        assert not {"cupy", "cuml", "numba", "sklearn", "tensorly", "dask", "matplotlib"} & set(sys.modules)
        import numpy
        images = numpy.zeros((4, 9, 9), "u1")
        gputex.ranklet_features(images, (4,), backend="cpu", n_jobs=2)
        if (child := os.fork()) == 0:
            os._exit(int(gputex.ranklet_features(images, (4,), backend="cpu", n_jobs=2).shape != (4, 11)))
        sys.exit(os.waitpid(child, 0)[1] != 0)
    """
    assert subprocess.run([sys.executable, "-c", script], env=os.environ, timeout=120).returncode == 0


def test_freshly_compiled_kernels_give_the_same_bits_as_cached_ones(tmp_path):
    script = """if True:
        import hashlib, numpy, gputex
        image = numpy.random.default_rng(0).integers(256, size=(40, 40), dtype="u1")
        features = [gputex.RankletFeatures((6,)), gputex.GLCMFeatures(), gputex.AMTFeatures(scales=(2,))]
        results = [family.set_params(backend="cpu").transform([image]) for family in features]
        results += [gputex.feature_map(image, features, tile=20, stride=5, mask=image > 2)]
        print([hashlib.sha256(result.tobytes()).hexdigest() for result in results])
    """
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    run = partial(subprocess.check_output, [sys.executable, "-c", script], env=environment)
    assert run() == run()


@pytest.mark.parametrize(
    "work",
    [
        partial(glcm_features, value_range="image"),
        lambda image, **where: feature_map(image, "glcm", tile=8, stride=8, **where),
    ],
)
def test_one_of_cupys_own_kernels_fails_to_compile(real_cupy, random, monkeypatch, work):
    def broken(*_):
        real_cupy.ElementwiseKernel("T x", "T y", "y = @")(real_cupy.zeros(1))

    image = random.random((16, 16))
    monkeypatch.setattr(real_cupy, "clip", broken)
    with pytest.raises(BackendError, match="CuPy's kernels does not compile"):
        work(image, backend="cuda")
    with pytest.warns(UserWarning, match="Falling back to the cpu backend"):
        assert_array_equal(work(image), work(image, backend="cpu"))


def test_cpu_kernels_suit_other_processors(tmp_path):
    command = [sys.executable, "-m", "tests.backends.other_processor"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    compiled = subprocess.check_output(command, env=environment, cwd=ROOT.parent, text=True).split()
    assert {"sweep", "count_small_images", "filter_and_count", "_count"} <= set(compiled)
