"""A texture descriptor that depends on the pixels' order alone, and hardly on the image's rotation."""

import math
from dataclasses import dataclass
from typing import Any

from gputex.backends.backend import Backend
from gputex.backends.registry import Placement
from gputex.core.arrays import Array
from gputex.core.batch import Geometry
from gputex.core.errors import UnfitValuesError
from gputex.core.messages import sized
from gputex.features.docstrings import documented
from gputex.features.family import Family
from gputex.features.requests import compute_family

from . import primitives
from .array import HISTOGRAMS, SCALES
from .settings import OrdinalSettings
from .volumes import all_slices, mosaic_size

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
        return primitives.features(backend, images, mask, 2 * backend.chunk_pixels, backend.parallelism())
