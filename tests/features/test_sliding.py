import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gputex import AMTFeatures, GLCMFeatures, RankletFeatures, feature_map
from gputex.backends.launch import Kernel
from gputex.features import maps
from gputex.features.common.sliding import cuda as sliding
from tests.samples import holed_mask, scattered

CASES = {
    "ranklet": (RankletFeatures((2, 6)), 9, 1),
    "ranklet, a stride beyond its planes' squares": (RankletFeatures((4, 8), average=False), 10, 4),
    "ranklet, separate tiles": (RankletFeatures((4,)), 8, 9),
    "haralick": (GLCMFeatures((1, 3), levels=8), 7, 2),
    "haralick, a stride beyond its pairs": (GLCMFeatures((5,), levels=32), 7, 3),
    "haralick, 256 levels": (GLCMFeatures(levels=256), 10, 5),
    "moments": (GLCMFeatures(levels=120, statistics="moments"), 8, 4),
    "amt": (AMTFeatures(2, (1, 2), samples=20), 6, 3),
}


def is_sliding(launch):
    return launch[0].name == "slide"


@pytest.mark.parametrize("holes", [0, 0.04])
@pytest.mark.parametrize("case", CASES)
def test_every_position_equals_its_tile_alone(backend, random, monkeypatch, calls_of, case, holes):
    monkeypatch.setattr(sliding, "_RUN", 3)
    monkeypatch.setattr(sliding, "_SPARE_BLOCKS", 5)
    launches = calls_of(Kernel, "__call__")
    features, tile, stride = CASES[case]
    shape = (tile + 2 * stride + 1, tile + 5 * stride)
    image, mask = (
        scattered(random, random.random(shape).round(1 + 3 * bool(holes))),
        holed_mask(random, shape, holes),
    )
    mask[:tile, :tile] = not holes
    found = feature_map(image, features, tile=tile, stride=stride, mask=mask, backend=backend)
    masked = np.ma.MaskedArray(image, ~mask)
    cut_out = [masked[i * stride :, j * stride :][:tile, :tile] for i, j in np.ndindex(found.shape[:2])]
    assert found.shape[:2] == (3 + (stride == 1), 6)
    expected = features.set_params(backend=backend if case == "amt" else "numpy").transform(cut_out)
    features.set_params(backend="auto")
    assert_allclose(found.reshape(expected.shape), expected, rtol=1e-9, atol=1e-9)
    assert np.isnan(found[0, 0]).all() == bool(holes)
    runs = [(columns, run) for *_, columns, run, _, _, _ in filter(is_sliding, launches)]
    slides = backend == "cuda" and not case.startswith(("amt", "intensity")) and 2 * stride <= tile
    assert runs[-1:] == [(6, 3)] * slides  # those before it may be first-use checks


def test_blocks_leave_no_seam(backend, random, monkeypatch, calls_of):
    image, features = (
        random.normal(size=(14, 17)),
        [RankletFeatures((4,)), GLCMFeatures(levels=4, value_range="image")],
    )
    whole = feature_map(image, features, tile=8, stride=2, backend=backend, n_jobs=1)
    monkeypatch.setattr(maps, "_BLOCK_SIDE", {2: 4})
    blocks = calls_of(maps, "_map_block")
    assert_array_equal(feature_map(image, features, tile=8, stride=2, backend=backend, n_jobs=2), whole)
    assert len(blocks) > 1
    own_range = GLCMFeatures(levels=4, value_range=(image.min(), image.max()), backend="numpy")
    assert_allclose(whole[0, 0, 11:], own_range.transform([image[:8, :8]])[0], atol=1e-9)


def test_cpu_on_a_wide_image_with_the_standard_windows(random):
    image = random.integers(256, size=(70, 400), dtype=np.uint8)
    found = feature_map(image, "ranklet", tile=64, stride=2, backend="cpu")
    places = [
        (0, 0),
        (3, 168),
        (0, 168),
        (3, 0),
        (1, 63),
        (2, 64),
        *zip(random.integers(4, size=20), random.integers(169, size=20), strict=True),
    ]
    expected = RankletFeatures().transform([image[2 * i :, 2 * j :][:64, :64] for i, j in places])
    assert_allclose([found[place] for place in places], expected, rtol=1e-9, atol=1e-9)


def test_a_map_of_a_device_array_stays_on_the_device(real_cupy, random, monkeypatch, calls_of):
    image, features = random.random((10, 12)), [GLCMFeatures(levels=4), AMTFeatures(1, (2,), samples=8)]
    expected = feature_map(image, features, tile=8, stride=2, mask=image > 0.1)
    monkeypatch.setattr(maps, "_SMALL_MAP", 0)  # so that the card is asked for its free memory
    asked = calls_of(real_cupy.cuda.runtime, "memGetInfo")
    assert_array_equal(
        feature_map(real_cupy.asarray(image), features, tile=8, stride=2, mask=image > 0.1).get(), expected
    )
    assert asked
