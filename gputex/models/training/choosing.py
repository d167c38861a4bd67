"""Choosing by held-out samples whether a classifier learns from views of its samples, and takes contrast features."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gputex.estimators.fitted_svm import Decisions
from gputex.estimators.folds import Views, held_out
from gputex.estimators.preferences import classifier_weights
from gputex.estimators.steps import steps
from gputex.models.conditions import CONDITIONS

from .dataset import Dataset
from .views import CROPPED, SLIGHT_CHANGES, TONED, are_few

if TYPE_CHECKING:
    from gputex.estimators.svm import TextureSVC

_ENOUGH_HELD_OUT, _ENOUGH_WITH_CROPS = 500, 200
_SOFTNESS = 0.15
"""A sample whose margin is this share of the mean margin counts as about a quarter of a mistake."""

_GENTLE_FOR_FEW, _GENTLE_FOR_MANY = 0.1, 0.03
"""The usual whitening of channels suits some colour sets, and these suit others. Many samples need less than few."""

_FEW_MISTAKES = 0.01
"""Below this share of mistakes, contrast features would add little but a way to fail under another lamp."""


class Choice(NamedTuple):
    data: Dataset
    """These are the samples, with the features that were chosen."""

    changes: tuple[int, ...] = ()
    """The views with these changes are learnt from."""

    settings: Mapping[str, Any] = {}
    """These replace the SVM's defaults."""

    def views_of(self, learnt: np.ndarray) -> Views | None:
        """Return the chosen views of the samples that ``learnt`` marks, numbered among those."""
        if self.data.views is None or not self.changes:
            return None
        return self.data.views.with_changes(self.changes).among(np.flatnonzero(learnt))

    def by_condition(self) -> Views | None:
        """Return the degraded copies, and with them the other chosen views, whose condition is "as trained"."""
        if self.data.views is None:
            return None
        views = self.data.views.with_changes([*range(len(CONDITIONS)), *self.changes])
        return views._replace(changes=np.where(views.changes < len(CONDITIONS), views.changes, 0))


class _Mistakes(NamedTuple):
    """How nearly each held-out sample is mistaken, from 0 to 1."""

    whole: np.ndarray
    with_crops: np.ndarray
    """Its crops count as much as itself. They are harder, so they show a difference among fewer samples."""

    toned: np.ndarray


def _near_misses(decisions: Decisions, truth: np.ndarray) -> np.ndarray:
    """Return 1 for a clear mistake and 0 for an answer that is clearly right, and between those for a small margin."""
    winners, margins = decisions
    lead = np.where(np.arange(margins.shape[1]) == winners[:, None], np.inf, margins).min(axis=1)
    signed = np.where(winners == truth, lead, -margins[np.arange(len(truth)), truth])
    return np.asarray(0.5 - 0.5 * np.tanh(signed / (2 * _SOFTNESS * np.abs(signed).mean() + 1e-30)))


def _mistakes_in_fold(choice: Choice, svm: "TextureSVC", known: np.ndarray, tested: np.ndarray) -> _Mistakes:
    X, y = choice.data.variants[0], choice.data.y
    fitted = svm.fit(X[known], y[known], views=choice.views_of(known)).fitted()
    assert choice.data.views
    views = choice.data.views.with_changes([CROPPED, TONED]).among(tested)
    truth = np.searchsorted(svm.classes_, y[np.r_[tested, tested[views.samples]]])
    whole, of_views = np.split(
        _near_misses(fitted.decide(np.r_[X[tested], views.X])[0], truth), [len(tested)]
    )

    def mean_under(change: int) -> np.ndarray:
        sums, counts = (
            np.bincount(views.samples, (views.changes == change) * terms, len(tested))
            for terms in (of_views, 1)
        )
        return np.where(counts > 0, sums / np.maximum(counts, 1), whole)

    return _Mistakes(whole, (whole + mean_under(CROPPED)) / 2, mean_under(TONED))


def _folds(
    y: np.ndarray, groups: np.ndarray, samples: np.ndarray, enough: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Divide some samples. Return for each fold a mask of those to learn from, and the indices of those to test."""
    folds = []
    for test in held_out(groups[samples], y[samples], enough) if len(samples) else []:
        known = np.isin(np.arange(len(y)), samples[~test])
        tested = samples[test & np.isin(y[samples], y[known])]
        if len(tested) and len(np.unique(y[known])) > 1:
            folds.append((known, tested))
    return folds


def _is_clear(gains: np.ndarray, deviations: float) -> bool:
    """Tell whether the samples' mean gain is more than so many of its standard errors."""
    return bool(gains.mean() > deviations * gains.std() / np.sqrt(len(gains)))


def _without_strength(choice: Choice) -> Choice:
    """Return a choice that ignores the strength of the contrast, which a lamp changes, for samples that take no views.

    Only views of every sample teach a model to distrust it. Those in another tone still temper the other features.
    """
    features = choice.data.features
    factors = np.array([1e-3 if name.endswith("contrast_strength") else 1 for name in features.names])
    settings = {**choice.settings, "feature_weights": classifier_weights(features) * factors}
    return choice._replace(changes=(TONED,), settings=settings)


def choose(
    data: Dataset, learnt: np.ndarray, groups: np.ndarray, svm_for: Callable[..., "TextureSVC"]
) -> Choice:
    """Return what a classifier of the samples that ``learnt`` marks is to learn from. No other sample has a say.

    Few samples take their views unless those do harm, as where the classes differ by scale. Contrast features must
    show a gain, and not clearly lose in another tone.
    """
    plain = Choice(data.without_contrast)
    if data.views is None:
        return plain
    is_few = are_few(data.y[learnt])
    best = plain._replace(changes=SLIGHT_CHANGES) if is_few else plain
    have_views = np.intersect1d(np.flatnonzero(learnt), data.views.samples)
    folds = _folds(data.y, groups, have_views, _ENOUGH_WITH_CROPS if best.changes else _ENOUGH_HELD_OUT)
    if not folds or not (best.changes or data.offers_contrast):
        return best

    def tried(choice: Choice) -> _Mistakes:
        found = steps(
            lambda fold: _mistakes_in_fold(choice, svm_for(choice.data, **choice.settings), *fold), folds
        )
        return _Mistakes(*map(np.concatenate, zip(*found, strict=True)))

    before = tried(best)
    if best.changes and (without_views := tried(plain)).with_crops.mean() <= before.with_crops.mean():
        best, before = plain, without_views
    if not data.offers_contrast or before.whole.mean() < _FEW_MISTAKES:
        return best
    if data.features.channels:
        gentler = best._replace(settings={"whiten": _GENTLE_FOR_FEW if is_few else _GENTLE_FOR_MANY})
        after = tried(gentler)
        if _is_clear(before.with_crops - after.with_crops, 0.5):
            best, before = gentler, after
    with_contrast = best._replace(data=data) if best.changes else _without_strength(best._replace(data=data))
    after = tried(with_contrast)
    gains = _is_clear(before.with_crops - after.with_crops, 0.5 if best.changes else 1)
    return with_contrast if gains and not _is_clear(after.toned - before.toned, 1) else best
