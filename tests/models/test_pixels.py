"""The method that decides pixel by pixel, on arrays."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from sklearn.metrics import jaccard_score

import gputex as api
from gputex.backends.registry import Placement, with_backend
from gputex.core.arrays import to_host
from gputex.core.batch import ImageBatch
from gputex.models.canvas import Canvas
from gputex.models.pixels.array import Planes
from gputex.models.pixels.features import describe, feature_count, filtered, in_box
from gputex.models.pixels.model import PixelLabeller
from gputex.models.pixels.survey import Survey
from gputex.models.pixels.training import PixelTrainer
from tests.textures import micrograph, strokes_on, texture


def on(backend, work):
    return to_host(with_backend(Placement(backend), work))


@pytest.mark.parametrize("shape", [(1, 1), (3, 2), (37, 70)])
def test_the_filters_are_scipys(backend, random, shape):
    planes, (down, across) = random.random((2, *shape), np.float32), random.random((2, 7), np.float32)
    found = on(backend, lambda chosen: filtered(chosen, chosen.xp.asarray(planes), down, across, 1))
    expected = ndimage.correlate1d(
        ndimage.correlate1d(planes, down, 1, mode="nearest"), across, 2, mode="nearest"
    )
    assert_allclose(found, expected, rtol=1e-5)


def test_enlarging_is_scipys(backend, random):
    planes, box = random.random((2, 5, 6), np.float32), np.s_[3:20, 1:22]

    def work(chosen):
        return in_box(chosen, [Planes(2, chosen.xp.asarray(planes))], box).reshape(2, 17, 21)

    expected = ndimage.zoom(planes, (1, 4, 4), order=1, mode="nearest", grid_mode=True)
    assert_allclose(on(backend, work), expected[(..., *box)], atol=1e-6)


def test_no_turn_changes_the_features(random):
    image, box = random.normal(size=(1, 128, 128)).astype(np.float32), np.s_[0:128, 0:128]

    def features(planes):
        def work(backend):
            return in_box(backend, describe(backend, Planes(0, planes), box), box)

        return on("cpu", work).reshape(feature_count(1), 128, 128)

    assert_allclose(features(np.rot90(image, axes=(1, 2))), np.rot90(features(image), axes=(1, 2)), atol=2e-3)


def test_small_particles_are_found_whatever_the_gain(random):
    image, truth = micrograph(random)
    labels = api.segment(image, scribbles=(strokes := strokes_on(truth)))
    by_true_shades = 1 + np.digitize(ndimage.gaussian_filter(image.astype(float), 0.8), [95, 155])
    ours, theirs = (
        jaccard_score(truth.ravel(), found.ravel(), average="macro") for found in (labels, by_true_shades)
    )
    assert ours > theirs
    for changed in (image.astype(np.uint16) * 16 + 900, image * 1e-3 - 5):
        assert_array_equal(api.segment(changed, scribbles=strokes), labels)
    assert_array_equal(api.segment(image, scribbles=strokes, n_jobs=1), labels)


def test_blocks_leave_no_seam(random, monkeypatch, calls_of):
    image, truth = micrograph(random, (300, 900))
    whole = api.segment(image, scribbles=strokes_on(truth))
    monkeypatch.setattr(PixelLabeller, "side", 128)
    blocks = calls_of(PixelLabeller, "__call__")
    assert_array_equal(api.segment(image, scribbles=strokes_on(truth)), whole)
    assert len(blocks) == 24


def test_a_model_gives_the_same_labels_on_every_backend(random, backend):
    image, truth = micrograph(random, (64, 80))
    canvas, paint = Canvas(image.shape, ImageBatch.of_planes(image).cropped), strokes_on(truth)
    surveyed = Survey(lambda: nullcontext((canvas, paint.__getitem__)), False, False)
    model = PixelTrainer([surveyed], Placement("cpu")).model()
    labeller = PixelLabeller(model, image.shape, model.tables_for(canvas))
    found, expected = (
        labeller(np.s_[0:64, 0:80], ImageBatch.of_planes(image), Placement(name))
        for name in (backend, "numpy")
    )
    assert (found.classes != expected.classes).sum() <= 1
    assert (api.segment(image, scribbles=paint, backend=backend) == truth).mean() > 0.9


def test_the_second_network_mends_what_the_first_makes_of_noise(random):
    truth = 1 + (texture(random, 5, (192, 192)) > 128).astype(np.uint8)
    image = ImageBatch.of_planes(truth + random.normal(0, 2, truth.shape))
    canvas = Canvas((192, 192), image.cropped)
    surveyed = Survey(lambda: nullcontext((canvas, truth.__getitem__)), True, True)
    model = PixelTrainer([surveyed], Placement("cpu")).model()
    first, second = model.networks

    def errors(*networks):
        labeller = PixelLabeller(replace(model, networks=networks), (192, 192), model.tables)
        return labeller(np.s_[0:192, 0:192], image, Placement("cpu")).classes + 1 != truth

    assert errors(first, second).mean() < 0.9 * errors(first).mean()
