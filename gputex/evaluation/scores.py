"""Scores of classes and of numbers, with 95 % intervals from leaving out each tested group in turn (the jackknife)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gputex.core.arrays import Array

_MOST_GROUPS = 2000
"""More groups than this are left out several at a time."""


class Score(NamedTuple):
    value: float
    low: float
    high: float


class Groups:
    """The tested samples that are not independent of each other."""

    def __init__(self, numbers: np.ndarray) -> None:
        codes = np.unique(numbers, return_inverse=True)[1]
        self._codes = codes if codes.any() else np.arange(len(numbers))  # one group shows no spread
        self.count = int(self._codes.max()) + 1

    def count_among(self, which: np.ndarray) -> int:
        """Return the number of groups in which some samples occur."""
        return len(np.unique(self._codes[which]))

    def sums(self, terms: Array) -> np.ndarray:
        """Return (1 + groups, m) sums of (n, m) terms, which may be sparse: of all samples, then without each group."""
        from scipy.sparse import csr_array

        samples = len(self._codes)
        by_group = csr_array((np.ones(samples), (self._codes % _MOST_GROUPS, np.arange(samples)))) @ terms
        by_group = by_group.toarray() if hasattr(by_group, "toarray") else by_group
        return np.asarray(by_group.sum(axis=0) - np.vstack([np.zeros(terms.shape[1]), by_group]))


def _variance(values: np.ndarray) -> float:
    """Return the variance of a score, from its value followed by that without each group."""
    others = values[1:][np.isfinite(values[1:])]
    return float((len(others) - 1) * others.var()) if len(others) > 1 else np.nan


def _student(groups: float) -> float:
    """Return the deviations that a 95 % interval spans on each side, if they were measured on so many groups."""
    from scipy.special import stdtrit

    return float(stdtrit(max(groups - 1, 1), 0.975))


def _binomial_interval(share: float, count: float, caution: float) -> tuple[float, float]:
    """Return Clopper and Pearson's interval at a ``caution`` of 1, and Jeffreys' at 0.5."""
    from scipy.special import betaincinv

    hits, misses = share * count, (1 - share) * count
    low = betaincinv(hits + 1 - caution, misses + caution, 0.025) if hits else 0
    return low, betaincinv(hits + caution, misses + 1 - caution, 0.975) if misses else 1


def _share(values: np.ndarray, samples: float, groups: float, telling: float | None = None) -> Score:
    """Return a share with the exact interval for as many independent samples as its variance is worth.

    That variance is measured on the ``telling`` groups, by default all.
    A mistake that was not made shows no variance. So the interval is no surer than one right answer in each group
    would make it; half as many again, once there are eight mistakes.
    """
    share = float(np.clip(values[0], 0, 1))
    variance = _variance(values)
    worth = (
        share * (1 - share) / variance * (1.96 / _student(telling or groups)) ** 2
        if variance > 1e-20
        else samples
    )
    caution = 1 if groups > 15 else 0.5  # for fewer, Student's t is cautious enough
    low, high = _binomial_interval(share, np.clip(worth, min(groups, samples), samples), caution)
    shown = groups * np.clip(min(share, 1 - share) * samples / 5, 1, 1.5)
    surest = shown / (shown + 1.96**2)  # by Wilson's interval
    return Score(share, float(np.clip(low, 0, surest)), float(np.clip(high, 1 - surest, 1)))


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
    groups: Groups,
    positive: object = None,
) -> dict[str, Score]:
    """Score a classifier. ``probabilities`` has a column for each of ``classes``; the AUC is the one-vs-rest mean.

    With a ``positive`` class there are also its sensitivity and specificity, against all the others.
    """
    from scipy.sparse import csr_array, hstack

    tested, codes = np.unique(truth, return_inverse=True)
    members = csr_array((np.ones(len(truth)), (np.arange(len(truth)), codes)))
    right = truth == predicted

    def share_among(which: np.ndarray, is_hit: np.ndarray) -> Score:
        hits, sizes = groups.sums(np.column_stack([which & is_hit, which]).astype(float)).T
        with np.errstate(invalid="ignore"):
            return _share(hits / sizes, which.sum(), groups.count_among(which))

    sizes, hits = np.hsplit(groups.sums(hstack([members, members * right[:, None]])), 2)
    recalls = np.where(sizes > 0, hits / np.maximum(sizes, 1), hits[0] / sizes[0])
    # A mean over the classes is as sure as the harmonic mean of their counts makes it.
    samples = len(tested) ** 2 / (1 / sizes[0]).sum()
    inverse = 1 / np.array([groups.count_among(codes == k) for k in range(len(tested))])
    telling = min(inverse.sum() ** 2 / (inverse**3).sum(), groups.count)  # Satterthwaite's approximation
    balanced_groups = min(len(tested) ** 2 / inverse.sum(), groups.count)
    scores = {
        "accuracy": share_among(np.ones(len(truth), bool), right),
        "balanced_accuracy": _share(recalls.mean(axis=1), samples, balanced_groups, telling),
    }
    aucs = [
        _auc_terms(truth == name, probabilities[:, k])
        for k, name in enumerate(classes)
        if name in tested and len(tested) > 1
    ]
    if aucs:
        auc, effects = (np.mean(parts, axis=0) for parts in zip(*aucs, strict=True))
        scores["auc"] = _share(
            auc + groups.sums(effects[:, None])[:, 0], 2 * samples, balanced_groups, telling / 2
        )
    if (is_positive := truth == positive).any() and not is_positive.all():
        scores["sensitivity"] = share_among(is_positive, predicted == positive)
        scores["specificity"] = share_among(~is_positive, predicted != positive)
    return scores


def number_scores(truth: np.ndarray, predicted: np.ndarray, groups: Groups) -> dict[str, Score]:
    """Return the `regression_scores` of one target. Each interval is found on a scale that makes it symmetric."""

    def score(values: np.ndarray, there: Callable[[Array], Array], back: Callable[[Array], Array]) -> Score:
        # Errors have heavy tails, so their spread is only as well known as from a third as many groups.
        half = _student(1 + groups.count / 3) * np.sqrt(_variance(there(values)))
        is_exact = np.isinf(there(values[0])) and np.isfinite(values[0])
        ends = values[[0, 0]] if is_exact else np.sort(back(there(values[0]) + np.array([-half, half])))
        return Score(float(values[0]), *ends.tolist())

    x = predicted - truth.mean()
    y = truth - truth.mean()
    error = predicted - truth
    with np.errstate(all="ignore"):
        terms = [np.ones(len(y)), x, y, x * x, y * y, x * y, error**2, abs(error), abs(error / truth)]
        sums = groups.sums(np.column_stack(terms))
        _, x, y, xx, yy, xy, squared, absolute, relative = (sums / sums[:, :1]).T
        r = (xy - x * y) / np.sqrt((xx - x * x) * (yy - y * y))
        return {
            "r": score(r.clip(-1, 1), np.arctanh, np.tanh),
            "rmse": score(np.sqrt(squared), np.log, np.exp),
            "r2": score(1 - squared / (yy - y * y), lambda r2: np.log(1 - r2), lambda logs: 1 - np.exp(logs)),
            "mae": score(absolute, np.log, np.exp),
            "mape": score(relative, np.log, np.exp),
        }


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
