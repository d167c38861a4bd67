import csv

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import argrelmin
from scipy.spatial.distance import cdist

import gputex
from gputex import AMTFeatures, amt, glcm_features

Y, X = np.indices((256, 256))
SINUSOID = 127.5 + 63.75 * (np.sin(2 * np.pi * 8 * X / 256) + np.sin(2 * np.pi * 16 * Y / 256))
EXACT = {"samples": None, "value_range": (0, 255)}


def test_the_papers_sinusoid():
    by_direction = amt(SINUSOID, 2, **EXACT)[0]
    assert (np.flatnonzero(by_direction[0] < 1e-6) + 1).tolist() == [16]
    assert (np.flatnonzero(by_direction[2] < 1e-6) + 1).tolist() == [8, 16, 24]
    assert (argrelmin(amt(SINUSOID, 1, step="chessboard", **EXACT)[0, 0])[0] + 1).tolist() == [8, 16, 24]
    assert_allclose(amt(SINUSOID, 3, **EXACT)[:, 3:], amt(SINUSOID, 1, **EXACT), atol=1e-6)


@pytest.mark.parametrize("mode", range(4))
def test_the_papers_six_textures(shared, mode):
    album = shared / "data" / "brodatz"
    with (album / "amt6.csv").open() as table:
        paths = [album / row["file"] for row in csv.DictReader(table)]
    images = np.array([gputex.read_image(path)[:256, :256] for path in paths])
    tiles = images.reshape(6, 4, 64, 4, 64).swapaxes(2, 3).reshape(96, 64, 64)
    texture = np.arange(96) // 16
    right = []
    for seed in range(5):
        scores = gputex.Tucker(4).fit_transform(amt(tiles, mode, range(1, 51), border="reflect", seed=seed))
        nearest = (cdist(scores, scores) + np.diag(np.full(96, np.inf))).argmin(axis=1)
        right.append((texture[nearest] == texture).sum())
    assert np.mean(right) >= 90


def test_sampling_converges_on_every_origin(random):
    image = random.integers(256, size=(40, 40), dtype=np.uint8)
    exact = amt(image, 3, range(1, 11), samples=None)
    errors = [np.std(amt(image, 3, range(1, 11), samples=n) - exact) for n in (800, 80_000)]
    assert 7 < errors[0] / errors[1] < 14  # as 1 / √samples


def test_a_list_of_signals(random):
    signals = [random.random(100), random.random(70)]
    found = AMTFeatures(0, flatten=False).transform(signals)
    assert_array_equal(found, [amt(signal, 0) for signal in signals])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"scales": [20]}, "largest that fits is 19"),
        ({"scales": [39], "border": "reflect"}, "largest that fits is 38"),
        ({"scales": [1000], "mode": 0}, "largest that fits is 999"),
        ({"scales": [0]}, "a scale must be"),
        ({"mode": 4}, "mode must be"),
        ({"samples": 0}, "samples must be"),
        ({"border": "wrap"}, "border must be"),
        ({"geometry": "circle"}, "needs mode=0"),
        ({"value_range": (5, 5)}, "low below high"),
        ({"value_range": "12"}, "value_range must be"),
    ],
)
def test_mistakes_are_named(settings, cause):
    with pytest.raises(ValueError, match=cause):
        amt(np.zeros((40, 50), np.uint8), **{"scales": [1], **settings})


@pytest.mark.parametrize("method", [lambda *a, **k: amt(*a, scales=[2], **k), glcm_features])
def test_a_range_is_never_guessed(method, random):
    twelve_bits = random.integers(3, 4000, size=(20, 20), dtype=np.uint16)
    low, high = int(twelve_bits.min()), int(twelve_bits.max())
    advice = rf'from {low} to {high}\. Pass value_range=\(low, high\), or .*"image"'
    for image in (twelve_bits, twelve_bits.astype(float)):
        with pytest.raises(ValueError, match=advice):
            method(image)
    assert_array_equal(method(twelve_bits, value_range="image"), method(twelve_bits, value_range=(low, high)))
    unit = np.ma.MaskedArray(twelve_bits / 2000, twelve_bits > 2000)
    assert_array_equal(method(unit), method(unit, value_range=(0, 1)))
