"""IBSI features against plain definitions and the standard's digital phantom."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import gputex
from gputex import IBSIFeatures, feature_map, ibsi_features, make_classifier, region_features
from tests.features.ibsi import definitions
from tests.features.ibsi.reference import AGGREGATIONS, misses, reference_rows

NAMES = IBSIFeatures().feature_names()
LEVELS = [
    {"levels": 4},
    {"levels": None},
    {"levels": 7, "outliers": 1.3},
    {"bin_width": 1.5, "keep_range": (2, 8)},
    {"levels": 3, "keep_range": (-np.inf, 7), "outliers": 1.7},
    {"bin_width": 0.1, "keep_range": (0, np.inf)},
    {"levels": 2},
]


def named(values):
    return {name.removeprefix("ibsi_"): value for name, value in zip(NAMES, values, strict=True)}


@pytest.mark.parametrize("seed", range(14))
def test_features_follow_their_definitions(backend, seed):
    random = np.random.default_rng(seed)
    shape = random.integers(1, 9, 2) + 3 if seed % 5 == 4 else random.integers([1, 3, 2], [7, 9, 8])
    images = random.integers(1, 10, (2, *shape)).astype(["u1", "f8", "i2", "f4"][seed % 4])
    masks = random.random(images.shape) < [1, 0.9, 0.5][seed % 3]
    settings = {"aggregation": list(AGGREGATIONS)[seed % 6], **LEVELS[seed % 7]}
    found = ibsi_features(images, mask=masks, channel_axis=0, ndim=len(shape), backend=backend, **settings)
    expected = [
        definitions.features(image, mask, **settings) for image, mask in zip(images, masks, strict=True)
    ]
    assert_allclose(found, expected, rtol=1e-9, atol=1e-9)


def test_the_digital_phantom_meets_the_standard(backend, shared):
    pytest.importorskip("nibabel")  # a borrowed GPU machine may lack it
    folder = shared / "data" / "medical" / "ibsi" / "digital_phantom" / "nifti"
    image, mask = (gputex.read_volume(next((folder / name).iterdir())).data for name in ("image", "mask"))
    rows = reference_rows(shared, "digital phantom")
    found = {
        aggregation: named(
            ibsi_features(image, levels=None, aggregation=aggregation, mask=mask, ndim=3, backend=backend)
        )
        for aggregation in AGGREGATIONS
    }
    assert len(rows) == 408 and not misses(rows, found)


def test_long_winding_zones_are_one(backend):
    image = np.ones((21, 40), np.uint8)
    image[1::4, 2:] = image[3::4, :-2] = 2
    found = named(ibsi_features(image, levels=None, backend=backend))
    assert found["szm_z_perc"] * image.size == pytest.approx(11)
    expected = definitions.features(image, image > 0, levels=None)
    assert_allclose(list(found.values()), expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("aggregation", ["merged", "2d-averaged"])
def test_the_cpu_equals_numpy_on_a_larger_volume(random, aggregation):
    volume = ndimage.gaussian_filter(random.normal(size=(20, 40, 45)), 2)
    mask = ndimage.gaussian_filter(volume, 3) > -0.02
    settings = {"mask": mask, "aggregation": aggregation, "levels": 300, "ndim": 3}
    for changes in ({}, {"levels": 5}):
        found, expected = (
            ibsi_features(volume, backend=name, **settings | changes) for name in ("cpu", "numpy")
        )
        assert_allclose(found, expected, rtol=1e-9, atol=1e-9)


def test_no_other_image_of_the_batch_changes_a_bit(backend, random):
    images = random.random((3, 6, 7)) * [[[4]], [[30]], [[9]]]
    settings = {"bin_width": 1, "keep_range": (0, None), "backend": backend}
    assert_array_equal(ibsi_features(images, **settings)[2], ibsi_features(images[2], **settings))


def test_degenerate_regions_give_the_standards_value_or_nan(backend):
    masks = np.zeros((4, 3, 5, 6), bool)
    masks[1, 1, 2, 2] = masks[2] = masks[3, 1] = True
    volumes = np.where(np.arange(4)[:, None, None, None] == 3, np.indices((3, 5, 6))[2], 7)
    empty, voxel, flat, one_slice = map(
        named, ibsi_features(volumes, mask=masks, aggregation="averaged", ndim=3, backend=backend)
    )
    assert np.isnan(list(empty.values())).all()
    assert {name[:2] for name, value in voxel.items() if np.isnan(value)} == {"cm", "ng"}
    assert voxel["szm_z_perc"] == voxel["rlm_sre"] == voxel["ngl_dc_energy"] == 1
    assert [name for name, value in flat.items() if np.isnan(value)] == ["cm_corr", "cm_info_corr1"]
    tones = [flat[f"ngt_{name}"] for name in ("coarseness", "contrast", "busyness", "strength")]
    assert tones == [1e6, 0, 0, 0]
    assert np.isfinite(list(one_slice.values())).all() and one_slice["dzm_lde"] == pytest.approx(1)


def test_maps_regions_and_models_take_it(random):
    image = random.random((20, 24))
    labels = np.kron([[1, 0], [0, 2]], np.ones((10, 12), int))
    assert_allclose(feature_map(image, "ibsi", tile=10, stride=2)[5, 6], ibsi_features(image[10:, 12:22]))
    assert_allclose(region_features(image, labels, "ibsi")[1][1], ibsi_features(image[10:, 12:]))
    X = np.stack([ndimage.gaussian_filter(random.random((20, 20)), blur) for blur in (0.3, 1.5) * 6])
    assert make_classifier("ibsi").fit(X[:8], [0, 1] * 4).predict(X[8:]).tolist() == [0, 1] * 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bin_width": 25}, "needs a fixed low end"),
        ({"bin_width": 25, "keep_range": (None, 400)}, "needs a fixed low end"),
        ({"bin_width": 1e-9, "keep_range": (0, 400)}, "makes 4e.11 levels"),
        ({"bin_width": 1e-9, "keep_range": (0, np.inf)}, "more than 2000 levels"),
        ({"bin_width": 1, "levels": 8, "keep_range": (0, 9)}, "either levels or bin_width"),
        ({"levels": None}, "whole numbers from 1 to 2000; these run from 0 to 1"),
        ({"keep_range": (3, 1)}, "the lower first"),
        ({"outliers": 0}, "a positive number"),
    ],
)
def test_refusals_name_their_cause(settings, message):
    with pytest.raises(ValueError, match=message):
        ibsi_features(np.eye(5), **settings)


@pytest.mark.parametrize("dropping", [{"keep_range": (-5, 5)}, {"outliers": 3}])
def test_dropped_values_take_no_part_in_the_octaves(random, backend, dropping):
    volume = random.uniform(-1, 1, (1, 12, 12, 12))
    bright = random.random((1, 12, 12, 12)) < 0.03
    volume[bright] = 20
    found = IBSIFeatures(octaves=2, ndim=3, backend=backend, **dropping).transform(volume)
    masked = IBSIFeatures(octaves=2, ndim=3, backend=backend).transform(np.ma.array(volume, mask=bright))
    assert_array_equal(found[:, 95:], masked[:, 95:])


def test_nan_in_a_mask_is_outside(random):
    image = random.normal(size=(9, 9))
    inside = random.random((9, 9)) < 0.7
    found = ibsi_features(image, mask=np.where(inside, -0.5, np.nan))
    assert_array_equal(found, ibsi_features(image, mask=inside))
