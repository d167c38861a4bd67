import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage
from sklearn.datasets import make_blobs
from sklearn.model_selection import LeaveOneOut, PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from gputex import TextureSVC
from gputex.estimators.folds import assign_folds, contiguous_regions
from gputex.evaluation.leave_one_out import leave_one_out
from gputex.evaluation.validation import FoldSetup, predict_folds


@pytest.mark.parametrize("sizes", [[20, 20], [15, 15, 15, 15], [12, 12, 1]])
def test_leave_one_out_equals_refitting_everything(sizes, random):
    X, y = make_blobs(sizes, 3, cluster_std=5, random_state=0)
    moved = X + random.normal(size=X.shape)
    scale = StandardScaler().fit(X).transform
    expected = [
        SVC(C=100, gamma=1 / 3).fit(scale(X[rest]), y[rest]).predict(scale(np.vstack([X[out], moved[out]])))
        for rest, out in LeaveOneOut().split(X)
    ]
    predicted = leave_one_out(TextureSVC(), np.stack([X, moved]), y)[0]
    assert_array_equal(predicted.T, expected)
    assert (predicted[0] != y).any()


def test_scaling_is_fitted_inside_each_fold():
    X, y = make_blobs(90, 3, cluster_std=5, random_state=0)
    X[0] *= 1000
    folds = y.argsort().argsort() % 3  # with equal base rates
    peer = make_pipeline(StandardScaler(), SVC(C=100, gamma=1 / 3))
    expected = cross_val_predict(peer, X, y, cv=PredefinedSplit(folds))
    assert_array_equal(
        predict_folds(lambda _: FoldSetup(TextureSVC(), X[None]), y, folds).classes[0], expected
    )


@pytest.mark.parametrize("seed", range(10))
def test_folds_keep_groups_whole_and_spread_each_class(seed):
    random = np.random.default_rng(seed)
    class_of_group = np.repeat(np.arange(6), random.integers(2, 9, 6))
    groups = np.repeat(np.arange(len(class_of_group)), random.integers(1, 20, len(class_of_group)))
    folds = assign_folds(groups, 5, seed, class_of_group[groups])
    assert all(len(set(folds[groups == g])) == 1 for g in set(groups))
    assert set(folds) == set(range(5))
    for k in range(6):
        assert len(set(folds[class_of_group[groups] == k])) == min(5, (class_of_group == k).sum())


def test_there_are_no_more_folds_than_groups():
    assert set(assign_folds(np.array(list("aabbc")), 5, 0)) == {0, 1, 2}


def test_regions_are_connected_and_even():
    rows, columns = np.indices((4, 7)).reshape(2, -1) * 32
    regions = contiguous_regions(np.zeros(28, int), rows, columns, 5).reshape(4, 7)
    assert [ndimage.label(regions == k)[1] for k in range(5)] == [1] * 5
    assert set(np.bincount(regions.ravel())) == {5, 6}
