"""Scores of classes and of numbers, with 95 % intervals from drawing the tested groups again and again."""

from functools import partial
from typing import NamedTuple

import numpy as np

from gputex.core.arrays import Array
from gputex.estimators.kernels import row_blocks

_DRAWS = 1000


class Score(NamedTuple):
    value: float
    low: float
    high: float


class GroupResampling:
    def __init__(self, groups: np.ndarray) -> None:
        codes = np.unique(groups, return_inverse=True)[1]
        self._codes = codes if codes.any() else np.arange(len(groups))  # one group shows no spread
        self.groups_per_sample = (self._codes.max() + 1) / len(groups)

    def sums(self, terms: Array) -> np.ndarray:
        """Return (1 + draws, m) sums of (n, m) terms, which may be sparse: over all samples, then over each draw."""
        from scipy.sparse import csr_array

        count = self._codes.max() + 1
        random = np.random.default_rng(0)
        by_group = csr_array((np.ones(len(self._codes)), (self._codes, np.arange(len(self._codes))))) @ terms
        sizes = (rows.stop - rows.start for rows in row_blocks(_DRAWS, count))
        draws = (random.integers(count, size=(size, count)) for size in sizes)
        weights = (np.array([np.bincount(draw, minlength=count) for draw in block], float) for block in draws)
        return np.concatenate([np.ones((1, count)) @ by_group, *(block @ by_group for block in weights)])


def _score_of(values: np.ndarray) -> Score:
    """Return a score with its interval, from its value followed by that of each draw. Undefined draws do not count."""
    drawn = values[1:][np.isfinite(values[1:])]
    low, high = np.quantile(drawn, (0.025, 0.975)) if len(drawn) else (np.nan, np.nan)
    return Score(float(values[0]), float(min(low, values[0])), float(max(high, values[0])))


def _wilson(share: float, count: float) -> tuple[float, float]:
    z = 1.96**2 / count
    centre = (share + z / 2) / (1 + z)
    half = np.sqrt(z * share * (1 - share) + z * z / 4) / (1 + z)
    return centre - half, centre + half


def _share(resampling: GroupResampling, values: np.ndarray, samples: int) -> Score:
    """Return a share's score, never narrower than Wilson's interval nor surer than so few groups could make it.

    Drawing again cannot show a mistake that was not made.
    """
    share, low, high = _score_of(np.clip(values, 0, 1))
    least, most = _wilson(share, samples)
    surest = _wilson(1, samples * resampling.groups_per_sample)[0]
    return Score(share, float(max(min(low, least, surest), 0)), float(min(max(high, most, 1 - surest), 1)))


def _auc_terms(is_member: np.ndarray, probabilities: np.ndarray) -> tuple[float, np.ndarray]:
    """Return one class's AUC against the rest, and what each sample adds to it, as DeLong has it."""
    from scipy.stats import rankdata

    beaten = rankdata(probabilities)
    effects = np.empty(len(is_member))
    for side in (is_member, ~is_member):
        shares = (beaten[side] - rankdata(probabilities[side])) / (~side).sum()
        effects[side] = shares if side is is_member else 1 - shares
    auc = float(effects[is_member].mean())
    return auc, (effects - auc) / np.where(is_member, is_member.sum(), (~is_member).sum())


def class_scores(
    truth: np.ndarray,
    predicted: np.ndarray,
    classes: np.ndarray,
    probabilities: np.ndarray,
    resampling: GroupResampling,
) -> dict[str, Score]:
    """Score a classifier. ``probabilities`` has a column for each of ``classes``; the AUC is the one-vs-rest mean."""
    from scipy.sparse import csr_array, hstack

    tested, codes = np.unique(truth, return_inverse=True)
    members = csr_array((np.ones(len(truth)), (np.arange(len(truth)), codes)))
    right = truth == predicted
    aucs = [
        _auc_terms(truth == name, probabilities[:, k])
        for k, name in enumerate(classes)
        if name in tested and len(tested) > 1
    ]
    effects = np.mean([terms for _, terms in aucs] or np.zeros((1, len(truth))), axis=0)
    sums = resampling.sums(hstack([members, members * right[:, None], csr_array(effects[:, None])]))
    sizes = sums[:, : len(tested)]
    hits = sums[:, len(tested) : -1]
    sample_counts = np.bincount(codes)
    with np.errstate(invalid="ignore"):
        recalls = hits / sizes
    share = partial(_share, resampling)
    effective = int(len(tested) ** 2 / (1 / sample_counts).sum())
    scores = {
        "accuracy": share(hits.sum(axis=1) / sizes.sum(axis=1), len(truth)),
        "balanced_accuracy": share(np.nanmean(recalls, axis=1), effective),
    }
    if aucs:
        scores["auc"] = share(np.mean([auc for auc, _ in aucs]) + sums[:, -1] - sums[0, -1], len(truth))
    if len(classes) == 2 and np.array_equal(tested, classes):
        scores["sensitivity"] = share(recalls[:, 1], sample_counts[1])
        scores["specificity"] = share(recalls[:, 0], sample_counts[0])
    return scores


def number_scores(truth: np.ndarray, predicted: np.ndarray, resampling: GroupResampling) -> dict[str, Score]:
    """Return the `regression_scores` of one target, each with its interval."""
    x = predicted - truth.mean()
    y = truth - truth.mean()
    error = predicted - truth
    with np.errstate(all="ignore"):
        terms = [np.ones(len(y)), x, y, x * x, y * y, x * y, error**2, abs(error), abs(error / truth)]
        sums = resampling.sums(np.column_stack(terms))
        _, x, y, xx, yy, xy, squared, absolute, relative = (sums / sums[:, :1]).T
        r = (xy - x * y) / np.sqrt((xx - x * x) * (yy - y * y))
        r2 = 1 - squared / (yy - y * y)
        found = {"r": r, "rmse": np.sqrt(squared), "r2": r2, "mae": absolute, "mape": relative}
    return {name: _score_of(values) for name, values in found.items()}


def confusion(truth: np.ndarray, predicted: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Return the classes, and the counts by true (row) and predicted class (column)."""
    classes, codes = np.unique(np.concatenate([truth, predicted]), return_inverse=True)
    matrix = np.zeros((len(classes),) * 2, int)
    np.add.at(matrix, tuple(codes.reshape(2, -1)), 1)
    return [str(name) for name in classes], matrix


def regression_scores(truth: np.ndarray, predicted: np.ndarray) -> dict[str, np.ndarray]:
    """Return each column's Pearson's r, RMSE, R², and mean absolute and relative error; not finite if undefined."""
    x, y = predicted - predicted.mean(axis=0), truth - truth.mean(axis=0)
    errors = ((predicted - truth) ** 2).mean(axis=0)
    with np.errstate(all="ignore"):
        r = (x * y).mean(axis=0) / (x.std(axis=0) * y.std(axis=0))
        mae = np.abs(predicted - truth).mean(axis=0)
        mape = np.abs(predicted / truth - 1).mean(axis=0)
        return {"r": r, "rmse": np.sqrt(errors), "r2": 1 - errors / y.var(axis=0), "mae": mae, "mape": mape}
