import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.io import loadmat
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.model_selection import KFold, cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks
from tensorly.regression import CP_PLSR

from gputex import NPLS, Tucker


@parametrize_with_checks([Tucker(2), NPLS(), NPLS(2, scale=True)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.fixture
def three_way(random):
    """Return three trilinear components with a little noise, and a target made of their scores."""
    scores = random.normal(size=(60, 3))
    X = np.einsum("nk,ak,bk->nab", scores, random.normal(size=(5, 3)), random.normal(size=(8, 3)))
    return X + 0.01 * random.normal(size=X.shape) + 4, scores @ [1, -2, 0.5] + 10


def test_tucker_recovers_low_rank_data(three_way):
    X, _ = three_way
    model = Tucker(3).fit(X[:40])
    assert_allclose(model.scores_.T @ model.scores_, np.eye(3), atol=1e-12)
    assert_allclose(model.transform(X[:40]), model.scores_, atol=1e-12)
    assert_allclose(model.inverse_transform(model.transform(X[40:])), X[40:], atol=0.05)
    residuals = model.inverse_transform(model.scores_) - X[:40]
    lost = (residuals**2).sum() / ((X[:40] - model.mean_) ** 2).sum()
    assert_allclose(model.explained_variance_, 1 - lost)
    assert [loading.shape for loading in model.loadings_] == [(5, 3), (8, 3)]
    assert all((loading.max(axis=0) > -loading.min(axis=0)).all() for loading in model.loadings_)


def test_tucker_on_two_axes_is_pca(random):
    X = random.integers(256, size=(30, 6), dtype=np.uint8)
    ours = Tucker(3).fit(X)
    pca = PCA(3).fit(X.astype(float))
    assert_allclose(ours.explained_variance_ratio_, pca.explained_variance_ratio_)
    expected = np.abs(pca.transform(X.astype(float)))
    assert_allclose(np.abs(ours.scores_ * pca.singular_values_), expected, atol=1e-8)


@pytest.mark.parametrize(
    ("rank", "cause"),
    [
        (60, "rank 60 of axis 0"),
        ((2, 6, 3), "rank 6 of axis 1"),
        ((5, 2, 2), "at most 4"),
        ((2, 2), "each of the 3"),
        (0, "rank must"),
    ],
)
def test_tucker_refuses_impossible_ranks(three_way, rank, cause):
    with pytest.raises(ValueError, match=cause):
        Tucker(rank).fit(three_way[0])


def test_tucker_refuses_what_the_data_cannot_fill(three_way):
    with pytest.raises(ValueError, match="only 1 independent"):
        Tucker(2).fit(np.tile(three_way[0][:2], (5, 1, 1)))
    with pytest.raises(ValueError, match="all samples are the same"):
        Tucker(1).fit(np.ones((5, 3, 3)))


@pytest.mark.parametrize("targets", [(), (1,), (3,), (12,)])
@pytest.mark.parametrize("scale", [False, True])
def test_npls_on_two_axes_is_pls(random, targets, scale):
    X, y = random.integers(50, size=(40, 9)), random.normal(size=(40, *targets))
    theirs = PLSRegression(4, scale=scale, tol=1e-28, max_iter=100_000).fit(X[:30], y[:30])
    predicted = NPLS(4, scale=scale).fit(X[:30], y[:30]).predict(X[30:])
    assert predicted.shape == y[30:].shape
    assert_allclose(predicted.reshape(10, -1), theirs.predict(X[30:]).reshape(10, -1), rtol=0, atol=1e-8)


def test_npls_on_three_axes_is_tensorlys(three_way):
    X, y = three_way
    ours = NPLS(4).fit(X, y)
    theirs = CP_PLSR(4, tol=1e-12, n_iter_max=5000).fit(X, y)
    assert_allclose(ours.predict(X), theirs.predict(X).ravel(), atol=1e-8)
    assert_allclose(np.abs(ours.scores_), np.abs(theirs.X_factors[0]), atol=1e-7)
    assert_allclose(ours.transform(X), ours.scores_, atol=1e-10)
    assert_allclose(ours.explained_target_variance_ratio_.sum(), ours.score(X, y))
    assert 0.99 < ours.explained_variance_ratio_.sum() <= 1


def test_npls_on_four_axes_finds_the_best_rank_one_weights(random):
    X, y = random.normal(size=(30, 2, 4, 9)), random.normal(size=30)
    a, b, c = (loading[:, 0] for loading in NPLS(1).fit(X, y).loadings_)
    best = np.linalg.svd(np.einsum("n,nabc,c->ab", y - y.mean(), X, c))
    assert_allclose(np.abs([a @ best[0][:, 0], b @ best[2][0]]), 1, rtol=0, atol=1e-12)


@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_npls_does_not_mind_the_units(three_way, random, factor):
    X, y = three_way[0], np.column_stack([three_way[1], random.normal(size=60)])
    assert_allclose(NPLS(3).fit(X, y * factor).predict(X) / factor, NPLS(3).fit(X, y).predict(X), atol=1e-8)
    assert_allclose(NPLS(3).fit(X * factor, y).predict(X * factor), NPLS(3).fit(X, y).predict(X), atol=1e-8)


def test_npls_with_a_constant_first_target(three_way):
    X, y = three_way
    predicted = NPLS(3).fit(X, np.column_stack([np.full(60, 0.1), y])).predict(X)
    assert_allclose(predicted, np.column_stack([np.full(60, 0.1), NPLS(3).fit(X, y).predict(X)]), atol=1e-9)


def test_npls_stops_when_nothing_is_left(random):
    X = random.normal(size=(20, 2)) @ random.normal(size=(2, 6))
    model = NPLS(5).fit(X, y := random.normal(size=20))
    assert model.n_components_ == 2
    assert_allclose(model.predict(X), PLSRegression(2, scale=False).fit(X, y).predict(X), atol=1e-9)


def test_the_inner_validation_respects_groups(random):
    """Each sample occurs five times. Without groups the copies leak, and noise seems to be predictable."""
    X, y = np.repeat(random.normal(size=(20, 30)), 5, axis=0), np.repeat(random.normal(size=20), 5)
    assert NPLS().fit(X, y).cv_errors_.min() < 0.1
    assert NPLS().fit(X, y, groups=np.arange(100) // 5).cv_errors_.min() > 0.5


def test_npls_mistakes_are_named(three_way):
    X, y = three_way
    for model, features, target, cause in [
        (NPLS(41), X, y, "allow 40 components"),
        (NPLS(2), X, np.full(60, 0.1), "target is constant"),
        (NPLS(2), X * 0 + 0.1, y, "features are constant"),
        (NPLS(2), np.where(X > 9, np.nan, X), y, "NaN"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.fit(features, target)
    with pytest.raises(ValueError, match="as in training"):
        NPLS(2).fit(X, y).predict(X[:, :, :4])


def test_npls_predicts_the_salt_in_bros_bread(shared):
    data = loadmat(shared / "data" / "nway" / "brod.mat")
    X = data["X"].reshape(10, 11, 8, order="F")
    salt = data["salt"].ravel()
    folds = KFold(5, shuffle=True, random_state=0)
    errors = -cross_val_score(NPLS(2), X, salt, cv=folds, scoring="neg_mean_squared_error")
    assert errors.mean() < 0.2 * salt.var()
