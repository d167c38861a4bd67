"""Nothing that judges a sample has learnt from it."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import gputex as api
from gputex.core.answers import Cause
from gputex.estimators.fitted_svm import Decisions
from gputex.evaluation.validation import classified_out_of_fold
from tests.textures import class_folders, save


def test_a_folds_guard_has_not_seen_it(tmp_path, random):
    """A guard that knew the one foreign image would find it at no distance from itself."""
    class_folders(tmp_path, random, 20)
    save(tmp_path / "fine/stripes.png", np.tile(np.arange(64) // 4 % 2 * 200, (64, 1)).astype(np.uint8))
    result = api.evaluate(tmp_path, degraded_copies=False)
    assert_array_equal(result.causes[result.tested.rows.files == "fine/stripes.png"], [Cause.UNFAMILIAR])
    assert result.withheld <= 3


def test_a_folds_confidence_does_not_depend_on_its_own_labels(random):
    y = np.arange(200) % 2
    folds = np.arange(200) // 40
    winners = np.where(random.random(200) < 0.9, y, 1 - y)
    decisions = Decisions(winners, (np.arange(2) != winners[:, None]) * random.uniform(0.2, 2, (200, 1)))
    honest, with_wrong_fold = (
        classified_out_of_fold([decisions], labels, folds, None).probabilities[0]
        for labels in (y, np.where(folds == 0, 1 - y, y))
    )
    assert_allclose(with_wrong_fold[folds == 0], honest[folds == 0])
    assert np.abs(with_wrong_fold - honest)[folds > 0].mean() > 0.05
