"""Replacing an image's values by their ranks, which no change of gain, offset or gamma alters."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gputex.backends.backend import Backend, resident
from gputex.core.arrays import Array, array_module, as_float64
from gputex.core.batch import Box, ImageBatch
from gputex.core.blocks import starts_of, whole_box
from gputex.pipeline.tables.digests import digest_of

from .array import Planes
from .features import in_box, pyramid, smoothed

_STEPS = 1024
_DIGESTED = 4096


@dataclass(frozen=True)
class RankTable:
    edges: Array
    """The least value of each step but the first."""

    ranks: Array
    """Of each step, with a mean of 0 and a deviation of about 1."""

    @staticmethod
    def of(values: Array) -> "RankTable":
        ordered = np.sort(values, axis=None) if values.size else np.zeros(1)
        edges = np.unique(ordered[np.arange(_STEPS) * len(ordered) // _STEPS])[1:]
        ends = np.r_[0, np.searchsorted(ordered, edges), len(ordered)] / len(ordered)
        return RankTable(edges, ((ends[:-1] + ends[1:] - 1) * np.sqrt(3)).astype(np.float32))

    def __call__(self, values: Array) -> Array:
        xp = array_module(values)
        if values.dtype.kind == "u" and values.dtype.itemsize <= 2:
            return xp.take(
                resident(xp, self._of_bytes if values.dtype == np.uint8 else self._of_words), values
            )
        steps = xp.searchsorted(resident(xp, self.edges), as_float64(values), "right")
        return xp.take(resident(xp, self.ranks), steps)

    @cached_property
    def _of_bytes(self) -> Array:
        return self(np.arange(1 << 8))

    @cached_property
    def _of_words(self) -> Array:
        return self(np.arange(1 << 16))


def own_tables(sample: Array) -> list[RankTable]:
    """One for all channels, so that they keep their order within each pixel."""
    return [RankTable.of(sample)] * len(sample)


def shared_tables(samples: Sequence[Array]) -> list[RankTable]:
    """One for each channel, over several images, for values that mean the same in all of them."""
    return list(map(RankTable.of, np.concatenate(samples, axis=1)))


def digests_of_sample(sample: np.ndarray) -> tuple[str, str]:
    """Return the digest by which an image is known again, whatever its gain; and the one that model format 3 has.

    That one covers only the top of the image.
    """
    table = RankTable.of(sample)
    ranks = table(sample[:, None, :: sample.shape[1] // _DIGESTED | 1])
    of_top = hashlib.sha256(table(sample[:, :_DIGESTED]).tobytes()).hexdigest()[:16]
    return str(digest_of(ImageBatch(ranks))), of_top


def _filled(backend: Backend, ranks: Array, valid: Array) -> Array:
    """Pixels without data take the mean of their neighbours, near or else far; or else the median."""
    xp, box = backend.xp, whole_box(valid.shape)
    sums = pyramid(backend, Planes(0, xp.concatenate([ranks * valid, valid[None].astype(np.float32)])), 3)
    guess = np.float32(0)
    for level in (3, 0):
        local = in_box(backend, [smoothed(backend, sums[level])], box).reshape(-1, *valid.shape)
        guess = (local[:-1] + np.float32(0.01) * guess) / (local[-1] + np.float32(0.01))
    return xp.where(valid, ranks, guess)


def ranked(
    backend: Backend, image: ImageBatch, box: Box, tables: Sequence[RankTable], valid: Array
) -> Planes:
    """``image`` holds that box of the whole, and ``valid`` says on the host where it has data."""
    xp = backend.xp
    ranks = xp.stack(
        [table(values) for table, values in zip(tables, image.on(xp).channel_planes, strict=True)]
    )
    return Planes(
        0, ranks if valid.all() else _filled(backend, ranks, xp.asarray(valid)), tuple(starts_of(box))
    )
