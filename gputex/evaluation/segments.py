"""Comparing labels with the truth, and keeping the images that are scored apart from those that are learnt from."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gputex.core.batch import Box
from gputex.core.messages import argument, inform, some, warn
from gputex.io.images.source import ImageSource
from gputex.models.canvas import NO_CLASS, check_not_too_many, colour_name, counts_of
from gputex.models.training.copies import read_miniatures
from gputex.models.training.near_copies import near_copies_among
from gputex.pipeline.inputs.parts import Part, strip_rows
from gputex.pipeline.inputs.view import View
from gputex.pipeline.maps.one_scene import OnePage

Overlaps: TypeAlias = dict[int, np.ndarray]
"""For each value of an image's truth, its pixels by the class that they were given."""


def groups_of_copies(pages: Sequence[OnePage], view: View) -> list[set[str]]:
    """Divide the names of the pages' images into groups, so that near-copies such as mirror images share one."""
    from scipy.cluster.hierarchy import DisjointSet

    found = read_miniatures(pages, view)
    listed = sorted(found.miniatures)
    shapes = np.array([found.headers[name].shape for name, _ in listed])
    groups = DisjointSet(page.case.name for page in pages)
    for first, second in near_copies_among([found.miniatures[page] for page in listed], shapes):
        groups.merge(listed[first][0], listed[second][0])
    return list(groups.subsets())


def add_overlaps(
    overlaps: Overlaps, written: ImageSource, labels: Sequence[int | None], truth: Callable[[Box], np.ndarray]
) -> None:
    """Count a page of a file in which the classes have these labels."""
    given_class = np.full(1 << 16, len(labels))
    for k, label in enumerate(labels):
        if label is not None:
            given_class[label] = k
    for strip in Part().strips(written.shape, strip_rows(written, 1)):
        values = sorted(counts_of(true := truth(strip)))
        check_not_too_many([*overlaps, *values], argument("truth"))
        codes = np.searchsorted(values, true) * (len(labels) + 1) + given_class[written.read(strip).planes]
        pairs = np.bincount(codes.ravel(), minlength=len(values) * (len(labels) + 1)).reshape(len(values), -1)
        for value, counts in zip(values, pairs[:, :-1], strict=True):
            if value != NO_CLASS and counts.any():
                overlaps[value] = overlaps.get(value, 0) + counts


class Scores(NamedTuple):
    """How well labels agree with the truth, over the pixels that have both a label and a true class."""

    images: int
    iou: dict[str, float]
    """For each class that occurs: the pixels that have it in both, over those that have it in either."""

    true_share: dict[str, float]
    area_error: dict[str, float]
    """The share that a class was given, less its true one. Errors of different images may cancel in this."""

    absolute_area_error: dict[str, float]
    """The mean over the images of the size of each one's `area_error`."""

    scored_share: float
    """The share of the scored images' labelled pixels that count."""

    by_image: "dict[str, Scores]"

    @property
    def mean_iou(self) -> float:
        return float(np.mean(list(self.iou.values())))

    @property
    def mean_absolute_area_error(self) -> float:
        return float(np.mean(list(self.absolute_area_error.values())))

    def summary(self) -> dict[str, Any]:
        names = (
            "mean_iou",
            "iou",
            "true_share",
            "area_error",
            "absolute_area_error",
            "mean_absolute_area_error",
            "scored_share",
        )
        return {name: getattr(self, name) for name in names}


def _name_of(value: int) -> str:
    return colour_name(value) if value >= 1 << 16 else str(value)


def _matched(
    values: list[int], overlaps: Iterable[Overlaps], classes: Sequence[str], named: dict[int, int]
) -> dict[int, int]:
    """Match the values to the classes one to one, so that most pixels agree. Equal names settle a tie."""
    from scipy.optimize import linear_sum_assignment

    shared = np.array([[0.5 * (named.get(value) == k) for k in range(len(classes))] for value in values])
    for of_image in overlaps:
        shared += [of_image.get(value, np.zeros(len(classes))) for value in values]
    found = {
        values[row]: int(k) for row, k in zip(*linear_sum_assignment(shared, maximize=True), strict=True)
    }
    pairs = (
        f"{classes[k]} is {_name_of(value)}" for value, k in sorted(found.items(), key=lambda pair: pair[1])
    )
    advice = (
        f" If 0 means that a pixel has no class, give {argument('ignore_label', 0)}." if 0 in found else ""
    )
    inform(
        f"The classes are matched to those of the {argument('truth')} by their overlap: {some(pairs, 12)}."
        + advice
    )
    return found


