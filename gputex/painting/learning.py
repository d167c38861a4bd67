"""What the window does in the background: learning from all strokes, and labelling the image that it shows."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gputex.core.errors import InputError
from gputex.models.segmenter import ImageSegmenter
from gputex.models.segmenting import Withheld

Examples = Sequence[tuple[Path | np.ndarray, np.ndarray]]
"""Images, each with a copy of its strokes."""


class Learnt(NamedTuple):
    model: ImageSegmenter
    examples: Examples
    settings: Mapping[str, Any]

    def is_from(self, examples: Examples, settings: Mapping[str, Any]) -> bool:
        pairs = zip(self.examples, examples, strict=False)
        are_same = all(old[0] is new[0] and np.array_equal(old[1], new[1]) for old, new in pairs)
        return are_same and len(examples) == len(self.examples) and settings == self.settings


class Result(NamedTuple):
    learnt: Learnt
    labels: np.ndarray
    confidence: np.ndarray
    shares: dict[int, float]
    note: str


def segmented(
    image: Path | np.ndarray, examples: Examples, settings: Mapping[str, Any], last: Learnt | None
) -> Result:
    """Label an image. The ``last`` model serves again unless the strokes or the settings have changed."""
    if not examples:
        raise InputError("paint a stroke on each class first, each with a label of its own")
    if not (last and last.is_from(examples, settings)):
        images, strokes = map(list, zip(*examples, strict=True))
        last = Learnt(ImageSegmenter(**settings).fit(images, strokes), examples, settings)
    note = ""
    try:
        probabilities = last.model.predict_proba(image)
    except Withheld as withheld:
        probabilities = last.model.predict_proba(image, guard=False)
        note = f"gputex segment would withhold this image as {withheld.note}. Paint some strokes on it."
    classes = last.model.classes_
    labels = np.zeros(probabilities.shape[:-1], np.min_scalar_type(classes.max()))
    confidence = np.zeros(labels.shape, np.float32)
    for label, of_class in zip(classes, np.moveaxis(probabilities, -1, 0), strict=True):
        labels[of_class > confidence] = label
        np.fmax(confidence, of_class, out=confidence)
    counts = np.bincount(labels.ravel(), minlength=classes.max() + 1)[classes]
    return Result(
        last, labels, confidence, dict(zip(classes.tolist(), counts / counts.sum(), strict=True)), note
    )
