"""Comparing labels with the truth."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, Self, cast

import numpy as np

from gputex.core.arrays import Array
from gputex.core.errors import InputError
from gputex.core.messages import Message, argument, inform, marked, some, warn
from gputex.io.images.source import ImageError, ImageSource
from gputex.io.masks.reading import Objects
from gputex.models.canvas import NO_CLASS, Paint, check_not_too_many, class_names, colour_name, counts_of
from gputex.pipeline.inputs.case import Case
from gputex.pipeline.inputs.parts import Part, strip_rows
from gputex.pipeline.inputs.scene import View, open_scenes


def pixel_area_of(source: ImageSource) -> tuple[float, str] | None:
    """With its unit of length: that of a projected map, or else mm."""
    place, spacing = source.georeference(), source.spacing()
    if place and place.transform is not None and place.crs and place.crs.is_projected:
        return abs(place.transform.determinant), place.crs.linear_units
    return (spacing[0] * spacing[1], "mm") if spacing else None


@dataclass
class Outcome:
    file: str
    areas: list[int] = field(default_factory=list)
    """The pixels of each class. Empty if the image has no labels."""

    pixel_area: tuple[float, str] | None = None
    nodata: int = 0
    note: str = ""
    """Why it is withheld, if it is."""

    failure: str = ""
    confusion: list[list[int]] = field(default_factory=list)
    """If it is scored: for each true class, its pixels by the class that they were given, and last those with none."""

    is_held_out: bool = False
    """Whether it took part in learning, so that only another model could be scored on it."""

    stamps: str = ""
    """Tells whether its files are still those that were written."""

    @property
    def worth_retrying(self) -> bool:
        return bool(self.failure)

    def to_arrays(self) -> dict[str, Array]:
        return {"outcome": np.array(json.dumps({**asdict(self), "note": marked(self.note)}))}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> Self:
        stored = json.loads(arrays["outcome"].item())
        area = stored["pixel_area"] and tuple(stored["pixel_area"])
        return cls(**{**stored, "note": Message(stored["note"]), "pixel_area": area})


def _values_of(truth: Paint, source: ImageSource) -> set[int]:
    values: set[int] = set()
    for strip in Part().strips(source.shape, strip_rows(source, 1)):
        check_not_too_many(values := values | set(counts_of(truth(strip))), argument("truth"))
    return values - {NO_CLASS}


def classes_to_match(
    truths: Iterable[Case], page: int | None, classes: Sequence[str], are_clusters: bool
) -> list[str]:
    """The truths' classes, padded to the model's number, if the model's names do not say which is which; else none.

    That is so for clusters, and for colours or words of which the truths have none. 0 counts if there is room for it.
    """
    if not are_clusters and all(map(str.isdecimal, classes)):
        return []
    values: set[int] = set()
    for case in truths:
        with (
            suppress(ValueError, OSError),  # the image fails later, with its cause
            open_scenes(case, View(0), Part(page or 0, 1)) as scenes,
        ):
            scene = next(scenes)
            values |= _values_of(cast(Objects, scene.objects).labels, scene.source)
    if len(values) > len(classes):
        values.discard(0)
    names = list(map(str, class_names(np.array(sorted(values))))) if values else []
    if not are_clusters and set(names) & set(classes):
        return []
    if len(names) > len(classes):
        raise InputError(
            f"the {argument('truth')} has more classes than the model's {len(classes)}: {some(names)}"
        )
    return names + ["none"] * (len(classes) - len(names))


def true_classes(truth: Paint, source: ImageSource, classes: Sequence[str]) -> dict[int, int]:
    """The index of the class that each value of the truth names. 0 stands for none, unless it is a class."""
    values, by_name = _values_of(truth, source), {name: k for k, name in enumerate(classes)}
    found = {
        value: index
        for value in values
        if (index := by_name.get(str(value), by_name.get(colour_name(value)))) is not None
    }
    if unknown := sorted(values - set(found) - {0}):
        names = (colour_name(value) if value >= 1 << 16 else value for value in unknown)
        raise ImageError(
            f"its {argument('truth')} has classes that the model lacks: {some(names)}; "
            f"the model has {some(classes, 12)}"
        )
    return found


def confusion_of(
    written: ImageSource, labels: Sequence[int | None], truth: Paint, classes: dict[int, int]
) -> list[list[int]]:
    """An `Outcome.confusion`, from a file with these labels for the classes. Pixels of no true class do not count."""
    count, values = len(labels), sorted(classes)
    given_class, true_class = np.full(1 << 16, count), np.array([classes[value] for value in values], int)
    for k, label in enumerate(labels):
        if label is not None:
            given_class[label] = k
    pairs = np.zeros(count * (count + 1), np.int64)
    for strip in Part().strips(written.shape, strip_rows(written, 1)):
        counts = np.isin(true := truth(strip), values)
        codes = true_class[np.searchsorted(values, true[counts])] * (count + 1)
        pairs += np.bincount(codes + given_class[written.read(strip).planes[counts]], minlength=len(pairs))
    return pairs.reshape(count, -1).tolist()


class Scores(NamedTuple):
    """Over the pixels of all scored images that have both a label and a true class."""

    images: int
    iou: dict[str, float]
    """For each class that occurs: the pixels that have it in both, over those that have it in either."""

    true_share: dict[str, float]
    area_error: dict[str, float]
    """The share that it was given, less its true one."""

    @property
    def mean_iou(self) -> float:
        return float(np.mean(list(self.iou.values())))

    def summary(self) -> dict[str, Any]:
        return {
            "scored_images": self.images,
            "mean_iou": self.mean_iou,
            "iou": self.iou,
            "true_share": self.true_share,
            "area_error": self.area_error,
        }


def _matched(confusion: Array, classes: Sequence[str], true_names: Sequence[str]) -> Array:
    """With each class's row being that of the true class that suits it best, one to one."""
    from scipy.optimize import linear_sum_assignment

    rows = linear_sum_assignment(confusion.T, maximize=True)[1]
    pairs = (f"{name} is {true_names[row]}" for name, row in zip(classes, rows, strict=True))
    inform(
        f"The classes are matched to those of the {argument('truth')} by their overlap: {some(pairs, 12)}."
    )
    return confusion[rows]


def scores_of(
    outcomes: Sequence[Outcome], classes: Sequence[str], true_names: Sequence[str]
) -> Scores | None:
    """Of the images that have a truth. It names those that could not be scored."""
    scored = [outcome for outcome in outcomes if outcome.confusion]
    if held_out := [outcome.file for outcome in scored if outcome.is_held_out]:
        inform(
            f"{len(held_out)} images took part in learning, and are scored by leaving them out: {some(held_out)}."
        )
    if learnt := [outcome.file for outcome in outcomes if outcome.is_held_out and not outcome.confusion]:
        warn(
            f"{len(learnt)} images are not scored, since no model could be learnt without them: {some(learnt)}."
        )
    total = np.sum([outcome.confusion for outcome in scored], axis=0) if scored else np.zeros((1, 1))
    if not total[:, :-1].any():
        return None
    confusion = _matched(total[:, :-1], classes, true_names) if true_names else total[:, :-1]
    both, true, given = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    present = {name: k for k, name in enumerate(classes) if true[k] or given[k]}
    columns = (both / np.maximum(true + given - both, 1), true / true.sum(), (given - true) / true.sum())
    return Scores(
        len(scored), *({name: float(column[k]) for name, k in present.items()} for column in columns)
    )
