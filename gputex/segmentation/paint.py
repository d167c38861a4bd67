"""What a user has painted on an image: strokes, or a class for every pixel."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import TypeAlias

import numpy as np

from gputex.core.arrays import Array
from gputex.core.batch import Box
from gputex.core.errors import InputError

from .canvas import Canvas

MOST_CLASSES = 255
NO_CLASS = -(1 << 62)
"""In paint of which 0 is a class, the value of the pixels that the mask has no data for."""

Paint: TypeAlias = Callable[[Box], Array]
"""Gives the whole numbers that are painted in a box."""

Example: TypeAlias = Callable[[], AbstractContextManager[tuple[Canvas, Paint]]]
"""Opens an image with its paint. It may be called again, so that no image need be held."""


def counts_of(values: Array) -> Counter[int]:
    if values.dtype == np.uint8:
        return Counter(
            {value: count for value, count in enumerate(np.bincount(values.ravel()).tolist()) if count}
        )
    found, counts = np.unique(values, return_counts=True)
    return Counter(dict(zip(map(int, found.tolist()), counts.tolist(), strict=True)))


def check_not_too_many(values: Iterable[int], option: str) -> None:
    if len(set(values)) > MOST_CLASSES:
        raise InputError(
            f"{option} has over {MOST_CLASSES} values; paint each class with one, on a background of 0"
        )


def check_classes(painted: Counter[int], with_data: Iterable[int], option: str) -> None:
    if len(painted) < 2:
        what = f"only one class, {min(painted)}" if painted else "nothing painted"
        raise InputError(
            f"{option} has {what}; paint two classes or more, each with a value or colour of its own"
        )
    if lost := set(painted) - set(with_data):
        raise InputError(f"the {option} of class {min(lost)} lie only where the image has no data")


def colour_name(value: int) -> str:
    return f"#{value % (1 << 24):06x}"


def class_names(values: Array) -> Array:
    """The values; or if they are colours, these as #rrggbb."""
    are_colours = 1 << 16 <= values.max() <= 1 << 24 and values.min() >= 0
    return np.array(list(map(colour_name, values))) if are_colours else values
