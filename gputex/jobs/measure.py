"""Turning one unit of files into rows of features."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..backends.types import Array
from ..features.transformer import TextureTransformer
from ..io.images import open_pages
from ..io.page import EIGHT_BITS, Channel, ImageError, Page
from .invariance import GREY_CHANGES, TURNS, change_grey
from .rows import Failure, Rows
from .units import Unit

_BATCH_PIXELS = 1 << 22


def cause_of(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return "there is not enough memory for it"
    return (
        f"it cannot be read: {error.strerror}"
        if isinstance(error, OSError) and error.strerror
        else str(error)
    )


@dataclass(frozen=True)
class Measure:
    """Everything that a worker needs besides its unit."""

    folder: Path
    features: TextureTransformer
    tile: int | None
    channel: Channel
    variant: str | None = None
    """One of `invariance.VARIANTS`."""

    def __call__(self, unit: Unit) -> Rows:
        files, places = [], []
        failures: list[Failure] = []
        features = [np.empty((0, len(self.features.feature_names())))]
        waiting: list[Array] = []
        pixels = 0
        for name in unit.files:
            for place, sample in self._samples_or_failure(name, failures):
                files.append(name)
                places.append(place)
                waiting.append(np.rot90(sample, TURNS[self.variant]) if self.variant in TURNS else sample)
                pixels += sample.size
                if pixels >= _BATCH_PIXELS:
                    features.append(self.features.transform(waiting))
                    waiting, pixels = [], 0
        if waiting:
            features.append(self.features.transform(waiting))
        index = np.array(files, object), np.array(places, np.int64).reshape(-1, 4)
        return Rows(*index, np.concatenate(features), failures).without_failed_files()

    def _samples_or_failure(
        self, name: str, failures: list[Failure]
    ) -> Iterator[tuple[tuple[int, ...], Array]]:
        try:
            with open_pages(self.folder / name, self.channel) as pages:
                for number, page in enumerate(pages):
                    for row, column, sample in self._samples(page):
                        yield (number, 0, row, column), sample
        except (ValueError, OSError, MemoryError) as error:
            failures.append(Failure(name, cause_of(error)))

    def _samples(self, page: Page) -> Iterator[tuple[int, int, Array]]:
        height, width = page.shape
        if self.tile is None:
            self.features.check_size(page.shape)
        elif self.tile > min(page.shape):
            raise ImageError(f"an image of {height}×{width} pixels is too small for a tile of {self.tile}")
        image = page.pixels
        if self.variant in GREY_CHANGES:
            image = change_grey(image, self.variant, (0, 255) if page.depth == EIGHT_BITS else None)
        if self.tile is None:
            yield 0, 0, image
            return
        for row in range(0, height - self.tile + 1, self.tile):
            for column in range(0, width - self.tile + 1, self.tile):
                yield row, column, image[row : row + self.tile, column : column + self.tile]
