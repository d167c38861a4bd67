"""Models under another camera."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import gputex as api
from gputex.models import conditions
from gputex.models.training import choosing, trainers, views
from tests.textures import class_folders, gputex, rows, save, texture


def grains(random, size):
    """Return an image of sharp grains of about this size."""
    field = ndimage.gaussian_filter(random.normal(size=(96, 96)), size)
    pixels = 100 + 40 * (field > 0) + 12 * field / field.std() + random.normal(0, 1, field.shape)
    return pixels.astype(np.uint8)


def blurred(image):
    return ndimage.gaussian_filter(image, 1)


@pytest.fixture
def alloys(tmp_path, random):
    for size in (2, 5):
        for k in range(12):
            save(tmp_path / f"alloys/{size}/{k}.tiff", grains(random, size))
    return tmp_path / "alloys"


def test_a_classifier_names_the_condition_and_stays_right(alloys, tmp_path, random):
    gputex("train", alloys, "-o", tmp_path / "model")
    for size in (2, 5):
        save(tmp_path / f"new/{size}-as trained.png", image := grains(random, size))
        save(tmp_path / f"new/{size}-blurred.png", blurred(image))
        save(tmp_path / f"new/{size}-noisy.png", (image + random.normal(0, 8, image.shape)).astype(np.uint8))
    gputex("predict", tmp_path / "model", tmp_path / "new", "-o", tmp_path / "p.csv")
    for row in rows(tmp_path / "p.csv"):
        assert row["file"] == f"{row['prediction']}-{row['condition']}.png"

    gputex("train", alloys, "--no-degraded-copies", "-o", tmp_path / "model")
    gputex("predict", tmp_path / "model", tmp_path / "new", "-o", tmp_path / "p.csv")
    assert "condition" not in rows(tmp_path / "p.csv")[0]


@pytest.mark.parametrize("regressor", ["kernel", "npls"])
def test_a_regression_stays_right(tmp_path, random, regressor):
    sizes = np.linspace(1.5, 5, 24)
    lines = [
        f"{save(tmp_path / f'{k}.png', grains(random, size)).name},{size}" for k, size in enumerate(sizes)
    ]
    (tmp_path / "l.csv").write_text("\n".join(["file,size", *lines]))
    images = api.Images(tmp_path, labels=tmp_path / "l.csv", targets=["size"])
    recipe = api.Recipe(api.AMTFeatures(2, (1, 2, 4, 8)))
    truth = np.tile([2, 3], 12)
    new = [blurred(grains(random, size)) for size in truth]
    errors = []
    for degraded in (False, True):
        model = api.train(
            images, tmp_path / "model", recipe, regressor=regressor, degraded_copies=degraded
        ).model
        found = model.predict_columns(new, guard=False)
        errors.append(np.abs(found["prediction"] / truth - 1))
    assert errors[1].mean() < 0.75 * errors[0].mean()
    assert np.mean(found["condition"] == "as trained") < 0.2


def test_classes_that_differ_by_focus_alone_are_still_told_apart(tmp_path, random):
    for k in range(24):
        save(tmp_path / f"sharp/{k}.png", texture(random, 1))
        save(tmp_path / f"soft/{k}.png", blurred(texture(random, 1)))
    assert api.evaluate(tmp_path).accuracy == 1


def test_copies_never_cross_a_fold(tmp_path, random, calls_of):
    fits = calls_of(conditions, "fit_guard")
    result = api.evaluate(class_folders(tmp_path, random, count=5))
    groups = result.training.group_numbers()
    unseen = sorted(tuple(np.setdiff1d(groups, known.groups)) for known, *_ in fits)
    assert unseen == sorted(tuple(groups[result.folds == fold]) for fold in range(5))


def labelled_grains(random, count, change):
    """Return images of one texture, of which every second is changed, and whether each is."""
    classes = np.arange(2 * count) % 2
    return [change(grains(random, 2)) if changed else grains(random, 2) for changed in classes], classes


def has_contrast(model):
    return "contrast_strength" in model.stored().features.names


def test_contrast_is_taken_where_ranks_tell_nothing_and_only_by_default(random, caplog):
    def skewed(image):
        return np.uint8(255 * ((image - image.min()) / np.ptp(image)) ** 4)

    training, tested = (labelled_grains(random, count, skewed) for count in (6, 20))
    with caplog.at_level("INFO", "gputex"):
        model = api.ImageClassifier().fit(*training)
    assert has_contrast(model) and "contrast features" in caplog.text
    assert model.score(*tested) > 0.9
    assert not has_contrast(api.ImageClassifier("ordinal").fit(*training))


def test_contrast_is_left_where_ranks_do(alloys):
    assert not has_contrast(api.ImageClassifier().fit(alloys))


def test_land_cover_in_colour_is_told_apart(shared):
    """With the usual whitening of channels it would be a point less."""
    assert api.evaluate(shared / "data" / "eurosat", api.Recipe(colour=True)).accuracy > 0.94


def test_views_are_left_where_they_turn_one_class_into_another(random):
    def enlarged(image):
        return ndimage.zoom(image, 1.25)[:96, :96]

    training, tested = (labelled_grains(random, count, enlarged) for count in (5, 20))
    model, plain = (api.ImageClassifier(degraded_copies=copies).fit(*training) for copies in (True, False))
    assert model.score(*tested) >= plain.score(*tested) > 0.9


def test_views_and_their_choice_never_cross_a_fold(tmp_path, random, calls_of):
    """The labels mean nothing, so any sample that shaped its own model would be recognised."""
    for k in range(40):
        save(tmp_path / f"{k % 2}/{k}.png", texture(random, random.uniform(0.7, 2)))
    choices = calls_of(trainers, "choose")
    fits = calls_of(choosing, "_mistakes_in_fold")
    result = api.evaluate(tmp_path)
    assert result.accuracy < 0.75
    assert_array_equal([learnt for _, learnt, *_ in choices], result.folds != np.arange(5)[:, None])
    for choice, _, known, tested in fits:
        assert len(np.unique(np.r_[result.folds[known], result.folds[tested]])) == 4
        assert not known[tested].any()
        if taken := choice.views_of(known):
            own = choice.data.views.take(known[choice.data.views.samples]).with_changes(choice.changes)
            assert_array_equal(taken.X, own.X)
            assert_array_equal(np.flatnonzero(known)[taken.samples], own.samples)


def test_the_pixels_of_the_views_are_bounded(tmp_path, random, monkeypatch, calls_of):
    monkeypatch.setattr(views, "_MOST_PIXELS", 1_000_000)
    monkeypatch.setattr(views, "_LEAST_SIDE", 40)
    changed = calls_of(views, "_changed")
    api.ImageClassifier().fit(class_folders(tmp_path, random, count=3, shape=(300, 400)))
    assert 500_000 < sum(np.prod(sample.size) * len(changes) for sample, changes in changed) <= 1_000_000


def test_a_gpu_revises_the_answers_as_the_cpu_does(alloys, tmp_path, random, real_cupy):
    model = api.train(alloys, tmp_path / "model", resources=api.Resources("cpu")).model
    X = api.ordinal_features([grains(random, 2), blurred(grains(random, 5))], backend="cpu")
    on_card = model.stored().examine(real_cupy.asarray(X))
    assert_allclose(on_card, model.stored().examine(X), atol=1e-4)
    assert_array_equal(on_card[:, -1], [0, 1])
