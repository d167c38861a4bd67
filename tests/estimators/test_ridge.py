import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from gputex import TextureRegressor
from gputex.estimators import ridge
from gputex.estimators.ridge import exact_ridges


@parametrize_with_checks([TextureRegressor()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def waves(random, n):
    """Return samples with two targets: one with noise that adds, and one with noise that multiplies."""
    X = random.uniform(-2, 2, (n, 2))
    wave = np.sin(X[:, 0]) + X[:, 1] / 2
    noise = random.normal(0, 0.2, (2, n))
    return X, np.c_[3 + wave + noise[0], np.exp(wave + noise[1])]


@pytest.mark.parametrize("exact", [1000, 20])
def test_it_equals_scikit_learns_kernel_ridge(random, monkeypatch, calls_of, exact):
    monkeypatch.setattr(ridge, "MOST_EXACT", exact)
    on_centres = calls_of(ridge, "ridge_on_centres")
    X, Y = waves(random, 80)
    test = random.normal(size=(20, 2))
    Z, tested = map(StandardScaler().fit(X).transform, (X, test))
    logs = np.log(Y[:, 1])
    peer = KernelRidge(0.3, kernel="precomputed").fit(rbf_kernel(Z, gamma=0.7) + 1, logs - logs.mean())
    expected = np.exp(peer.predict(rbf_kernel(tested, Z, gamma=0.7) + 1) + logs.mean())
    assert_allclose(TextureRegressor(0.7, 0.3, log=True).fit(X, Y[:, 1]).predict(test), expected, rtol=1e-6)
    assert bool(on_centres) == (exact < len(X))


def test_residuals_equal_refitting_without_each_group(random):
    X, Y = waves(random, 60)
    groups = random.integers(25, size=60)
    peer = KernelRidge(0.1, kernel="precomputed")
    predicted = cross_val_predict(peer, rbf_kernel(X, gamma=0.5) + 1, Y, groups=groups, cv=LeaveOneGroupOut())
    ours = next(exact_ridges(X, Y, np.ones(len(X)), groups, 0.5, [0.1]))
    assert_allclose(ours.residuals, Y - predicted, atol=1e-9)


@pytest.mark.parametrize(("exact", "centres"), [(1000, 2000), (200, 60)])
def test_logarithms_and_intervals(random, monkeypatch, exact, centres):
    monkeypatch.setattr(ridge, "MOST_EXACT", exact)
    monkeypatch.setattr(ridge, "MOST_CENTRES", centres)
    model = TextureRegressor().fit(*waves(random, 400))
    X, Y = waves(random, 3000)
    low, high = model.predict_interval(X)
    assert model.log_.tolist() == [False, True]
    assert_allclose(((low < Y) & (high > Y)).mean(axis=0), 0.9, atol=0.04)
    assert np.std(model.predict(X)[:, 0] - Y[:, 0]) < 0.22
    assert len(model.fitted().centres) <= centres + 1


def test_near_copies_do_not_narrow_the_intervals(random):
    X, Y = waves(random, 100)
    test, truth = waves(random, 2000)
    copies = X.repeat(3, axis=0) + random.normal(0, 1e-3, (300, 2))
    model = TextureRegressor().fit(copies, Y[:, 0].repeat(3), groups=np.arange(300) // 3)
    low, high = model.predict_interval(test)
    assert ((low < truth[:, 0]) & (truth[:, 0] < high)).mean() > 0.84


def test_a_logarithm_needs_positive_targets(random):
    X, Y = waves(random, 30)
    assert not TextureRegressor().fit(X, Y[:, 1] - 1).log_.any()
    with pytest.raises(ValueError, match="positive targets"):
        TextureRegressor(log=True).fit(X, Y[:, 1] - 1)


def test_intervals_hold_with_very_few_samples(random):
    X, Y = waves(random, 1000)
    models = [TextureRegressor(log=False).fit(X[k : k + 3], Y[k : k + 3, 0]) for k in range(0, 120, 3)]
    ends = [model.predict_interval(X) for model in models]
    assert np.mean([(low < Y[:, 0]) & (Y[:, 0] < high) for low, high in ends]) > 0.8
