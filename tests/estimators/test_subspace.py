"""Large problems in a few hundred dimensions."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import gputex as api
from gputex.estimators.space import fit_space
from gputex.estimators.steps import watched
from tests.textures import BLURS, class_folders, texture

SETTINGS = {"scaling": "standard", "blocks": None, "feature_weights": None, "whiten": 0.5}


def noisy_classes(random, count, features=600):
    """Return samples of classes that differ little, and vary much along 20 directions."""
    shared = np.random.default_rng(0)
    means = shared.normal(0, 0.12, (4, features))
    ways = shared.normal(0, 0.5, (20, features))
    y = np.arange(count) % 4
    return means[y] + random.normal(size=(count, 20)) @ ways + random.normal(size=(count, features)), y


def test_distances_are_those_of_the_whole_whitened_space(random, monkeypatch):
    X, y = noisy_classes(random, 2400)
    space, Z = fit_space(X, y, SETTINGS)
    places, outside = space.locate(X[:200])
    assert Z.shape == (2400, 259) and Z.dtype == np.float32
    assert_allclose(places, Z[:200], atol=1e-3)
    monkeypatch.setattr("gputex.estimators.space.MANY_SAMPLES", 10**6)
    whole = fit_space(X, y, SETTINGS)[1][:200]
    found = cdist(places[:100], places[100:], "sqeuclidean") + outside[:100, None] + outside[100:]
    assert_allclose(found, cdist(whole[:100], whole[100:], "sqeuclidean"), rtol=0.2)


def test_a_subspace_loses_no_accuracy_and_threads_change_no_bit(random, monkeypatch):
    X, y = noisy_classes(random, 2400)
    test = noisy_classes(random, 3000)
    one, two = (watched(lambda: api.TextureSVC(whiten=0.5, gamma="wide").fit(X, y), n, None) for n in (1, 2))
    assert_array_equal(one.dual_coef_, two.dual_coef_)
    monkeypatch.setattr("gputex.estimators.space.MANY_SAMPLES", 10**6)
    whole = api.TextureSVC(whiten=0.5, gamma="wide").fit(X, y)
    assert one.support_vectors_.shape[1] == 259 and whole.support_vectors_.shape[1] == 600
    assert one.score(*test) > whole.score(*test) - 0.02 > 0.7


def test_without_whitening_all_dimensions_stay(random):
    assert api.TextureSVC().fit(*noisy_classes(random, 2100)).support_vectors_.shape[1] == 600


@pytest.fixture
def many(monkeypatch):
    for module in (
        "estimators.space",
        "estimators.svm",
        "models.training.dataset",
        "models.training.safeguards",
    ):
        monkeypatch.setattr(f"gputex.{module}.MANY_SAMPLES", 50)
    monkeypatch.setattr("gputex.estimators.space.DIRECTIONS", 20)


def test_a_reduced_model_and_its_guard_survive_their_file(tmp_path, random, many):
    photos = class_folders(tmp_path / "photos", random, count=5, shape=(128, 128))
    trained = api.train(photos, tmp_path / "m.gputex", api.Recipe(tile=32)).model
    model = api.load_model(tmp_path / "m.gputex")
    assert (
        model.stored().guard.space is model.stored().fitted.space
        and model.stored().fitted.support_vectors.dtype == np.float32
    )
    model.stored().write(again := io.BytesIO())
    assert again.getvalue() == (tmp_path / "m.gputex").read_bytes()
    new = [texture(random, blur, (32, 32)) for blur in BLURS.values()]
    new += [np.tile(np.arange(32, dtype=np.uint8) // 4 % 2, (32, 1)), np.zeros((32, 32), np.uint8)]
    assert model.predict(new).tolist() == trained.predict(new).tolist() == [*BLURS, "", ""]


@pytest.mark.gpu
def test_training_on_the_card_predicts_as_on_the_host(real_cupy, random, many):
    X, y = noisy_classes(random, 120, 530)
    test = noisy_classes(random, 40, 530)[0]
    on_host, on_card = (
        api.TextureSVC(whiten=0.5, solver="sklearn").fit(xp.asarray(X, "f4"), y) for xp in (np, real_cupy)
    )
    assert on_card.support_vectors_.shape[1] == 23
    assert_allclose(on_card.decision_function(test), on_host.decision_function(test), atol=0.01)


@pytest.mark.gpu
def test_a_jobs_features_go_up_once(real_cupy, tmp_path, random, many, calls_of):
    photos = class_folders(tmp_path / "photos", random, 10, suffix=".tiff")
    table = tmp_path / "t.parquet"
    api.extract(photos, table, api.Recipe("ordinal", 32), resources=api.Resources("cpu"))
    uploads = calls_of(real_cupy, "asarray")
    on_card = api.train(table, tmp_path / "card.gputex", resources=api.Resources("cuda")).model
    from_host = [array for array, *_ in uploads if isinstance(array, np.ndarray)]
    large = [array.shape for array in from_host if array.shape[-1:] == (936,) and array.size > 936 * 30]
    assert large == [(1, 120, 936)]
    on_host = api.train(table, tmp_path / "host.gputex", resources=api.Resources("cpu")).model
    images = [texture(random, 0.5 + k / 5, (32, 32)) for k in range(9)]
    X = np.random.default_rng(0).permutation(api.ordinal_features(images, backend="cpu"))
    assert_allclose(
        *(model.stored().fitted.predict(X)["probabilities"] for model in (on_card, on_host)), atol=0.02
    )


@pytest.mark.parametrize("exact", [1000, 20])
def test_a_regressions_weight_of_two_counts_a_sample_twice(random, monkeypatch, exact):
    monkeypatch.setattr("gputex.estimators.ridge.MOST_EXACT", exact)
    X = random.normal(size=(60, 3))
    weights = random.integers(0, 3, 60)
    test = random.normal(size=(9, 3))
    y = np.sin(X).sum(axis=1) + random.normal(0, 0.3, 60)
    twice = np.repeat(np.arange(60), weights)
    weighted = api.TextureRegressor(0.3, 0.5).fit(X, y, sample_weight=weights)
    repeated = api.TextureRegressor(0.3, 0.5).fit(X[twice], y[twice])
    assert_allclose(weighted.predict(test), repeated.predict(test), atol=1e-5)


def test_coarser_octaves_of_histograms_weigh_less():
    weights = api.make_classifier(api.OrdinalFeatures(octaves=3))["svm"].feature_weights.reshape(3, 936)
    assert_allclose(weights[1:] / weights[:-1], 0.3)
    assert np.mean(weights**2) == pytest.approx(1)


def test_coarser_octaves_leave_the_whitening_of_the_finest_as_it_is():
    """A direction is shrunk by the odds of the share, times its variance over the mean variance, which is 1."""
    one, three = (api.make_classifier(api.OrdinalFeatures(octaves=n))["svm"] for n in (1, 3))
    finest_variance = three.feature_weights[0] ** 2
    odds = [svm.whiten / (1 - svm.whiten) for svm in (one, three)]
    assert odds[1] * finest_variance == pytest.approx(odds[0], rel=0.01)
