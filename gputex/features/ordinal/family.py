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


def _probe(run: Callable[..., Array], xp: Module, dtype: str, masked: bool) -> list[Array]:
    images, mask = noise((2, 40, 45), 256 if dtype == "uint8" else 1 << 16, dtype), np.ones((2, 40, 45), bool)
    images[1] = np.sort(images[1], axis=0)  # for the codes of smooth places
    mask[0, 3, 7] = mask[1, 30:, 35:] = False
    return [
        run(xp.asarray(images), xp.asarray(mask) if masked else None, at_once, 1) for at_once in (1, 4096)
    ]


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


# A volume's three families of slices as one flat image, so that their ranks, means and histograms are pooled.
#
# Each voxel is in it three times, which leaves its share of smaller and of larger voxels as it is.


def mosaic_size(size: Sequence[int]) -> tuple[int, int]:
    """Each slice has its longer side across, and is followed by a masked row."""
    short, middle, long = sorted(size)
    return short * (middle + 1) + middle * (short + 1) + long * (short + 1), long


def all_slices(xp: Module, volumes: Array, mask: Array | None) -> tuple[Array, Array]:
    """(n, H, W) images in the same order as the (n, D, H, W) volumes, and their mask."""
    keys, n = ordered_integers(xp, volumes), len(volumes)
    short, middle, long = (1 + int(axis) for axis in np.argsort(volumes.shape[1:], kind="stable"))
    shape = (n, *mosaic_size(volumes.shape[1:]))
    images, inside, top = xp.zeros(shape, keys.dtype), xp.zeros(shape, bool), 0
    for axes in [(0, short, middle, long), (0, middle, short, long), (0, long, short, middle)]:
        _, slices, rows, columns = (volumes.shape[axis] for axis in axes)
        stacked_rows = slice(top, top := top + slices * (rows + 1))
        for target, source in [(images, keys), (inside, mask)]:
            view = target[:, stacked_rows].reshape(n, slices, rows + 1, -1)
            view[:, :, :rows, :columns] = True if source is None else source.transpose(axes)
    return images, inside


SMALLEST_SIDE = 2 * max(SCALES.values()) + 1
_MOST_RANKED = (1 << 31) - (1 << 16)
"""The kernels count an image's pixels in 32 bits, and round that number up to whole blocks."""

_BIN_NAMES = [f"{name}_{k}" for name, bins in HISTOGRAMS.items() for k in range(bins)]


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
    return compute_family(
        Ordinal(ndim=ndim), images, mask, Placement(backend, n_jobs), channel_axis, flat=True
    )


@dataclass(eq=False)
class Ordinal(OrdinalSettings, Family):
    order_only = is_histogram = True
    launches = 8

    def axes(self) -> dict[str, list[str]]:
        return {"scale": [f"{sigma:g}" for sigma in SCALES][:-1], "bin": _BIN_NAMES}

    def check_size(self, size: tuple[int, ...]) -> None:
        if sorted(size)[-2] < SMALLEST_SIDE:
            raise ValueError(
                f"{sized(size)} is too small for ordinal features, which need {SMALLEST_SIDE}×{SMALLEST_SIDE}"
            )

    def check_limit(self, size: tuple[int, ...]) -> None:
        if math.prod(mosaic_size(size) if len(size) == 3 else size) > _MOST_RANKED:
            raise UnfitValuesError(
                f"{sized(size)} is too large for ordinal features, which take 2.1 billion pixels, or volumes of "
                "about 700 million voxels; cut it into tiles"
            )

    def overhead(self) -> int:
        return 1024

    def compute(self, backend: Backend, images: Array, mask: Array | None, geometry: Geometry) -> Array:
        if self.ndim == 3:
            images, mask = all_slices(backend.xp, images, mask)
        return features(backend, images, mask, 2 * backend.chunk_pixels, backend.parallelism())
