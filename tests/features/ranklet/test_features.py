import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import rankdata

from gputex import ranklet_features, ranklet_transform
from gputex.backends import registry
from gputex.features.ranklet import compute
from tests import definitions
from tests.samples import DTYPES, awkward_image, holed_mask, scattered


@pytest.mark.parametrize("name", ["d3", "d101", "ties"])
def test_reference_values(backend, reference, name):
    image = reference[f"{name}/image"]
    for window in (2, 4, 6, 14, 26):
        counts = ranklet_transform(image, window, counts=True, backend=backend)
        assert counts.dtype == np.int32
        assert_array_equal(counts, reference[f"{name}/counts_{window}"])
    for key, mask in [("features", None), ("features_masked", reference["mask"])]:
        features = ranklet_features(image, average=False, mask=mask, backend=backend)
        assert_allclose(features, reference[f"{name}/{key}"].ravel(), rtol=0, atol=1e-9)


@pytest.mark.parametrize("dtype", DTYPES)
def test_counts_equal_a_direct_pair_count(backend, dtype):
    random = np.random.default_rng(DTYPES.index(dtype))
    for window in (2, 6, 16):
        shape = (2, window + random.integers(6), window + random.choice([3, 5, 20, 70]))
        images = scattered(random, awkward_image(random, shape, dtype))
        counts = ranklet_transform(images, window, counts=True, backend=backend)
        assert_array_equal(counts, [definitions.ranklet_counts(image, window) for image in images])


@pytest.mark.parametrize("seed", range(8))
def test_masked_results_equal_the_definition(backend, seed):
    random = np.random.default_rng(seed)
    shape = tuple(random.integers(7, 20, 2))
    image = awkward_image(random, shape, random.choice(DTYPES))
    mask = holed_mask(random, shape, 0.02 * seed)
    strided = scattered(random, mask)
    features = ranklet_features(image, (2, 4, 6), average=False, mask=strided, backend=backend)
    assert_allclose(features, definitions.ranklet_features(image, (2, 4, 6), mask).ravel(), atol=1e-9)
    expected = np.where(definitions.whole_crops(mask, 4), definitions.ranklet_counts(image, 4) / 64, np.nan)
    assert_array_equal(ranklet_transform(image, 4, mask=mask, backend=backend), expected.astype(np.float32))


def by_midranks(image, window):
    crops = np.lib.stride_tricks.sliding_window_view(image, (window, window))
    ranks = rankdata(crops.reshape(*crops.shape[:2], -1), axis=-1)
    y, x = np.indices((window, window)).reshape(2, -1) < window // 2
    all_ranks = window**2 * (window**2 + 1) // 2
    return np.array([2 * ranks[..., half].sum(-1) - all_ranks for half in (x, y, x == y)])


@pytest.mark.parametrize("window", [*range(2, 36, 2), 62, 64, 126, 128])
def test_sums_that_fill_their_lanes(backend, window, random):
    """Ramps make every sign equal, which is the worst case for each narrow accumulator."""
    y, x = np.indices((window + 1, window + 3))
    images = np.stack([x, 255 - x, y, 255 - y, random.integers(256, size=x.shape)]).astype(np.uint8)
    if backend == "cuda" and window not in (2, 30, 32, 34, 64):
        pytest.skip("each window is a kernel to compile, and only the largest fill half precision")
    if backend in ("cupy", "cuda") and window > 34:
        images = images[-1:]  # their sums have no such lanes, and large windows are slow without a real card
    for dtype in [np.uint8, np.uint16] if backend == "cpu" else [np.uint8]:
        for image in images:
            counts = ranklet_transform(image.astype(dtype), window, counts=True, backend=backend)
            assert_array_equal(counts, by_midranks(image, window))


