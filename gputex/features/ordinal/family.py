"""A texture descriptor that depends on the pixels' order alone, and hardly on the image's rotation."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from gputex.backends.backend import Backend
from gputex.backends.primitive import Primitive, noise
from gputex.backends.registry import Placement
from gputex.core.arrays import Array, Module
from gputex.core.batch import Geometry
from gputex.core.errors import UnfitValuesError
from gputex.core.keys import ordered_integers
from gputex.core.messages import sized
from gputex.features.docstrings import documented
from gputex.features.family import Family
from gputex.features.requests import compute_family

from . import array, cuda
from .array import HISTOGRAMS, SCALES
from .settings import OrdinalSettings

_SMALLEST_SIDE = 2 * max(SCALES.values()) + 1
_MOST_RANKED = (1 << 31) - (1 << 16)
"""The kernels count an image's pixels in 32 bits, and round that number up to whole blocks."""

_BIN_NAMES = [f"{name}_{k}" for name, bins in HISTOGRAMS.items() for k in range(bins)]


def _probe(run: Callable[..., Array], xp: Module, dtype: str, masked: bool) -> list[Array]:
    images = noise((2, 40, 45), 256 if dtype == "uint8" else 1 << 16, dtype)
    mask = np.ones((2, 40, 45), bool)
    images[1] = np.sort(images[1], axis=0)  # for the codes of smooth places
    mask[0, 3, 7] = mask[1, 30:, 35:] = False
    inside = xp.asarray(mask) if masked else None
    return [run(xp.asarray(images), inside, at_once, 1) for at_once in (1, 4096)]


features = Primitive(
    array.features,
    cpu=".cpu:features",
    cuda=cuda.features,
    probe=_probe,
    case_of=lambda images, mask, *_: (cuda.key_type(images.dtype), mask is not None),
    cases=[
        *product(("uint8", "uint16", "int32"), (False, True)),
        *product(("uint32", "int64", "uint64"), (False,)),
    ],
    tolerance=0,
)
"""The images and the mask are contiguous."""


def _mosaic_size(size: Sequence[int]) -> tuple[int, int]:
    """Return the size of a volume's `_mosaic`. Each slice has its longer side across, and a masked row after it."""
    short, middle, long = sorted(size)
    return short * (middle + 1) + middle * (short + 1) + long * (short + 1), long


def _mosaic(xp: Module, volumes: Array, mask: Array | None) -> tuple[Array, Array]:
    """Return each volume's three families of slices as one flat image of keys in the same order, and its mask.

    That pools their ranks, means and histograms. Each voxel is in it three times, which leaves its share of smaller and
    of larger voxels as it is.
    """
    keys = ordered_integers(xp, volumes)
    n = len(volumes)
    short, middle, long = (1 + int(axis) for axis in np.argsort(volumes.shape[1:], kind="stable"))
    shape = (n, *_mosaic_size(volumes.shape[1:]))
    images = xp.zeros(shape, keys.dtype)
    inside = xp.zeros(shape, bool)
    top = 0
    for axes in [(0, short, middle, long), (0, middle, short, long), (0, long, short, middle)]:
        _, slices, rows, columns = (volumes.shape[axis] for axis in axes)
        stacked_rows = slice(top, top := top + slices * (rows + 1))
        for target, source in [(images, keys), (inside, mask)]:
            view = target[:, stacked_rows].reshape(n, slices, rows + 1, -1)
            view[:, :, :rows, :columns] = True if source is None else source.transpose(axes)
    return images, inside


@documented(OrdinalSettings)
def ordinal_features(
    images: Any,
    *,
    mask: Any = None,
    channel_axis: int | None = None,
    ndim: int = 2,
    backend: str = "auto",
    n_jobs: int | None = None,
) -> Array:
    """Joint histograms of the local shape of an image's ranks, at several scales.

    Parameters
    ----------
    images : (..., H, W) array
        Any real or bool dtype. The least size is 19×19; 32×32 or more is advisable.
    $mask
    $channel_axis
    $ndim
    $placement

    Returns
    -------
    (..., 936) float64 array
        Weighted square roots of frequencies. Scale them as one block, as `make_classifier` does, and never
        bin by bin. A histogram for which the mask leaves no room is NaN.

    Notes
    -----
    Strictly increasing grey maps, quarter turns and flips leave the result the same to the bit. Other rotations
    change it little, because it is made of invariants of Gaussian derivatives. A volume is ranked as a whole, and
    the histograms of its slices in all three planes are pooled.

    References
    ----------
    $references

    Examples
    --------
    >>> import numpy as np
    >>> image = np.random.default_rng(0).random((32, 32))
    >>> features = ordinal_features(image, backend="numpy")
    >>> features.shape, np.array_equal(features, ordinal_features(np.exp(image.T), backend="numpy"))
    ((936,), True)
    """
    family = Ordinal(ndim=ndim)
    return compute_family(family, images, mask, Placement(backend, n_jobs), channel_axis, flat=True)


@dataclass(eq=False)
class Ordinal(OrdinalSettings, Family):
    order_only = is_histogram = True
    launches = 8

    def axes(self) -> dict[str, list[str]]:
        return {"scale": [f"{sigma:g}" for sigma in SCALES][:-1], "bin": _BIN_NAMES}

    def check_size(self, size: tuple[int, ...]) -> None:
        if sorted(size)[-2] < _SMALLEST_SIDE:
            needed = f"{_SMALLEST_SIDE}×{_SMALLEST_SIDE}"
            raise ValueError(f"{sized(size)} is too small for ordinal features, which need {needed}")

    def check_limit(self, size: tuple[int, ...]) -> None:
        if math.prod(_mosaic_size(size) if len(size) == 3 else size) > _MOST_RANKED:
            raise UnfitValuesError(
                f"{sized(size)} is too large for ordinal features, which take 2.1 billion pixels, or volumes of "
                "about 700 million voxels; cut it into tiles"
            )

    def overhead(self) -> int:
        return 1024

    def compute(self, backend: Backend, images: Array, mask: Array | None, geometry: Geometry) -> Array:
        if self.ndim == 3:
            images, mask = _mosaic(backend.xp, images, mask)
        return features(backend, images, mask, 2 * backend.chunk_pixels, backend.parallelism())
