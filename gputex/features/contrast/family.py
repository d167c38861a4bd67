"""What ranks leave out: how strongly, and how evenly, an image's values vary."""

import math
from collections.abc import Callable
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
from gputex.core.messages import sized
from gputex.features.docstrings import documented
from gputex.features.family import Family
from gputex.features.requests import compute_family

from . import array, cuda
from .settings import ContrastSettings

_SMALLEST_SIDE = 3 * array.SIDES[-1]


def _probe(run: Callable[..., Array], xp: Module, dtype: str, masked: bool) -> list[Array]:
    stacks = noise((2, 2, 91, 101), 256, dtype)
    mask = np.ones(stacks.shape, bool)
    mask[0, 0, 3, 7] = mask[1, :, 30:, 35:] = False
    return [run(xp.asarray(stacks), xp.asarray(mask) if masked else None)]


features = Primitive(
    array.features,
    cpu=".cpu:features",
    cuda=cuda.features,
    probe=_probe,
    case_of=lambda stacks, mask: (cuda.pixel_type(stacks.dtype), mask is not None),
    cases=list(product(("uint8", "uint16", "float64"), (False, True))),
)
"""The stacks and the mask are contiguous."""


@documented(ContrastSettings)
def contrast_features(
    images: Any,
    *,
    mask: Any = None,
    channel_axis: int | None = None,
    ndim: int = 2,
    backend: str = "auto",
    n_jobs: int | None = None,
) -> Array:
    """The relative deviation, skewness and kurtosis of an image, and four statistics of its slopes at two sizes.

    Parameters
    ----------
    images : (..., H, W) array
        Of any real or bool dtype. The least size is 12×12.
    $mask
    $channel_axis
    $ndim
    $placement

    Returns
    -------
    (..., 11) float64 array
        NaN where the mask leaves no room.

    Notes
    -----
    A gain changes none of them, and an offset only the first. A volume has the mean over its three planes, in each of
    which its slices are pooled.

    References
    ----------
    $references

    Examples
    --------
    >>> image = np.random.default_rng(0).random((32, 32))
    >>> np.allclose(contrast_features(image, backend="numpy"), contrast_features(7 * image.T, backend="numpy"))
    True
    """
    return compute_family(Contrast(ndim=ndim), images, mask, Placement(backend, n_jobs), channel_axis)


@dataclass(eq=False)
class Contrast(ContrastSettings, Family):
    cpu_nanoseconds = 1
    launches = 5

    def axes(self) -> dict[str, list[str]]:
        return {"statistic": list(array.NAMES)}

    def check_size(self, size: tuple[int, ...]) -> None:
        if sorted(size)[-2] < _SMALLEST_SIDE:
            needed = f"{_SMALLEST_SIDE}×{_SMALLEST_SIDE}"
            raise ValueError(f"{sized(size)} is too small for contrast features, which need {needed}")

    def check_limit(self, size: tuple[int, ...]) -> None:
        if math.prod(size) >= 1 << 32:
            raise UnfitValuesError(f"{sized(size)} is too large for contrast features; cut it into tiles")

    def ignores_padding(self) -> bool:
        return self.ndim == 2  # a volume is also cropped at its start, which would move the squares

    def pads_to_the_bit(self) -> bool:
        return False

    def compute(self, backend: Backend, images: Array, mask: Array | None, geometry: Geometry) -> Array:
        if self.ndim == 2:
            return features(backend, images[:, None], None if mask is None else mask[:, None])
        xp = backend.xp

        def across(axis: int, volumes: Array | None) -> Array | None:
            return None if volumes is None else xp.ascontiguousarray(xp.moveaxis(volumes, axis, 1))

        axes = [axis for axis in (1, 2, 3) if min(np.delete(images.shape, [0, axis])) >= _SMALLEST_SIDE]
        found = xp.stack([features(backend, across(axis, images), across(axis, mask)) for axis in axes])
        counts = (~xp.isnan(found)).sum(axis=0)
        return xp.where(xp.isnan(found), 0, found).sum(axis=0) / xp.where(counts > 0, counts, np.nan)
