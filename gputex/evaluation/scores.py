"""How far a score could be off: 95 % intervals from drawing the tested groups again and again."""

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
    def __init__(self, groups: Array) -> None:
        codes = np.unique(groups, return_inverse=True)[1]
        self._codes = codes if codes.any() else np.arange(len(groups))  # one group shows no spread
        self.groups_per_sample = (self._codes.max() + 1) / len(groups)

    def sums(self, terms: Array) -> Array:
        """(1 + draws, m): the sums of (n, m) terms over all samples, and then over each draw. They may be sparse."""
        from scipy.sparse import csr_array

        count, random = self._codes.max() + 1, np.random.default_rng(0)
        by_group = csr_array((np.ones(len(self._codes)), (self._codes, np.arange(len(self._codes))))) @ terms
        draws = (
            random.integers(count, size=(rows.stop - rows.start, count)) for rows in row_blocks(_DRAWS, count)
        )
        weights = (np.array([np.bincount(draw, minlength=count) for draw in block], float) for block in draws)
        return np.concatenate([np.ones((1, count)) @ by_group, *(block @ by_group for block in weights)])


def score_of(values: Array) -> Score:
    """From the score itself, followed by that of each draw. A draw for which it is undefined does not count."""
    drawn = values[1:][np.isfinite(values[1:])]
    low, high = np.quantile(drawn, (0.025, 0.975)) if len(drawn) else (np.nan, np.nan)
    return Score(float(values[0]), float(min(low, values[0])), float(max(high, values[0])))


def _wilson(share: float, count: float) -> tuple[float, float]:
    z = 1.96**2 / count
    centre, half = (share + z / 2) / (1 + z), np.sqrt(z * share * (1 - share) + z * z / 4) / (1 + z)
    return centre - half, centre + half


def _share(resampling: GroupResampling, values: Array, samples: int) -> Score:
    """Drawing again cannot show a mistake that was not made.

    So the interval is never narrower than Wilson's, nor surer than a perfect score on so few groups could be.
    """
    share, low, high = score_of(np.clip(values, 0, 1))
    least, most = _wilson(share, samples)
    surest = _wilson(1, samples * resampling.groups_per_sample)[0]
    return Score(share, float(max(min(low, least, surest), 0)), float(min(max(high, most, 1 - surest), 1)))


def _auc_terms(is_member: Array, probabilities: Array) -> tuple[float, Array]:
    """One class's AUC against the rest, and what each sample adds to it, as DeLong has it."""
    from scipy.stats import rankdata

    beaten, effects = rankdata(probabilities), np.empty(len(is_member))
    for side in (is_member, ~is_member):
        shares = (beaten[side] - rankdata(probabilities[side])) / (~side).sum()
        effects[side] = shares if side is is_member else 1 - shares
    auc = float(effects[is_member].mean())
    return auc, (effects - auc) / np.where(is_member, is_member.sum(), (~is_member).sum())


def class_scores(
    truth: Array, predicted: Array, classes: Array, probabilities: Array, resampling: GroupResampling
) -> dict[str, Score]:
    """``probabilities`` has a column for each of ``classes``. The AUC is the mean of each against the rest."""
    from scipy.sparse import csr_array, hstack

    tested, codes = np.unique(truth, return_inverse=True)
    members, right = csr_array((np.ones(len(truth)), (np.arange(len(truth)), codes))), truth == predicted
    aucs = [
        _auc_terms(truth == name, probabilities[:, k])
        for k, name in enumerate(classes)
        if name in tested and len(tested) > 1
    ]
    effects = np.mean([terms for _, terms in aucs] or np.zeros((1, len(truth))), axis=0)
    sums = resampling.sums(hstack([members, members * right[:, None], csr_array(effects[:, None])]))
    sizes, hits, sample_counts = sums[:, : len(tested)], sums[:, len(tested) : -1], np.bincount(codes)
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
        scores |= {
            name: share(recalls[:, k], sample_counts[k])
            for k, name in [(1, "sensitivity"), (0, "specificity")]
        }
    return scores


def number_scores(truth: Array, predicted: Array, resampling: GroupResampling) -> dict[str, Score]:
    """Those of `regression_scores`, for one target."""
    x, y, error = predicted - truth.mean(), truth - truth.mean(), predicted - truth
    with np.errstate(all="ignore"):
        terms = [np.ones(len(y)), x, y, x * x, y * y, x * y, error**2, abs(error), abs(error / truth)]
        sums = resampling.sums(np.column_stack(terms))
        _, x, y, xx, yy, xy, squared, absolute, relative = (sums / sums[:, :1]).T
        r = (xy - x * y) / np.sqrt((xx - x * x) * (yy - y * y))
        found = {
            "r": r,
            "rmse": np.sqrt(squared),
            "r2": 1 - squared / (yy - y * y),
            "mae": absolute,
            "mape": relative,
        }
    return {name: score_of(values) for name, values in found.items()}


def confusion(truth: Array, predicted: Array) -> tuple[list[str], Array]:
    """The classes, and the counts by true (row) and predicted class (column)."""
    classes, codes = np.unique(np.concatenate([truth, predicted]), return_inverse=True)
    matrix = np.zeros((len(classes),) * 2, int)
    np.add.at(matrix, tuple(codes.reshape(2, -1)), 1)
    return [str(name) for name in classes], matrix


def regression_scores(truth: Array, predicted: Array) -> dict[str, Array]:
    """Pearson's r, the RMSE, R², and the mean absolute and relative errors for each column; not finite if undefined."""
    x, y = predicted - predicted.mean(axis=0), truth - truth.mean(axis=0)
    errors = ((predicted - truth) ** 2).mean(axis=0)
    with np.errstate(all="ignore"):
        r = (x * y).mean(axis=0) / (x.std(axis=0) * y.std(axis=0))
        sizes = {
            "mae": np.abs(predicted - truth).mean(axis=0),
            "mape": np.abs(predicted / truth - 1).mean(axis=0),
        }
        return {"r": r, "rmse": np.sqrt(errors), "r2": 1 - errors / y.var(axis=0), **sizes}