@pytest.mark.limit
@pytest.mark.parametrize("window", [128, 144, 256])
def test_a_step_edge_gives_the_top_level(backend, window):
    image = np.zeros((window + 1, window), np.uint8)
    image[:, : window // 2] = 255
    counts = ranklet_transform(image, window, counts=True, backend=backend)
    assert_array_equal(counts[:, :, 0], [[window**4 // 4] * 2, [0, 0], [0, 0]])
    chosen = registry.create(backend)
    (levels,) = compute.level_planes(chosen, chosen.xp.asarray(image[None]), None, [window], [(2, 1)])
    assert [levels[0, k, 0, 0].item() for k in range(3)] == [20, 10, 10]


def test_blocks_of_a_large_image_leave_no_seam(backend, random, monkeypatch):
    image = random.random((41, 47))
    mask = holed_mask(random, (41, 47), 0.005)
    features = ranklet_features(image, (2, 6), mask=mask, backend=backend)
    monkeypatch.setattr(compute, "_largest_block", lambda *_: (20, 24))
    assert_array_equal(ranklet_features(image, (2, 6), mask=mask, backend=backend), features)
    assert_array_equal(ranklet_transform(image, 6, counts=True, backend=backend), by_midranks(image, 6))


@pytest.mark.parametrize(("shape", "dtype"), [((1030, 1040), "u1"), ((300, 520), "f8")])
def test_cpu_on_images_beyond_one_block(random, shape, dtype):
    image = awkward_image(random, shape, dtype)
    assert_array_equal(ranklet_transform(image, 4, counts=True, backend="cpu"), by_midranks(image, 4))


def test_cpu_with_ranks_beyond_16_bits(random):
    image = random.random((66, 1000))[:, :500].repeat(5, axis=0)[:140] + random.random((140, 500))
    counts = ranklet_transform(image, 66, counts=True, backend="cpu")
    assert_array_equal(counts[:, -3:, -3:], by_midranks(image[-68:, -68:], 66))


def test_cpu_quantises_exactly_at_every_bin_edge():
    import numba

    from gputex.backends.cpu.simd import lane_count, load, register_of, store
    from gputex.features.ranklet import cpu, cpu_sweep

    @numba.njit
    def quantise(counts, fourth, shift, slope):
        like = register_of(counts)
        for at in range(0, len(counts), lane_count(like)):
            store(counts, at, cpu_sweep._levels(load(like, counts, at), fourth, shift, slope))

    for window in range(2, 258, 2):
        total = window**4 // 4
        near_edges = np.arange(-19, 20, 2)[:, None] * total // 20 + np.arange(-1, 3)
        counts = np.resize(np.clip([*near_edges.ravel(), -total, 0, total], -total, total), 96)
        levels = counts.astype(np.int16 if window <= 14 else np.int32)
        quantise(levels, *cpu._level_constants(window))
        assert levels.tolist() == [definitions.level(count, window) for count in counts]


@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize("windows", [(4, 6, 8, 10, 12, 14, 26), (26, 2, 26, 16), (*range(2, 20, 2), 34)])
def test_windows_that_share_comparisons_give_what_each_gives_alone(backend, random, windows, dtype):
    image = awkward_image(random, (max(windows) + 3, 70), dtype)
    mask = np.add.outer(np.arange(len(image)), np.arange(70)) > 3
    alone = [ranklet_features(image, (window,), mask=mask, backend="numpy") for window in windows]
    together = ranklet_features(image, windows, mask=mask, backend=backend)
    assert_allclose(together, np.ravel(alone), rtol=0, atol=1e-9)


def test_cpu_with_windows_of_both_lane_widths(random):
    image = random.integers(256, size=(66, 100), dtype=np.uint8)
    expected = ranklet_features(image, (64, 4, 62), backend="numpy")
    assert_allclose(ranklet_features(image, (64, 4, 62), backend="cpu"), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("values", [300, 255_001])
def test_cpu_on_luma_with_few_or_many_values(random, values):
    """Blocks with over 65,536 distinct values are split."""
    image = random.integers(values, size=(530, 600)) / 1000
    assert_array_equal(ranklet_transform(image, 4, counts=True, backend="cpu"), by_midranks(image, 4))
    found = ranklet_features(image, (2, 4), backend="cpu")
    assert_allclose(found, ranklet_features(image + np.pi, (2, 4), backend="numpy"), atol=1e-9)


def test_invariances(backend, random):
    image = random.integers(40, size=(17, 22))
    grey_map = np.cumsum(random.random(40) + 1e-9)
    changed = [np.flipud(image), np.fliplr(image), np.rot90(image, 2), -image, grey_map[image], image**3]
    changed += [np.rot90(image), np.rot90(image, 3), image.T]
    features = ranklet_features(image, (4, 6), backend=backend)
    for other in changed:
        assert_allclose(ranklet_features(other, (4, 6), backend=backend), features, rtol=0, atol=1e-12)


def test_a_flat_image_has_finite_features(backend):
    features = ranklet_features(np.full((9, 9), 7.5), (4,), backend=backend)
    assert_allclose(features, [0, 0, 0, 1, 0, 0, 1, 1, 1, 0, 0], atol=1e-15)


def test_a_window_without_pairs_is_nan(backend, random):
    mask = np.zeros((12, 12), bool)
    mask[2:8, 3:9] = True
    features = ranklet_features(random.random((12, 12)), (4, 6), mask=mask, backend=backend)
    assert np.isfinite(features[:11]).all()
    assert np.isnan(features[11:]).all()


def test_results_do_not_depend_on_the_batch(backend, random):
    images = random.random((5, 12, 13))
    images[3, 0, 0] = np.nan
    together = ranklet_features(images, (2, 4), backend=backend, n_jobs=2)
    assert_array_equal(ranklet_features(images[::-1], (2, 4), backend=backend, n_jobs=1)[::-1], together)
    assert_array_equal([ranklet_features(image, (2, 4), backend=backend) for image in images], together)
