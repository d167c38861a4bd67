"""Dividing samples into folds that keep groups together, and that keep each sample's views with it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gputex.core.arrays import Array


class Views(NamedTuple):
    """The features of changed copies of some samples: cropped, blurred, rescaled and so on."""

    samples: np.ndarray
    """Each view has the index of its sample."""

    changes: np.ndarray
    """Each view has the number of its change, which is 0 if it has none."""

    X: np.ndarray

    def take(self, which: np.ndarray) -> "Views":
        return Views(*(values[which] for values in self))

    def with_changes(self, changes: Sequence[int]) -> "Views":
        return self.take(np.isin(self.changes, changes))

    def among(self, samples: np.ndarray) -> "Views":
        """Return the views of the samples with these ascending indices, numbered among those."""
        kept = self.take(np.isin(self.samples, samples))
        return kept._replace(samples=np.searchsorted(samples, kept.samples))


def members_of(numbers: np.ndarray) -> list[np.ndarray]:
    """Return the indices of the samples that have the number 0, then of those that have 1, and so on."""
    return np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers))[:-1])


def merged_folds(folds: Array) -> list[np.ndarray]:
    """Return a mask of the samples that each fold tests, with folds joined so that there are five at most."""
    parts = folds % 5
    return [parts == part for part in np.unique(parts)]


def assign_folds(groups: np.ndarray, folds: int, seed: int, classes: np.ndarray | None = None) -> np.ndarray:
    """Return each sample's fold. No group is split, and each class is spread as evenly as its groups allow.

    The groups are shuffled and then dealt out, largest first: each goes to the fold that has least of its
    classes, and among those to the smallest. There are fewer folds if there are fewer groups.
    """
    group = np.unique(groups, return_inverse=True)[1]
    kind = np.zeros(len(group), int) if classes is None else np.unique(classes, return_inverse=True)[1]
    sizes = np.bincount(group)
    kinds = [kind[members].tolist() for members in members_of(group)]
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    folds = min(folds, len(sizes))
    # Lists, since most groups are one sample, for which a call of NumPy takes ten times as long.
    held = [[0] * folds for _ in range(kind.max() + 1)]
    load = [0] * folds
    fold_of = np.empty(len(sizes), int)
    for g in shuffled[np.argsort(-sizes[shuffled], kind="stable")].tolist():
        of_members = [held[k] for k in kinds[g]]
        alike = map(sum, zip(*of_members, strict=True))
        fold = fold_of[g] = min(zip(alike, load, range(folds), strict=True))[2]
        for of_class in of_members:
            of_class[fold] += 1
        load[fold] += len(of_members)
    return fold_of[group]


def contiguous_regions(pages: np.ndarray, rows: np.ndarray, columns: np.ndarray, count: int) -> np.ndarray:
    """Number an image's samples into ``count`` regions of equal size: stretches of a path that snakes down it."""
    line = np.unique(np.stack([pages, rows]), axis=1, return_inverse=True)[1].ravel()
    order = np.lexsort((np.where(line % 2, -columns, columns), line))
    regions = np.empty(len(order), int)
    regions[order] = np.arange(len(order)) * min(count, len(order)) // len(order)
    return regions


def balanced_sample(classes: np.ndarray, most: int) -> np.ndarray:
    """Return the sorted indices of about ``most`` samples, chosen at random; small classes keep all of theirs."""
    if len(classes) <= most:
        return np.arange(len(classes))
    _, codes, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    shuffled = np.random.default_rng(0).permutation(len(codes))
    by_class = shuffled[np.argsort(codes[shuffled], kind="stable")]
    turn = np.arange(len(codes)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return np.sort(by_class[turn <= np.partition(turn, most)[most]])


def held_out(groups: np.ndarray, classes: np.ndarray | None, enough: int) -> list[np.ndarray]:
    """Return the test masks of five folds, or of fewer once they hold ``enough`` samples. One group gives no fold."""
    folds = assign_folds(groups, 5, 0, classes)
    needed = int(np.searchsorted(np.cumsum(np.bincount(folds)), enough)) + 1
    return [folds == fold for fold in range(min(needed, folds.max() + 1))] if folds.any() else []
