"""Scores, their intervals, and probabilities that respect the base rate."""

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import recall_score, roc_auc_score

import gputex as api
from gputex.evaluation.scores import Groups, class_scores, number_scores
from tests.textures import save, texture


def scores_of(truth, probabilities, groups):
    classes = np.arange(probabilities.shape[1])
    return class_scores(truth, probabilities.argmax(axis=1), classes, probabilities, Groups(groups), 1)


@pytest.mark.parametrize("classes", [2, 4])
def test_the_scores_are_scikit_learns(random, classes):
    truth = random.integers(classes, size=300)
    odds = np.exp(random.normal(size=(300, classes)) + np.eye(classes)[truth]).round(1) + 0.1
    probabilities = odds / odds.sum(axis=1, keepdims=True)
    found = scores_of(truth, probabilities, np.arange(300))
    predicted = probabilities.argmax(axis=1)
    auc = roc_auc_score(truth, probabilities[:, 1] if classes == 2 else probabilities, multi_class="ovr")
    assert found["auc"].value == pytest.approx(auc, abs=1e-4)
    assert found["balanced_accuracy"].value == pytest.approx(recall_score(truth, predicted, average="macro"))
    exact = binomtest((truth == predicted).sum(), 300).proportion_ci()
    assert found["accuracy"][1:] == pytest.approx(exact, abs=0.001)
    if classes == 2:
        assert found["sensitivity"].value == recall_score(truth, predicted)
        assert found["specificity"].value == recall_score(truth, predicted, pos_label=0)


def test_samples_of_one_group_count_as_one(random):
    truth = random.integers(2, size=40)
    probabilities = random.dirichlet([1, 1], 40)
    alone = scores_of(truth, probabilities, np.arange(40))
    repeated = scores_of(truth.repeat(20), probabilities.repeat(20, axis=0), np.arange(40).repeat(20))
    for name in ("accuracy", "auc"):
        assert repeated[name] == pytest.approx(alone[name], abs=0.04)


def test_an_interval_holds_the_true_error_about_19_times_in_20(random):
    truth = np.linspace(1, 9, 150)
    resampling = Groups(np.arange(150))
    found = [number_scores(truth, truth + random.normal(size=150), resampling)["rmse"] for _ in range(60)]
    assert 52 <= sum(score.low < 1 < score.high for score in found) < 60


@pytest.mark.parametrize("family", ["ordinal", "ranklet", "glcm", "amt", "intensity", "ibsi", "firstorder"])
def test_meaningless_labels_give_the_base_rate(tmp_path, random, family):
    for k in range(51):
        save(tmp_path / ("yes" if k < 6 else "no") / f"{k}.png", texture(random, random.uniform(0.7, 2.5)))
    result = api.evaluate(tmp_path, api.Recipe(family))
    brier = np.mean((result.probabilities[:, 1] - (result.truth == "yes")) ** 2)
    assert brier < 1.1 * 6 / 51 * 45 / 51
    assert (result.predicted == result.classes[result.probabilities.argmax(axis=1)]).all()


def test_a_perfect_score_on_many_tiles_is_no_surer_than_on_their_images():
    truth = np.arange(24).repeat(16) % 3
    found = scores_of(truth, np.eye(3)[truth], np.arange(24).repeat(16))["accuracy"]
    assert found[1:] == pytest.approx(binomtest(24, 24).proportion_ci(method="wilson"), abs=1e-4)


def test_a_rare_class_counts_the_groups_in_which_it_occurs(random):
    truth = (np.arange(5000) % 40 == 0) * 1
    predicted = np.where(truth, random.random(5000) < 0.3, 0)
    found = scores_of(truth, np.eye(2)[predicted], np.arange(5000) // 100)["sensitivity"]
    assert found[1:] == pytest.approx(binomtest(predicted.sum(), 125).proportion_ci(), abs=0.03)


def test_intervals_hold_the_accuracy_of_groups_that_differ(random):
    groups = np.arange(30).repeat(20)
    truth = groups % 2
    held = 0
    for _ in range(200):
        is_right = random.random(600) < random.beta(3, 1, 30)[groups]
        score = scores_of(truth, np.eye(2)[np.where(is_right, truth, 1 - truth)], groups)["accuracy"]
        held += score.low <= 0.75 <= score.high
    assert 186 <= held <= 198


def test_predictions_from_eight_images_have_true_intervals(random):
    weights = random.normal(size=20)
    held = []
    for _ in range(200):
        X = random.normal(size=(58, 20))
        y = X @ weights + random.normal(size=58)
        low, high = api.TextureRegressor().fit(X[:8], y[:8]).predict_interval(X[8:])
        held.append(((low <= y[8:]) & (y[8:] <= high)).mean())
    assert np.mean(held) > 0.87
