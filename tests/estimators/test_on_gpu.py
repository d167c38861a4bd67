"""The estimators with CuPy arrays, and training with cuML or a stand-in for it."""

import sys
import threading
import time
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gputex
from gputex import BackendError, TextureSVC
from gputex.backends import cards
from gputex.core.arrays import to_host
from gputex.estimators import svm_solvers
from gputex.estimators.steps import watched
from gputex.estimators.svm_solvers import Problem
from gputex.evaluation.validation import FoldSetup, predict_folds
from tests.conftest import REAL_CUPY
from tests.estimators.test_svm import blobs
from tests.shim import cuml as cuml_stand_in
from tests.textures import class_folders


@pytest.mark.parametrize("text", [False, True])
def test_prediction_through_cupy(cupy, text):
    X, y, test = blobs(4)
    model = TextureSVC().fit(cupy.asarray(X), y.astype(str) if text else cupy.asarray(y))
    scores = model.decision_function(cupy.asarray(test))
    assert_allclose(scores.get(), model.decision_function(test), atol=1e-9)
    predicted = model.predict(cupy.asarray(test))
    assert_array_equal(predicted if text else predicted.get(), model.predict(test))


@pytest.fixture
def cuml(cupy, monkeypatch):
    monkeypatch.setitem(sys.modules, "cuml", SimpleNamespace(__spec__=ModuleSpec("cuml", None)))
    monkeypatch.setitem(sys.modules, "cuml.svm", cuml_stand_in)
    monkeypatch.setattr(svm_solvers, "_trusted", set())


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("which", ["stand_in", "installed"])
def test_cuml_gives_the_same_model(request, cupy, which, classes):
    if which == "stand_in":
        request.getfixturevalue("cuml")
    elif not REAL_CUPY or find_spec("cuml") is None:
        pytest.skip("needs a GPU with cuML")
    X, y, test = blobs(classes)
    ours, theirs = (TextureSVC(C=1, solver=s, class_weight={1: 3}).fit(X, y) for s in ("sklearn", "cuml"))
    assert (ours.solver_, theirs.solver_) == ("sklearn", "cuml")
    assert_allclose(theirs.intercept_, ours.intercept_, atol=0.01)  # both stop at a tolerance of 1e-3
    assert_array_equal(theirs.predict(test), ours.predict(test))


def make_cuml_pay(monkeypatch):
    monkeypatch.setattr(svm_solvers, "_PAIR_ROWS_FOR_CUML", 1)
    monkeypatch.setattr(svm_solvers, "SECONDS_FOR_CUML", 0)


@pytest.mark.parametrize(
    ("classes", "each", "solver"),
    [
        (2, 4000, "sklearn"),
        (10, 8000, "sklearn"),
        (1000, 500, "sklearn"),
        (2, 100_000, "cuml"),
        (10, 20_000, "cuml"),
    ],
)
def test_auto_takes_cuml_only_where_it_repays_its_import(cuml, monkeypatch, classes, each, solver):
    for name in ("_with_cuml", "with_libsvm"):
        monkeypatch.setattr(svm_solvers, name, lambda _: None)
    y = np.repeat(np.arange(classes), each)
    problem = Problem(np.broadcast_to(0.0, (len(y), 265)), y, np.ones(len(y)), 1.0, 1.0)
    assert svm_solvers.solve("auto", problem)[1] == solver


def test_a_cpu_backend_never_calls_cuml(cuml, monkeypatch, calls_of, tmp_path, random):
    make_cuml_pay(monkeypatch)
    photos = class_folders(tmp_path / "photos", random, 3, (32, 32), ".tiff")
    fits = calls_of(svm_solvers, "_with_cuml")
    on_cpu = gputex.Resources("cpu")
    gputex.train(photos, tmp_path / "m.gputex", degraded_copies=False, resources=on_cpu)
    gputex.evaluate(photos, degraded_copies=False, resources=on_cpu)
    with pytest.raises(ValueError, match="cannot go with backend='cpu'"):
        gputex.evaluate(photos, model={"solver": "cuml"}, resources=on_cpu)
    with monkeypatch.context() as patch:
        patch.setenv("GPUTEX_BACKEND", "cpu")
        TextureSVC().fit(*blobs(2)[:2])
    assert not fits
    gputex.train(photos, tmp_path / "m.gputex", degraded_copies=False)
    assert fits


def test_a_cuml_that_contradicts_its_arrays_is_not_used(cuml, monkeypatch):
    X, y, _ = blobs(2)
    monkeypatch.setattr(
        cuml_stand_in.SVC, "decision_function", lambda self, X: -self._fitted.decision_function(X)
    )
    with pytest.raises(BackendError, match="do not reproduce"):
        TextureSVC(solver="cuml").fit(X, y)
    make_cuml_pay(monkeypatch)
    with pytest.warns(UserWarning, match="Falling back"):
        assert TextureSVC().fit(X, y).solver_ == "sklearn"


