import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.utils import estimator_checks

from gputex import OrdinalFeatures, RankletFeatures, make_classifier, make_regressor, ranklet_features
from gputex.features.settings import all_settings
from gputex.features.transformers import as_transformer


@pytest.fixture(params=all_settings())
def transformer(request):
    return as_transformer(request.param)


def test_parameters_follow_scikit_learn(transformer):
    """The checks that feed no 2-D table, which is no input for an image transformer."""
    for check in [
        "no_attributes_set_in_init",
        "parameters_default_constructible",
        "get_params_invariance",
        "set_params",
    ]:
        getattr(estimator_checks, f"check_{check}")(type(transformer).__name__, transformer)
    assert clone(pickle.loads(pickle.dumps(transformer))).get_params() == transformer.get_params()


def test_lists_of_any_sizes_equal_single_images(transformer, random):
    images = [random.integers(256, size=shape, dtype=np.uint8) for shape in [(70, 70), (64, 80), (70, 70)]]
    images[2] = np.ma.MaskedArray(images[2], np.tri(70, k=-60))
    features = transformer.transform(images)
    assert_array_equal(features, [transformer.transform(image[None])[0] for image in images])
    assert not np.array_equal(features[2], transformer.transform([images[2].data])[0])


def test_names_axes_and_data_frames(transformer, random):
    images = random.random((2, 64, 64))
    names = transformer.get_feature_names_out()
    frame = clone(transformer).set_output(transform="pandas").fit_transform(images)
    assert list(frame.columns) == list(names)
    assert len(set(names)) == len(names)
    with_axes = transformer.set_params(flatten=False).transform(images)
    assert with_axes.shape == (2, *transformer.feature_shape())
    assert_array_equal(with_axes.reshape(2, -1), frame)


def test_a_single_image_is_not_taken_for_a_table(transformer):
    with pytest.raises(ValueError, match=r"\[image\]"):
        transformer.transform(np.zeros((64, 64)))


def test_ranklet_features_are_the_mean_over_orientations(random):
    images = random.random((2, 30, 30))
    separate = RankletFeatures(average=False, flatten=False).transform(images)
    assert separate.shape == (2, 7, 3, 11)
    assert_allclose(separate.mean(axis=2).reshape(2, 77), ranklet_features(images), atol=1e-14)


def test_grid_search_over_a_pipeline(random):
    images = [ndimage.gaussian_filter(random.random((20 + i, 24)), i % 2) for i in range(12)]
    search = GridSearchCV(
        make_classifier("ranklet"), {"features__windows": [(2,), (4, 6)], "svm__C": [1, 100]}, cv=3
    )
    assert search.fit(images, np.arange(12) % 2).best_score_ == 1


@pytest.mark.parametrize("make", [make_classifier, make_regressor])
def test_a_grid_search_may_swap_the_features(random, make):
    images = [ndimage.gaussian_filter(random.random((40, 40)), i % 2) for i in range(12)]
    choices = [RankletFeatures((2, 4)), OrdinalFeatures(), ["glcm", "ordinal"], "glcm"]
    grid = [{"features": choices}, {"features__octaves": [2]}]
    search = GridSearchCV(make("ordinal"), grid, cv=3, error_score="raise").fit(images, np.arange(12) % 2)
    assert search.cv_results_["mean_test_score"].min() > 0.8
    for choice in choices:
        np.testing.assert_equal(
            make("ordinal").set_params(features=choice)[-1].get_params(), make(choice)[-1].get_params()
        )


def test_a_regressors_pipeline_gives_intervals(random):
    images, y = random.random((12, 20, 20)), random.random(12)
    pipeline = make_regressor("glcm").fit(images, y)
    assert_array_equal(
        pipeline.predict_interval(images), pipeline[-1].predict_interval(pipeline[0].transform(images))
    )
    assert not hasattr(make_classifier("glcm"), "predict_interval")


def test_only_sets_with_ordinal_features_are_whitened():
    assert [make_classifier(names)["svm"].whiten > 0 for names in ("ranklet", ["glcm", "ordinal"])] == [
        False,
        True,
    ]
    plain = clone(make_classifier("ranklet", whiten=0)).set_params(features=OrdinalFeatures())["svm"]
    assert (plain.whiten, plain.gamma) == (0, "auto")


def test_families_weigh_the_same(random):
    pipeline = make_classifier([RankletFeatures((6,)), RankletFeatures((2, 4, 8))])
    X = random.random((12, 44))
    variance = (X / pipeline["svm"].fit(X, np.arange(12) % 2).scale_).var(axis=0)
    assert_allclose([variance[:11].sum(), variance[11:].sum()], 22)
