"""The angle measure technique in one, two and three dimensions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from gputex.backends.backend import Backend
from gputex.backends.registry import Placement
from gputex.core.arrays import Array
from gputex.core.batch import Geometry
from gputex.core.errors import InputError
from gputex.core.messages import argument, sized
from gputex.features.common.pairs.volumes import DIRECTION_NAMES
from gputex.features.docstrings import documented
from gputex.features.family import Family
from gputex.features.inputs import as_array
from gputex.features.requests import compute_family

from . import sampling
from .compute import spectra
from .settings import AMTSettings


@documented(AMTSettings)
def amt(
    images: Any,
    mode: int = 3,
    scales: Sequence[int] = range(1, 31),
    *,
    samples: int | None = 1000,
    seed: int = 0,
    directions: int = 4,
    border: str = "inside",
    step: str = "euclidean",
    geometry: str = "linear",
    value_range: Any = None,
    mask: Any = None,
    channel_axis: int | None = None,
    ndim: int = 2,
    backend: str = "auto",
    n_jobs: int | None = None,
) -> Array:
    """The mean angle (MA) and the mean difference (MY) of triples of pixels, by scale.

    Parameters
    ----------
    images : (..., H, W) array
        In Mode 0 a 1-D signal is taken as a one-row image.
    $settings
    $mask
    $channel_axis
    $ndim
    $placement

    Returns
    -------
    (..., 2, angles, scales) float64 array
        MA in degrees, then MY. NaN where no triple fits the mask.

    Notes
    -----
    With the intensities o, a and b, the angle is ``|atan((a − o)/s) − atan((b − o)/s)|`` and the difference
    ``|a − b|``.
    The intensity range is first mapped to 0..255, without clipping. In a volume, Modes 1 and 2 go along its 13 axes,
    and Mode 3 is the mean over its three families of planes.

    References
    ----------
    $references

    Examples
    --------
    >>> amt(np.arange(9, dtype=np.uint8), 0, [1, 2], backend="numpy").round(6).tolist()
    [[[90.0, 90.0]], [[2.0, 4.0]]]
    """
    family = AngleMeasure.from_arguments(locals())
    if family.takes_signals() and (signal := as_array(images, channel_axis, family.ndim)).ndim == 1:
        images = signal[(None,) * (family.ndim - 1)]
    return compute_family(family, images, mask, Placement(backend, n_jobs), channel_axis)


@lru_cache(maxsize=256)
def _size_fault(family: "AngleMeasure", size: tuple[int, ...]) -> str | None:
    scale, largest = max(family.scales), sampling.largest_scale(family, size)
    if scale > largest:
        advice = f"the largest that fits is {largest}" if largest > 0 else "no scale fits"
        return f"{sized(size)} is too small for the scale {scale}; {advice}"
    axes = zip(sampling.canvas(family, size), sampling.margins(family), strict=True)
    if math.prod(length + 2 * margin for length, margin in axes) >= 1 << 31:
        return "AMT takes images of fewer than 2³¹ pixels, the reflected border included"
    return None


@dataclass(unsafe_hash=True)
class AngleMeasure(AMTSettings, Family):
    """Equal settings hash alike, so that they share their cached table of triples."""

    tolerance = 1e-4
    launches = 25

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.geometry == "circle" and self.mode != 0:
            circle = argument("amt.geometry", '"circle"')
            raise InputError(f"{circle} follows a curve, so it needs {argument('amt.mode', 0)}")
        if self.ndim == 3 and self.mode in (1, 2) and self.directions != AMTSettings.directions:
            raise InputError(
                f"Modes 1 and 2 go along a volume's 13 axes; leave out {argument('amt.directions')}"
            )

    def axes(self) -> dict[str, list[str]]:
        beta, gamma = (angles[:, 0] for angles in sampling.angles(self))
        along = (
            [f"axis{name}" for name in DIRECTION_NAMES[3]] if self.ndim == 3 else [f"beta{b:g}" for b in beta]
        )
        names = {2: along, 3: [f"gamma{g:g}" for g in gamma]}
        return {
            "measure": ["ma", "my"],
            "angle": names.get(self.mode, [f"mode{self.mode}"]),
            "scale": [f"s{scale}" for scale in self.scales],
        }

    def has_directions(self) -> bool:
        return True  # in Modes 1 and 3 only through the origins that are sampled

    def check_size(self, size: tuple[int, ...]) -> None:
        if fault := _size_fault(self, size):
            raise ValueError(fault)

    def ignores_padding(self) -> bool:
        return self.mode != 0 and self.border == "inside"

    def pads_to_the_bit(self) -> bool:
        return False

    def takes_signals(self) -> bool:
        return self.mode == 0

    def overhead(self) -> int:
        return np.size(sampling.angles(self)[0]) * len(self.scales) + (self.samples or 0)

    def compute(self, backend: Backend, images: Array, mask: Array | None, geometry: Geometry) -> Array:
        return spectra(backend, images, mask, self)