def test_a_missing_cuml_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuml", None)
    with pytest.raises(BackendError, match="cuML is not installed"):
        TextureSVC(solver="cuml").fit(*blobs(2)[:2])


@pytest.mark.parametrize("name", ["TextureSVC", "TextureRegressor", "NPLS"])
@pytest.mark.parametrize("card", [0, 1])
def test_estimators_learn_from_and_answer_for_device_arrays(request, cupy, name, card):
    if name == "NPLS":
        pytest.importorskip("tensorly")
    X, y, _ = blobs(3, 60)
    arrays = X, y, np.arange(60) // 2, np.linspace(1, 2, 60)
    with request.getfixturevalue("two_cards").cuda.Device(1) if card else cupy.cuda.Device():
        there = [cupy.asarray(array) for array in arrays]
    ours, host = (getattr(gputex, name)().fit(own[0], own[1], groups=own[2]) for own in (there, arrays))
    predicted = ours.predict(there[0])
    assert predicted.device.id == card
    assert_allclose(to_host(predicted), host.predict(X), atol=1e-9)
    assert ours.score(there[0], there[1], there[3]) == pytest.approx(host.score(X, y, arrays[3]))
    with pytest.raises(ValueError, match="must have the shape"):
        ours.predict(there[0].T)


def test_a_models_arrays_go_up_once(counting, cupy):
    X, y, test = blobs(14)
    model = TextureSVC(whiten=0.2, probability=True).fit(X, y)
    test = cupy.asarray(test)
    assert_allclose(model.predict_proba(test).get(), model.predict_proba(test.get()), atol=1e-9)
    with counting() as counts:
        model.fitted().predict(test)
    assert counts.upload_bytes <= 8 * 14  # where the parts of a stack are
    assert counts.synchronisations == 0


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("cudaErrorMemoryAllocation")])
def test_auto_falls_back_when_cuml_cannot_fit(cuml, monkeypatch, error):
    def fail(*_, **__):
        raise error

    X, y, test = blobs(2)
    monkeypatch.setattr(cuml_stand_in.SVC, "fit", fail)
    make_cuml_pay(monkeypatch)
    with pytest.raises(BackendError, match=type(error).__name__):
        TextureSVC(solver="cuml").fit(X, y)
    with pytest.warns(UserWarning, match="Falling back"):
        model = TextureSVC().fit(X, y)
    assert_array_equal(model.predict(test), TextureSVC(solver="sklearn").fit(X, y).predict(test))


def test_importing_cuml_leaves_cupy_its_memory_pool(cuml, real_cupy, monkeypatch):
    class Swapping:
        @property
        def SVC(self):
            real_cupy.cuda.set_allocator(None)
            return cuml_stand_in.SVC

    monkeypatch.setitem(sys.modules, "cuml.svm", Swapping())
    TextureSVC(solver="cuml").fit(*blobs(2)[:2])
    pool = real_cupy.get_default_memory_pool()
    before = pool.used_bytes()
    held = real_cupy.empty(1 << 20, np.uint8)
    assert pool.used_bytes() >= before + held.nbytes


def test_folds_take_turns_with_a_cache_that_fits_their_pairs(cuml, monkeypatch):
    fitting = threading.Lock()
    reserved = []
    real = cuml_stand_in.SVC.fit

    def fit(self, *args, **options):
        assert fitting.acquire(blocking=False)
        time.sleep(0.02)
        reserved.append(self.cache_size)
        fitting.release()
        return real(self, *args, **options)

    monkeypatch.setattr(cuml_stand_in.SVC, "fit", fit)
    X, y, _ = blobs(2)
    setup = FoldSetup(TextureSVC(solver="cuml"), X[None])
    watched(lambda: predict_folds(lambda _: setup, y, np.arange(len(y)) % 4), 4, None)
    assert len(reserved) == 4
    assert max(reserved) < 2


def test_cuml_trains_on_the_card_that_a_job_reserves(cuml, two_cards, monkeypatch):
    used = set()
    real = cuml_stand_in.SVC.fit
    monkeypatch.setattr(
        cuml_stand_in.SVC,
        "fit",
        lambda *args, **options: used.add(two_cards.cuda.Device().id) or real(*args, **options),
    )
    with cards.reserving(1):
        watched(lambda: TextureSVC(solver="cuml").fit(*blobs(3)[:2]), 2, None)
    assert used == {1}
