"""The objects of a mask, each as a box and the pixels inside it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .batch import Box
from .blocks import lengths_of, overlap, relative_to


class Region(NamedTuple):
    number: int
    name: str
    box: Box
    inside: np.ndarray
    """Booleans in the shape of the box, which are true in the object. Regions may overlap."""

    @property
    def is_empty(self) -> bool:
        """Whether the region has no pixels. Its box is tight, so a box of several pixels always holds some."""
        return bool(self.inside.size == 1 and not self.inside.any())

    @staticmethod
    def empty(ndim: int, number: int = 0, name: str = "") -> "Region":
        """Return a region without pixels."""
        return Region(number, name, (slice(0, 1),) * ndim, np.zeros((1,) * ndim, bool))


def as_labels(regions: Sequence[Region], box: Box) -> np.ndarray:
    """Return a label image of a box, with each region's number. Where regions overlap, the last one counts."""
    numbers = [region.number for region in regions] or [0]
    labels = np.zeros(lengths_of(box), np.result_type(*map(np.min_scalar_type, (min(numbers), max(numbers)))))
    for region in regions:
        if shared := overlap(region.box, box):
            labels[relative_to(shared, box)][region.inside[relative_to(shared, region.box)]] = region.number
    return labels


def find_objects(labels: np.ndarray) -> Iterator[tuple[int, Box]]:
    """Yield each non-zero value of an array of integers with its bounding box, from the lowest value up."""
    from scipy import ndimage

    values = None
    if not labels.size:
        return
    if labels.min() < 0 or labels.max() > 1 << 20:  # SciPy makes a list as long as the largest
        values, codes = np.unique(labels, return_inverse=True)
        labels = codes.reshape(labels.shape) + 1
    for index, box in enumerate(ndimage.find_objects(labels) if labels.any() else []):
        if box is not None and (value := index + 1 if values is None else int(values[index])):
            yield value, box