def _classes_of_values(
    overlaps: Sequence[Overlaps], classes: Sequence[str], are_clusters: bool, names: Mapping[int, str]
) -> dict[int, int]:
    """Return the index of the class that each value of the truth stands for.

    Names decide where they can. Otherwise the values are matched to the classes; and 0 is one of them if a class is
    left for it, as it is for strokes of 1 and 2 with a truth of 0 and 1.
    """
    occurrences = Counter(value for of_image in overlaps for value in of_image)
    by_name = {} if are_clusters else {name: k for k, name in enumerate(classes)}
    named = {
        value: by_name[name]
        for value in occurrences
        for name in ([names[value]] if value in names else [str(value), colour_name(value)])
        if name in by_name
    }
    # Beside names that agree, a value that few images have is a fault of those images.
    others = [
        value
        for value, count in occurrences.most_common()
        if value and value not in named and (not named or 2 * count > len(overlaps))
    ]
    values = [*named, *others]
    has_room = len(values) < len(classes) and (not named or len(values) in (1, len(classes) - 1))
    values += [0] * (0 in occurrences and 0 not in named and has_room)
    rare = [value for value in occurrences if value and value not in values]
    if len(values) + len(rare) == len(classes):  # no value names these classes, so that is no fault
        values += rare
    if not values or (
        named
        and (
            len(values) == len(named) or len(values) > len(classes) or (others and len(values) < len(classes))
        )
    ):
        return named
    return _matched(values[: len(classes)], overlaps, classes, named)


def _scores_of(confusion: np.ndarray, classes: Sequence[str], labelled: int) -> Scores:
    """Score a matrix of the pixels by their true class and by the given one."""
    both, true, given = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    errors = (given - true) / true.sum()
    columns = (both / np.maximum(true + given - both, 1), true / true.sum(), errors, np.abs(errors))
    present = np.flatnonzero(true + given).tolist()
    iou, shares, signed, absolute = ({classes[k]: float(column[k]) for k in present} for column in columns)
    return Scores(1, iou, shares, signed, absolute, float(true.sum() / labelled), {})


def scores_of(
    overlaps: Mapping[str, Overlaps],
    labelled: Mapping[str, int],
    classes: Sequence[str],
    are_clusters: bool,
    names: Mapping[int, str] = MappingProxyType({}),
) -> Scores | None:
    """Score images by their overlaps, and name those that cannot be.

    ``labelled`` has each one's number of labels, and ``names`` the classes of the truth's values, if it has outlines.
    """
    class_of = _classes_of_values(list(overlaps.values()), classes, are_clusters, names)
    confusions = {}
    for name, of_image in overlaps.items():
        confusion = np.zeros((len(classes), len(classes)), np.int64)
        for value in of_image.keys() & class_of.keys():
            confusion[class_of[value]] += of_image[value]
        if unknown := sorted(of_image.keys() - class_of.keys() - {0}):
            warn(
                f"{name} is not scored: its {argument('truth')} has classes that the model lacks: "
                f"{some(names.get(value) or _name_of(value) for value in unknown)}; the model has {some(classes, 12)}. "
                f"{argument('ignore_label', unknown[-1])} leaves a value out, and {argument('mask_threshold', 1)} "
                "makes one class of all but 0."
            )
        elif confusion.any():
            confusions[name] = confusion
        else:
            warn(f"{name} is not scored: its {argument('truth')} gives no labelled pixel a class.")
    if not confusions:
        return None
    by_image = {
        name: _scores_of(confusion, classes, labelled[name]) for name, confusion in confusions.items()
    }
    pooled = _scores_of(
        np.sum(list(confusions.values()), axis=0), classes, sum(labelled[name] for name in confusions)
    )
    errors = {
        name: float(np.mean([own.absolute_area_error.get(name, 0) for own in by_image.values()]))
        for name in pooled.iou
    }
    return pooled._replace(images=len(by_image), absolute_area_error=errors, by_image=by_image)
