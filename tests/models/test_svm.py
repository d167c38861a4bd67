import sys
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from gputex import BackendError, TextureSVC
from gputex.models.svm import solvers
from tests.shim import cuml as cuml_stand_in


def blobs(classes, n=240):
    X, y = make_blobs(2 * n, 5, centers=classes, cluster_std=7, random_state=1)
    return X[:n] * [1, 10, 100, 1, 1], y[:n], X[n:] * [1, 10, 100, 1, 1]


@parametrize_with_checks([TextureSVC()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("classes", [2, 3, 7])
@pytest.mark.parametrize(("scaling", "scaler"), [("standard", StandardScaler), ("minmax", MinMaxScaler)])
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 0.05}])
def test_predictions_equal_libsvms(classes, scaling, scaler, class_weight):
    X, y, test = blobs(classes)
    ours = TextureSVC(C=3, scaling=scaling, class_weight=class_weight).fit(X, y)
    theirs = make_pipeline(scaler(), SVC(C=3, gamma="auto", class_weight=class_weight)).fit(X, y)
    assert_array_equal(ours.predict(test), theirs.predict(test))


def test_scores_agree_with_predictions_when_votes_tie(random):
    X, y, test = random.random((200, 2)), random.integers(6, size=200), random.random((3000, 2))
    model = TextureSVC(gamma=5).fit(X, y)
    scores = model.decision_function(test)
    votes = np.sort(np.rint(scores), axis=1)
    assert (votes[:, -1] == votes[:, -2]).sum() > 20
    assert_array_equal(scores.argmax(axis=1), np.rint(scores).argmax(axis=1))
    assert_array_equal(scores.argmax(axis=1), model.predict(test))
    theirs = SVC(C=100, gamma=5).fit((X - model.offset_) / model.scale_, y)
    assert_array_equal(model.predict(test), theirs.predict((test - model.offset_) / model.scale_))


def test_blocks_share_their_pooled_deviation(random):
    X = random.normal(size=(50, 5)) * [1, 2, 3, 0, 1e-17] + 1
    model = TextureSVC(blocks=[7, 7, 2, 3, 4]).fit(X, np.arange(50) % 2)
    assert_allclose(model.scale_, [*[np.sqrt(X[:, :2].var(axis=0).mean())] * 2, X[:, 2].std(), 1, 1])


@pytest.mark.parametrize(
    ("settings", "y", "cause"),
    [
        ({}, "aaaa", "only one class: a"),
        ({"C": 0}, "aabb", "C must be a positive"),
        ({"gamma": "scale"}, "aabb", "gamma must be"),
        ({"blocks": [0]}, "aabb", "one entry for each of the 4"),
        ({"scaling": "unit"}, "aabb", "scaling must be"),
        ({"solver": "gpu"}, "aabb", "solver must be"),
    ],
)
def test_mistakes_are_named(settings, y, cause):
    with pytest.raises(ValueError, match=cause):
        TextureSVC(**settings).fit(np.eye(4), list(y))


@pytest.mark.parametrize("text", [False, True])
def test_prediction_through_cupy(cupy, text):
    X, y, test = blobs(4)
    model = TextureSVC().fit(cupy.asarray(X), y.astype(str) if text else cupy.asarray(y))
    assert_allclose(
        model.decision_function(cupy.asarray(test)).get(), model.decision_function(test), atol=1e-9
    )
    predicted = model.predict(cupy.asarray(test))
    assert_array_equal(predicted if text else predicted.get(), model.predict(test))


@pytest.fixture
def cuml(cupy, monkeypatch):
    monkeypatch.setitem(sys.modules, "cuml", SimpleNamespace(__spec__=ModuleSpec("cuml", None)))
    monkeypatch.setitem(sys.modules, "cuml.svm", cuml_stand_in)
    monkeypatch.setattr(solvers, "_trusted", set())


@pytest.mark.parametrize("classes", [2, 5])
def test_cuml_gives_the_same_model(cuml, classes):
    X, y, test = blobs(classes)
    ours, theirs = (TextureSVC(C=1, solver=s, class_weight={1: 3}).fit(X, y) for s in ("sklearn", "cuml"))
    assert (ours.solver_, theirs.solver_) == ("sklearn", "cuml")
    assert_allclose(theirs.intercept_, ours.intercept_, atol=0.01)  # both stop at a tolerance of 1e-3
    assert_array_equal(theirs.predict(test), ours.predict(test))


def test_auto_takes_cuml_for_large_pairs(cuml, monkeypatch):
    X, y, _ = blobs(3)
    assert TextureSVC().fit(X, y).solver_ == "sklearn"
    monkeypatch.setattr(solvers, "CUML_PAIR_ROWS", 160)
    assert TextureSVC().fit(X, y).solver_ == "cuml"


def test_a_cuml_that_contradicts_its_arrays_is_not_used(cuml, monkeypatch):
    X, y, _ = blobs(2)
    monkeypatch.setattr(
        cuml_stand_in.SVC, "decision_function", lambda self, X: -self._fitted.decision_function(X)
    )
    with pytest.raises(BackendError, match="do not reproduce"):
        TextureSVC(solver="cuml").fit(X, y)
    monkeypatch.setattr(solvers, "CUML_PAIR_ROWS", 1)
    with pytest.warns(UserWarning, match="Falling back"):
        assert TextureSVC().fit(X, y).solver_ == "sklearn"


def test_a_missing_cuml_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuml", None)
    with pytest.raises(BackendError, match="cuML is not installed"):
        TextureSVC(solver="cuml").fit(*blobs(2)[:2])
