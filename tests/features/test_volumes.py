"""Every family with ndim=3: against the definitions, under the cube's symmetries, and in maps and regions."""

import numpy as np
import pytest
from scipy import ndimage
from sklearn.base import clone

import gputex
from gputex.features import sets
from gputex.features.common.pairs.counting import DIRECTIONS
from gputex.features.ranklet import volumes
from tests import volume_definitions as definitions

DTYPES = ["bool", "u1", "i1", "u2", "i2", "i4", "u8", "f4", "f8"]


def smooth(random, shape):
    return (2000 * ndimage.gaussian_filter(random.normal(size=shape), 1)).astype(np.int16)


def any_values(random, shape, dtype):
    """With ties, and with the dtype's extremes."""
    if dtype == "bool":
        return random.random(shape) < 0.5
    limits = np.iinfo(dtype) if dtype[0] in "iu" else np.finfo(dtype)
    pool = np.array([limits.min, limits.max, 0, *random.integers(100, size=random.choice([1, 90]))], dtype)
    return random.choice(pool, shape)


@pytest.mark.parametrize("seed", range(len(DTYPES)))
def test_ranklet_counts_equal_a_direct_count_of_pairs(backend, seed):
    random = np.random.default_rng(seed)
    window = [2, 4, 6][seed % 3]
    batch = any_values(random, (2, *(window + random.integers(4, size=3))), DTYPES[seed])
    mask = random.random(batch.shape) > (0.3 / window**3 if seed % 2 else -1)
    found = gputex.ranklet_transform(batch, window, counts=True, mask=mask, ndim=3, backend=backend)
    expected = [
        definitions.ranklet_counts(volume, window) * definitions.whole_crops(own, window)
        for volume, own in zip(batch, mask, strict=True)
    ]
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("window", [8, 10, pytest.param(32, marks=pytest.mark.limit)])
@pytest.mark.parametrize("backend", ["numpy", "cpu"])
def test_a_ramp_reaches_the_largest_count(backend, window):
    ramp = np.broadcast_to(np.arange(window, 0, -1, dtype=np.uint8), (window,) * 3)
    found = gputex.ranklet_transform(ramp, window, counts=True, ndim=3, backend=backend)
    assert found.ravel().tolist() == [window**6 // 4, 0, 0, 0, 0, 0, 0]


def test_ranklet_features_follow_their_definition(backend, random):
    volume, mask = smooth(random, (8, 7, 9)), random.random((8, 7, 9)) > 0.01
    found = gputex.ranklet_features(volume, (4, 2), average=False, mask=mask, ndim=3, backend=backend)
    expected = [
        definitions.some_ranklet_statistics(counts, window, definitions.whole_crops(mask, window))
        for window in (4, 2)
        for counts in definitions.ranklet_counts(volume, window)
    ]
    np.testing.assert_allclose(found.reshape(14, 11)[:, [1, 3, 4]], expected, atol=1e-12)


def test_slabs_blocks_and_threads_change_no_bit(random, monkeypatch, calls_of):
    volume, mask = smooth(random, (45, 40, 37)), random.random((45, 40, 37)) > 0.001
    whole = gputex.ranklet_features(volume, (2, 4), mask=mask, ndim=3, n_jobs=1)
    monkeypatch.setattr(volumes, "_SLAB_CROPS", 1)
    slabs = calls_of(volumes, "_pairs")
    np.testing.assert_array_equal(gputex.ranklet_features(volume, (2, 4), mask=mask, ndim=3, n_jobs=6), whole)
    assert len(slabs) > 4


@pytest.mark.parametrize("seed", range(4))
def test_cooccurrence_equals_a_direct_count(backend, seed):
    random = np.random.default_rng(seed)
    volume = random.integers(5, size=random.integers(1, 7, 3)).astype(DTYPES[seed + 3])
    mask, offsets = random.random(volume.shape) > 0.3 * (seed % 2), random.integers(-4, 5, (12, 3)).tolist()
    found = gputex.cooccurrence(volume, offsets, 5, mask=mask, ndim=3, backend=backend)
    np.testing.assert_array_equal(found, [definitions.cooccurrence(volume, own, 5, mask) for own in offsets])


def test_haralick_has_the_13_directions_of_mahotas(random):
    from mahotas.features import haralick

    volume = random.integers(8, size=(6, 7, 8)).astype(np.uint8)
    found = gputex.glcm_features(volume, levels=8, value_range=(0, 8), ndim=3)[0]
    expected = haralick(volume, use_x_minus_y_variance=True)
    np.testing.assert_allclose(np.sort(found, axis=0), np.sort(expected, axis=0), atol=1e-9)


@pytest.mark.parametrize("border", ["inside", "reflect"])
def test_amt_along_the_axes_follows_its_definition(backend, random, border):
    volume, mask = random.integers(256, size=(5, 6, 7), dtype=np.uint8), random.random((5, 6, 7)) > 0.1
    found = gputex.amt(volume, 2, [2], samples=None, border=border, mask=mask, ndim=3, backend=backend)
    expected = [definitions.amt_along(volume, mask, axis, 2, border == "reflect") for axis in DIRECTIONS[3]]
    np.testing.assert_allclose(found[..., 0].T, expected, atol=1e-4)


def test_amt_mode_3_is_the_mean_over_the_families_of_planes(backend, random):
    volume = random.integers(256, size=(5, 6, 7), dtype=np.uint8)
    found = gputex.amt(volume, 3, [2], samples=None, ndim=3, backend=backend)
    expected = [definitions.amt_mode_3(volume, volume >= 0, gamma, 2) for gamma in (45, 90, 135, 180)]
    np.testing.assert_allclose(found[..., 0].T, expected, atol=1e-4)


@pytest.mark.parametrize("masked", [False, True])
def test_amt_draws_the_same_origins_on_every_backend_and_in_a_larger_frame(backend, random, masked):
    volume, mask = smooth(random, (7, 8, 9)), random.random((7, 8, 9)) > 0.2 * masked
    settings = {"mode": 1, "scales": [1, 3], "samples": 200, "value_range": (-900, 900), "ndim": 3}
    framed = gputex.amt([np.pad(volume, 2)] * 2, mask=np.pad(mask, 2), backend="numpy", **settings)
    np.testing.assert_allclose(
        gputex.amt(volume, mask=mask, backend=backend, **settings), framed[0], atol=1e-4
    )


def test_amt_mode_0_unfolds_the_volume(random):
    volume = random.random((3, 4, 5))
    np.testing.assert_array_equal(
        gputex.amt(volume, 0, [1, 7], ndim=3), gputex.amt(volume.ravel(), 0, [1, 7])
    )


def test_every_origin_amt_has_its_zeros_on_a_sinusoid():
    z, y, x = np.indices((36, 36, 36))
    wave = 0.5 + 0.5 * np.sin(2 * np.pi * (z + y + x) / 16)
    angles = gputex.amt(wave, 1, range(1, 18), samples=None, step="chessboard", ndim=3)[0, 0]
    assert np.flatnonzero(angles < 1e-3).tolist() == [7, 15]
    assert np.delete(angles, [7, 15]).min() > 10


def test_ordinal_features_pool_the_slices_of_three_planes(backend, random):
    """Laid out by hand as a masked image, in another order and with other gaps."""
    volume, mask = smooth(random, (4, 20, 22)), np.ones((4, 20, 22), bool)
    mask[1, 0, 0] = False
    masked = np.ma.MaskedArray(volume, ~mask)
    slices = [own for axis in (2, 1, 0) for own in np.moveaxis(masked, axis, 0)]
    page = np.ma.masked_all((len(slices), 24, 24), np.int16)
    for target, own in zip(page, slices, strict=True):
        target[: own.shape[0], : own.shape[1]] = own
    found = gputex.ordinal_features(volume, mask=mask, ndim=3, backend=backend)
    assert np.isfinite(found).all()
    np.testing.assert_array_equal(found, gputex.ordinal_features(page.reshape(-1, 24), backend="numpy"))


SYMMETRIC = {
    "ranklet": (lambda v: gputex.ranklet_features(v, (4, 6), ndim=3), 1e-12),
    "ordinal": (lambda v: gputex.ordinal_features(v, ndim=3), 0),
    "intensity": (lambda v: gputex.intensity_features(v, value_range=(-900, 900), ndim=3), 0),
    "haralick": (
        lambda v: gputex.glcm_features(v, (1, 2), value_range=(-900, 900), ndim=3).mean(axis=1),
        1e-10,
    ),
    "mode 1": (lambda v: gputex.amt(v, 1, (1, 4), samples=None, value_range=(-900, 900), ndim=3), 1e-4),
    "mode 3": (lambda v: gputex.amt(v, 3, (3,), samples=None, value_range=(-900, 900), ndim=3), 1e-4),
}


@pytest.mark.parametrize("name", SYMMETRIC)
def test_no_symmetry_of_the_cube_changes_the_features(random, name):
    (compute, tolerance), volume = SYMMETRIC[name], smooth(random, (20, 21, 23))
    volume = np.ma.MaskedArray(volume, np.indices(volume.shape).sum(axis=0) < 4)
    found = np.array([compute(own) for own in definitions.symmetries(volume)])
    assert len(found) == 48 and np.isfinite(found).all()
    assert np.abs(found - found[0]).max() <= tolerance


@pytest.mark.parametrize("name", ["ranklet", "ordinal"])
def test_no_increasing_grey_map_changes_a_bit(random, name):
    (compute, _), volume = SYMMETRIC[name], smooth(random, (20, 21, 23))
    np.testing.assert_array_equal(compute(np.exp(volume / 300)), compute(volume))


FAMILIES = [
    gputex.RankletFeatures((2,), ndim=3),
    gputex.GLCMFeatures(levels=4, ndim=3),
    gputex.AMTFeatures(1, (1,), samples=13, ndim=3),
    gputex.IntensityFeatures(octaves=2, ndim=3),
]


def test_a_map_holds_the_features_of_each_cube(backend, random):
    volume, mask = random.random((7, 5, 9)), random.random((7, 5, 9)) > 0.02
    found = gputex.feature_map(volume, FAMILIES, tile=5, stride=2, mask=mask, backend=backend)
    cubes = [np.ma.MaskedArray(volume, ~mask)[z : z + 5, :, x : x + 5] for z in (0, 2) for x in (0, 2, 4)]
    expected = np.hstack([family.transform(cubes) for family in FAMILIES])
    assert found.shape[:3] == (2, 1, 3)
    np.testing.assert_allclose(found.reshape(6, -1), expected, atol=1e-4)


def test_regions_are_their_masked_boxes(random, monkeypatch, calls_of):
    monkeypatch.setattr(sets, "_SMALL_VOLUME", 0)
    cropped = calls_of(sets, "bounding_box")
    volume, labels = random.random((20, 12, 14)), np.zeros((20, 12, 14), int)
    labels[1:11, 2:12, 3:14], labels[15:17, :3, :3] = 4, 9
    ids, found = gputex.region_features(volume, labels, ["ranklet", "intensity"], ndim=3)
    assert ids.tolist() == [4, 9] and np.isnan(found[1, :33]).all()
    np.testing.assert_array_equal(found[0, :33], gputex.ranklet_features(volume[1:11, 2:12, 3:14], ndim=3))
    np.testing.assert_array_equal(found[0, :33], gputex.ranklet_features(volume, mask=labels == 4, ndim=3))
    assert found[1, 33] == pytest.approx(volume[labels == 9].mean())
    assert any(mask.shape == volume.shape for (mask,) in cropped)


def test_an_octave_takes_the_means_of_eight_voxels(random):
    volume = random.random((6, 8, 4))
    found = gputex.IntensityFeatures(octaves=2, ndim=3).transform([volume])[0]
    np.testing.assert_allclose(
        found[7:], gputex.intensity_features(volume.reshape(3, 2, 4, 2, 2, 2).mean((1, 3, 5)), ndim=3)
    )


def test_channels_are_analysed_apart(random):
    volume = random.random((5, 6, 7, 2))
    found = gputex.ranklet_features(volume, (2,), channel_axis=-1, ndim=3)
    np.testing.assert_array_equal(found[1], gputex.ranklet_features(volume[..., 1], (2,), ndim=3))
    transformer = gputex.RankletFeatures((2,), channel_axis=-1, ndim=3)
    np.testing.assert_array_equal(transformer.fit_transform(volume[None]), found.reshape(1, -1))


def test_a_classifier_takes_volumes(random):
    X = np.stack([ndimage.gaussian_filter(random.random((10, 10, 10)), blur) for blur in (0.3, 1.5) * 5])
    classifier = gputex.make_classifier("ranklet", ndim=3).fit(X[:6], ["fine", "coarse"] * 3)
    assert classifier.predict(X[6:]).tolist() == ["fine", "coarse"] * 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda v: gputex.ranklet_transform(v, 34, ndim=3), "at most 32"),
        (lambda v: gputex.ranklet_features(v, ndim=3), "a volume of 6×9×9 voxels is too small for window 8"),
        (lambda v: gputex.ranklet_features(v[0], ndim=3), "depth, height, width"),
        (lambda v: gputex.ranklet_features(v, ndim=4), "ndim must be a whole number from 2 to 3"),
        (lambda v: gputex.amt(v, 1, directions=6, ndim=3), "13 axes"),
        (lambda v: gputex.amt(v, 3, ndim=3), "the largest that fits is 2"),
        (lambda v: gputex.cooccurrence(v, [(0, 1)], 2, ndim=3), "triples"),
    ],
)
def test_refusals_name_their_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call(np.zeros((6, 9, 9)))


def test_a_transformers_usual_windows_follow_its_axes():
    flat = gputex.RankletFeatures()
    assert flat.windows == (4, 6, 8, 10, 12, 14, 26)
    assert clone(flat).set_params(ndim=3).windows == (4, 6, 8)
    assert clone(gputex.RankletFeatures(flat.windows)).set_params(ndim=3).windows == flat.windows
