"""What a map's file holds, and what every way of writing it offers."""

import json
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from colorsys import hsv_to_rgb
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gputex.core.arrays import Array
from gputex.core.batch import Box
from gputex.core.blocks import boxes_of, ceil_div

SOFTWARE = "gputex"
"""The text in every map's Software tag, by which a search of a folder knows it."""

_FIRST_COLOURS = "1f77b4 ff7f0e 2ca02c d62728 9467bd 8c564b e377c2 7f7f7f bcbd22 17becf"
"""The ten colours that Matplotlib's plots start with."""


def class_colours(count: int) -> Array:
    """Return (count, 3) colours in 8 bits, as far apart as their number allows."""
    if count <= 10:
        return np.frombuffer(bytes.fromhex(_FIRST_COLOURS), np.uint8).reshape(-1, 3)[:count]
    spread = [hsv_to_rgb(k * 0.618034 % 1, 0.9 - 0.3 * (k % 2), 0.95 - 0.18 * (k % 3)) for k in range(count)]
    return np.round(255 * np.array(spread)).astype(np.uint8)


def colours_for(classes: Sequence[str]) -> Array:
    """Return the classes' colours. Those that were painted in colours, and are named #rrggbb after them, keep them."""
    if all(re.fullmatch("#[0-9a-f]{6}", name) for name in classes):
        return np.frombuffer(bytes.fromhex("".join(name[1:] for name in classes)), np.uint8).reshape(-1, 3)
    return class_colours(len(classes))


class Layout(NamedTuple):
    shape: tuple[int, ...]
    bands: Sequence[str]
    classes: Sequence[str]
    """The names of the classes; empty for a map of values."""

    side: int
    """The side of the blocks in which the map is computed, which are the tiles of a tiled file."""

    labels: Sequence[int] = ()
    """The number that stands for each class, if they do not count from 0."""

    @property
    def numbered_classes(self) -> list[tuple[int, str]]:
        return list(zip(self.labels or range(len(self.classes)), self.classes, strict=True))

    @property
    def dtype(self) -> np.dtype[Any]:
        if not self.classes:
            return np.dtype("<f4")
        return np.dtype("u1" if max(self.labels, default=len(self.classes)) < 256 else "<u2")

    @property
    def nodata(self) -> float:
        """The value that marks no data. A segmentation has 0, or if that is a class the largest number that is none."""
        if self.labels:
            return next(k for k in (0, *range(np.iinfo(self.dtype).max, 0, -1)) if k not in self.labels)
        return np.iinfo(self.dtype).max if self.classes else np.nan

    @property
    def colour_table(self) -> np.ndarray:
        """The (values, 3) colours of a map of classes, in 8 bits."""
        table = np.zeros((np.iinfo(self.dtype).max + 1, 3), np.uint8)
        table[[number for number, _ in self.numbered_classes]] = colours_for(self.classes)
        return table

    @property
    def is_tiled(self) -> bool:
        """Whether the file is in tiles. A single band is in strips, since ImageJ opens no tiles."""
        return len(self.bands) > 1

    @property
    def needs_bigtiff(self) -> bool:
        return math.prod(self.shape) * len(self.bands) * self.dtype.itemsize > 3 << 30

    def blocks(self) -> list[Box]:
        return boxes_of(self.shape, (self.side,) * len(self.shape))

    def stored(self, values: np.ndarray) -> Array:
        """Return (rows, columns, bands) values as the file stores them. The class -1 becomes nodata."""
        if self.labels:
            return np.array([*self.labels, self.nodata], self.dtype)[values]
        return (np.where(values < 0, self.nodata, values) if self.classes else values).astype(self.dtype)

    @property
    def strip_rows(self) -> int:
        """The rows of a strip. ImageJ misreads the lengths of exactly two short strips, so those make one."""
        return self.shape[0] if self.shape[0] <= 2 * self.side else self.side

    def strips(self, blocks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        """Yield the blocks, joined into strips."""
        across, down = ceil_div(self.shape[1], self.side), ceil_div(self.strip_rows, self.side)
        for _ in range(0, self.shape[0], self.strip_rows):
            yield np.concatenate([np.concatenate(list(islice(blocks, across)), axis=1) for _ in range(down)])


def printable_name(name: str) -> str:
    """Return a name with spaces for its control characters, which XML has no way to write."""
    return "".join(c if c.isprintable() else " " for c in name)


@dataclass(frozen=True)
class MapWriter(ABC):
    layout: Layout
    settings: Mapping[str, Any]

    @property
    def description(self) -> str:
        labels = {"labels": list(self.layout.labels)} if self.layout.labels else {}
        names = {"bands": list(self.layout.bands), "classes": list(self.layout.classes)}
        return json.dumps({**names, **labels, **self.settings})

    @property
    def tile_and_stride(self) -> tuple[int, int]:
        """The tile and the stride, which say where the map's pixels lie on the image's."""
        return (1, 1) if self.settings.get("full_size") else (self.settings["tile"], self.settings["stride"])

    def blocks(self) -> Sequence[Box]:
        """Return the blocks that `write` takes, in order."""
        return self.layout.blocks()

    def encoder(self) -> Callable[[np.ndarray], Any]:
        """Return the function that a worker applies to a block's values before `write` gets them."""
        return self.layout.stored

    @abstractmethod
    def write(self, path: Path, blocks: Iterator[Any]) -> None:
        """Write the map from the encoded values of each of its `blocks`."""
