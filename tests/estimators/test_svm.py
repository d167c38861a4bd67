import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import fractional_matrix_power
from sklearn.datasets import make_blobs
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from gputex import TextureSVC
from gputex.estimators import svm_solvers, svm_working_sets


def blobs(classes, n=240):
    X, y = make_blobs(2 * n, 5, centers=classes, cluster_std=7, random_state=1)
    return X[:n] * [1, 10, 100, 1, 1], y[:n], X[n:] * [1, 10, 100, 1, 1]


@parametrize_with_checks(
    [TextureSVC(), TextureSVC(whiten=0.2, probability=True)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "as for SVC, it holds only to the solver's tolerance"
    },
)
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


@pytest.mark.parametrize("classes", [6, 30])
def test_scores_agree_with_predictions_when_votes_tie(random, classes):
    X = random.random((200, 2))
    y = random.integers(classes, size=200)
    test = random.random((3000, 2))
    calibrated = TextureSVC(gamma=5, probability=True).fit(X, y)
    assert_array_equal(calibrated.predict_proba(test).argmax(axis=1), calibrated.predict(test))
    assert_array_equal(calibrated.decision_function(test).argmax(axis=1), calibrated.predict(test))
    model = TextureSVC(gamma=5).fit(X, y)
    scores = model.decision_function(test)
    votes = np.sort(np.rint(scores), axis=1)
    assert (votes[:, -1] == votes[:, -2]).sum() > 20
    assert_array_equal(scores.argmax(axis=1), np.rint(scores).argmax(axis=1))
    assert_array_equal(scores.argmax(axis=1), model.predict(test))
    theirs = SVC(C=100, gamma=5).fit((X - model.offset_) / model.scale_, y)
    assert_array_equal(model.predict(test), theirs.predict((test - model.offset_) / model.scale_))


@pytest.mark.parametrize(("bundle", "most"), [(50, 4096), (1, 4096), (50, 150), (50, 60), (1, 1)])
def test_every_way_to_cut_the_kernel_matrix_gives_libsvms_model(monkeypatch, calls_of, random, bundle, most):
    monkeypatch.setattr(svm_solvers, "BUNDLE_ROWS", bundle)
    monkeypatch.setattr(svm_solvers, "MOST_ROWS", most)
    monkeypatch.setattr(svm_working_sets, "_SIZE", 32)
    held = calls_of(svm_solvers, "_fit")
    large = calls_of(svm_working_sets, "_improve")
    X, y = make_blobs([10, 20, 15, 90, 5, 70], 4, cluster_std=5, random_state=0)
    X = (X - X.mean(axis=0)) / 8
    test = random.normal(size=(200, 4))
    weights = random.uniform(0.5, 2, len(y))
    ours = TextureSVC(C=5, gamma="scale", scaling="none").fit(X, y, weights)
    assert len(held) + len(large) > 1 and bool(large) == (most < 160)
    assert all(len(kernel) <= 32 for kernel, *_ in large)
    theirs = SVC(C=5, gamma=ours.gamma_, tol=1e-7, decision_function_shape="ovo").fit(X, y, weights)
    expected = np.zeros((200, 6, 6))
    expected[(slice(None), *np.triu_indices(6, 1))] = theirs.decision_function(test)
    winners, margins = ours.fitted().decide(test)[0]
    expected = (expected - expected.swapaxes(1, 2))[np.arange(200), winners]
    assert_allclose(margins, expected, atol=0.01)  # the solver's tolerance is 1e-3


def test_gamma_scale_is_scikit_learns():
    X, y, test = blobs(3)
    ours = TextureSVC(C=1, gamma="scale", scaling="none").fit(X, y)
    assert_array_equal(ours.predict(test), SVC().fit(X, y).predict(test))


@pytest.mark.parametrize(
    "settings", [{}, {"whiten": 0.3, "gamma": "scale", "class_weight": "balanced"}], ids=str
)
def test_a_weight_counts_a_sample_so_many_times(random, settings):
    X, y, test = blobs(2)
    times = random.integers(4, size=240)
    weighted = TextureSVC(C=1, **settings).fit(X, y, times)
    repeated = TextureSVC(C=1, **settings).fit(X.repeat(times, axis=0), y.repeat(times))
    assert_allclose(weighted.scale_, repeated.scale_)
    assert_allclose(weighted.decision_function(test), repeated.decision_function(test), atol=0.005)


@pytest.mark.parametrize(("samples", "rank"), [(12, 9), (200, 30)])
def test_whitening_follows_its_definition(random, samples, rank):
    X, y = random.normal(size=(samples, 30)) @ random.normal(size=(30, 30)), np.arange(samples) % 3
    Z = StandardScaler().fit_transform(X)
    S = sum(np.cov(Z[y == k].T, bias=True) * (y == k).mean() for k in range(3))
    expected = Z @ fractional_matrix_power(0.1 * S + 0.9 * np.trace(S) / 30 * np.eye(30), -0.5).real
    space = TextureSVC(whiten=0.1).fit(X, y).fitted().space
    assert_allclose(space.place(X), expected * np.sqrt(30 / expected.var(axis=0).sum()), atol=1e-9)
    assert space.whitening.shape == (rank, 30)


def test_confidence_is_calibrated_by_group(random):
    X, y = make_blobs(5200, 5, centers=4, cluster_std=6, random_state=1)
    copies = X[:1200].repeat(2, axis=0) + random.normal(0, 0.01, (2400, 5))
    model = TextureSVC(probability=True).fit(copies, y[:1200].repeat(2), groups=np.arange(2400) // 2)
    probabilities = model.predict_proba(X[1200:])
    right = model.predict(X[1200:]) == y[1200:]
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_allclose(probabilities.max(axis=1).mean(), right.mean(), atol=0.04)
    assert right.mean() < 0.9
    assert not hasattr(TextureSVC(), "predict_proba")


def test_blocks_share_their_pooled_deviation(random):
    X = random.normal(size=(50, 5)) * [1, 2, 3, 0, 1e-17] + 1
    model = TextureSVC(blocks=[7, 7, 2, 3, 4]).fit(X, np.arange(50) % 2)
    assert_allclose(model.scale_, [*[np.sqrt(X[:, :2].var(axis=0).mean())] * 2, X[:, 2].std(), 1, 1])


@pytest.mark.parametrize(
    ("settings", "y", "cause"),
    [
        ({}, "aaaa", "only one class: a"),
        ({"C": 0}, "aabb", "C must be a positive"),
        ({"gamma": "broad"}, "aabb", "gamma must be"),
        ({"whiten": 2}, "aabb", "whiten must be a number from 0 to 1"),
        ({"blocks": [0]}, "aabb", "one entry for each of the 4"),
        ({"scaling": "unit"}, "aabb", "scaling must be"),
        ({"solver": "gpu"}, "aabb", "solver must be"),
    ],
)
def test_mistakes_are_named(settings, y, cause):
    with pytest.raises(ValueError, match=cause):
        TextureSVC(**settings).fit(np.eye(4), list(y))
