import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gputex import amt
from tests import definitions
from tests.samples import holed_mask, scattered


def assert_close(found, expected):
    assert_allclose(found, expected, rtol=0, atol=1e-4)


@pytest.mark.limit
@pytest.mark.parametrize("name", ["d3", "d101", "ties"])
def test_reference_values(backend, reference, name):
    image = reference[f"{name}/image"]
    for mode in range(4):
        assert_close(amt(image, mode, samples=None, backend=backend), reference[f"{name}/amt_{mode}"])
    mirrored = amt(image, 3, range(1, 51), samples=None, border="reflect", step="chessboard", backend=backend)
    assert_close(mirrored, reference[f"{name}/amt_3_reflect_chessboard"])


@pytest.mark.parametrize("seed", range(24))
def test_spectra_equal_the_definition(backend, seed):
    random = np.random.default_rng(seed)
    shape = tuple(random.integers(9, 15, 2))
    mode = seed % 4
    settings = {
        "samples": [None, 37, 100][seed % 3],
        "seed": int(random.integers(2**63)) * 2,
        "directions": int(random.integers(1, 7)),
        "border": random.choice(["inside", "reflect"]),
        "step": random.choice(["euclidean", "chessboard"]),
    }
    dtype, gain, low = [
        ("u1", 1, 0),
        ("u2", 200, 9),
        ("i4", 3, -(10**9)),
        ("f4", 0.25, -8),
        ("f8", 1e-3, 1e4),
    ][seed % 5]
    grey = random.integers(256, size=shape)
    mask = holed_mask(random, shape, random.choice([0, 0.3, 0.8]))
    image = scattered(random, (low + gain * grey).astype(dtype))
    value_range = (low, low + 255 * gain)
    spectra = amt(image, mode, [4, 1], value_range=value_range, mask=mask, backend=backend, **settings)
    assert_close(spectra, definitions.amt(grey, mode, [4, 1], mask, **settings))


@pytest.mark.parametrize("samples", [None, 2500])
def test_long_masked_rows_and_many_samples(backend, random, samples):
    signal = random.integers(256, size=(3, 3000), dtype=np.uint8)
    mask = holed_mask(random, signal.shape, 0.3)
    mask[1, :2000] = False
    for inside in (mask, np.ones_like(mask)):
        expected = definitions.amt(signal, 0, [3], inside, samples)
        assert_close(amt(signal, 0, [3], samples=samples, mask=inside, backend=backend), expected)


def test_cpu_with_many_images_and_with_a_large_one(random):
    for shape in [(37, 9, 9), (1, 400, 400)]:
        images = random.integers(4096, size=shape, dtype=np.uint16)
        found, expected = (amt(images, 3, [1, 4], value_range="image", backend=b) for b in ("cpu", "numpy"))
        assert_close(found, expected)


def test_the_draws_are_frozen():
    """Saved models depend on the draws. The first number is SplitMix64's published first output for the seed 0."""
    assert definitions.splitmix(0, 0) == 0xE220A8397B1DCDAF
    squares = np.arange(1000.0) ** 2  # MY = 4·s·origin tells which origin was drawn
    origins = [
        amt(squares, 0, [2], samples=1, seed=seed, value_range=(0, 255), backend="numpy")[1].item() / 8
        for seed in range(4)
    ]
    assert origins == [563, 148, 757, 426]


def test_a_spectrum_depends_on_its_image_alone(backend, random):
    images = random.random((4, 12, 13))
    images[1, 3, 3] = np.inf
    for samples in (50, None):
        settings = {"samples": samples, "backend": backend}
        together = amt(images, 2, [1, 2, 5], n_jobs=1, **settings)
        assert_array_equal([amt(image, 2, [1, 2, 5], **settings) for image in images], together)
        assert_array_equal(amt(images[::-1], 2, [5], n_jobs=2, **settings)[::-1], together[..., 2:])


def test_every_single_angle_is_accurate(backend):
    rises = np.concatenate([-np.geomspace(1e-3, 1e25, 15), [0], np.geomspace(1e-3, 300, 20), [1e30]])
    a, b = (grid.ravel() for grid in np.meshgrid(rises, rises))
    signals = np.stack([b, 0 * a, a], axis=1)[:, :, None]
    spectra = amt(signals, 0, [1], samples=None, value_range=(0, 255), backend=backend)[:, :, 0, 0]
    assert_close(spectra[:, 0], np.degrees(np.abs(np.arctan(a) - np.arctan(b))))
    assert_allclose(spectra[:, 1], np.abs(a - b), rtol=1e-6)


def test_an_empty_mask_gives_nan_and_a_flat_image_zero(backend):
    images = np.full((2, 9, 9), 7.0)
    mask = np.array([False, True])[:, None, None]
    spectra = amt(images, 1, [2], samples=8, value_range="image", mask=mask, backend=backend)
    assert_array_equal(spectra.reshape(2, 2), [[np.nan, np.nan], [0, 0]])


@pytest.mark.parametrize("samples", [None, 50])
def test_circle_on_a_line_and_a_triangle_wave(backend, samples):
    circle = {"geometry": "circle", "samples": samples, "value_range": (0, 255), "backend": backend}
    # On a line of slope 3/4 the curve does not turn, and A and B are 2·s·(3/5) apart in height.
    assert_allclose(amt(np.arange(40) * 0.75, 0, [1, 5], **circle)[:, 0], [[0, 0], [1.2, 6]], atol=1e-12)
    # Every sample of this zigzag is a corner between the slopes 2 and -2.
    zigzag = np.arange(40) % 2 * 2.0
    assert_allclose(amt(zigzag, 0, [1], **circle).ravel(), [2 * np.degrees(np.arctan(2)), 0], atol=1e-12)


def test_circle_round_a_corner(backend):
    """At s = 2, a period of a wave of slope ±1 has origins at a corner, beside it, and on a straight stretch."""
    wave = np.abs(np.arange(12) % 8 - 4.0)
    # Beside a corner, the far point is at (1 + t, t − 1) with 2 + 2t² = 4: t = 1, so the curve turns by 45°.
    expected = (2 * 90 + 4 * 45 + 2 * 0) / 8
    found = amt(wave, 0, [2], geometry="circle", samples=None, value_range=(0, 255), backend=backend)
    assert_allclose(found[0], [[expected]], atol=1e-6)
