"""Gathering samples into batches that are worth computing."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gputex.backends.registry import Placement
from gputex.core.arrays import Array
from gputex.core.batch import ImageBatch
from gputex.features.batching import Stack, compute_stacks, stacks_of
from gputex.features.sets import FeatureSet

from .samplers import Samples

_BATCH_PIXELS = 1 << 22
_GRID_PIXELS = 1 << 18
"""The tiles of a smaller image wait for those of others."""


def _contiguous(images: ImageBatch) -> ImageBatch:
    return images.with_arrays(np.ascontiguousarray)


class Batch(NamedTuple):
    """Consecutive samples: a grid of tiles as it is, or the stacks in which separate images are computed."""

    samples: int
    pixels: ImageBatch | list[Stack]

    def joined(self) -> "Batch":
        """Return it in contiguous arrays, which leaves its receiver the least to do."""
        if isinstance(self.pixels, ImageBatch):
            return Batch(self.samples, _contiguous(self.pixels))
        return Batch(
            self.samples, [stack._replace(images=_contiguous(stack.pixels())) for stack in self.pixels]
        )

    @property
    def pixel_bytes(self) -> int:
        """Those of a batch that is `joined`."""
        parts = [self.pixels] if isinstance(self.pixels, ImageBatch) else map(Stack.pixels, self.pixels)
        return sum(part.data.nbytes for part in parts)

    def features(self, features: FeatureSet, placement: Placement, lenient: bool) -> Array:
        if isinstance(self.pixels, ImageBatch):
            return features.compute(self.pixels, placement).reshape(self.samples, -1)
        return compute_stacks(features, self.pixels, self.samples, placement, lenient=lenient)


class Batcher:
    """Passes each batch to ``take`` once it is full."""

    def __init__(
        self, features: FeatureSet, on_gpu: bool, as_regions: bool, take: Callable[[Batch], None]
    ) -> None:
        self._features = features
        self._on_gpu = on_gpu
        self._as_regions = as_regions
        self._take = take
        self._most_pixels = 4 * _BATCH_PIXELS if on_gpu else _BATCH_PIXELS
        self._waiting: list[ImageBatch] = []
        self._pixels = 0

    def add(self, samples: Samples) -> None:
        images = samples.images
        if not images.batch_shape:
            self._waiting.append(images)
        elif images.data.size < _GRID_PIXELS:
            self._waiting += [image for _, image in samples.each()]
        else:
            self.flush()
            self._take(Batch(len(samples.places), images))
            return
        self._pixels += images.data.size
        if self._pixels >= self._most_pixels:
            self.flush()

    def flush(self) -> None:
        if self._waiting:
            stacks = stacks_of(self._features, self._waiting, self._on_gpu, self._as_regions)
            self._take(Batch(len(self._waiting), stacks))
        self._waiting = []
        self._pixels = 0
