"""The angle measure technique in one, two and three dimensions."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from gputex.backends.backend import Backend
from gputex.backends.primitive import Primitive, noise
from gputex.backends.registry import Placement
from gputex.core.arrays import Array, Module
from gputex.core.batch import Geometry
from gputex.core.blocks import ceil_div
from gputex.core.errors import InputError
from gputex.core.keys import ordered_integers
from gputex.core.messages import argument, sized
from gputex.features.common.array import ordered_sum
from gputex.features.common.intensities import lows_and_spans
from gputex.features.common.pairs.counting import DIRECTION_NAMES
from gputex.features.docstrings import documented
from gputex.features.family import Family
from gputex.features.inputs import as_array
from gputex.features.requests import compute_family

from . import array, cuda
from .sampling import angles, canvas, circle_sums, largest_scale, margins, triple_table
from .settings import AMTSettings


def _probe(run: Callable[..., Array], xp: Module, dtype: str, masked: bool, stacked: bool) -> list[Array]:
    images = xp.asarray(noise((2, 13, 14), 256, dtype))
    gains = xp.full(2, 255 / 999)
    mask = xp.asarray(noise((2, 13, 14), 9, np.uint8) > 0) if masked else None
    settings = AMTSettings(2, (1,), ndim=3) if stacked else AMTSettings(2, (1, 5), directions=3)
    table = triple_table(settings, (3, 4, 14) if stacked else (13, 14))
    sums = [run(images, mask, gains, table, samples) for samples in (40, 0)]
    return [totals / xp.maximum(totals[..., 2:], 1.0) for totals in sums]


angle_sums = Primitive(
    array.angle_sums,
    cpu=".cpu:angle_sums",
    cuda=cuda.angle_sums,
    probe=_probe,
    case_of=lambda images, mask, _, table, __: (images.dtype.name, mask is not None, cuda.has_gaps(table)),
    cases=list(product(("uint8", "uint16", "float64"), (False, True), (False, True))),
    tolerance=1e-4,
)
"""The images are contiguous uint8, uint16 or float64, and the table stays on the host."""


def _mirrored(xp: Module, values: Array, widths: tuple[int, ...]) -> Array:
    for axis, margin in enumerate(widths, 1):
        if margin:
            index = xp.asarray(np.pad(np.arange(values.shape[axis]), margin, "reflect"))
            values = xp.take(values, index, axis=axis)
    return values


def _spectra(backend: Backend, images: Array, mask: Array | None, settings: AMTSettings) -> Array:
    """Return MA and MY as (n, 2, angles, scales), with NaN where no triple fits the mask."""
    xp = backend.xp
    n = len(images)
    gains = 255 / lows_and_spans(xp, images, mask, settings.value_range)[1]
    if images.dtype == np.int16 and settings.ndim == 3:
        images = ordered_integers(xp, images)  # only differences matter, and this takes no more memory
    elif images.dtype not in (np.uint8, np.uint16):
        images = images.astype(np.float64, copy=False)
        images = images if mask is None else xp.where(mask, images, 0.0)
    lengths = canvas(settings, images.shape[1:])

    def laid_out(values: Array) -> Array:
        """Return the canvas with its border, a volume's slices standing one below the other."""
        values = _mirrored(xp, values.reshape(n, *lengths), margins(settings))
        return xp.ascontiguousarray(values).reshape(n, -1, values.shape[-1])

    images = laid_out(images)
    mask = None if mask is None else laid_out(mask)
    table = triple_table(settings, lengths)
    curves, betas = angles(settings)[0].shape
    samples = ceil_div(settings.samples or 0, betas)
    if settings.geometry == "circle":
        sums = circle_sums(xp, images, mask, gains, table, samples)
    else:
        worth_spreading = n * len(table) * (samples if samples and mask is None else images[0].size) > 1 << 22
        count = min(backend.parallelism(), len(table)) if worth_spreading else 1
        pieces = np.array_split(table, count) if count > 1 else [table]  # a GPU keeps its copy of this object
        parts = backend.spread(lambda piece: angle_sums(backend, images, mask, gains, piece, samples), pieces)
        sums = parts[0] if len(parts) == 1 else xp.concatenate(parts, axis=1)

    sums = sums.reshape(n, curves, -1, betas, 3)
    # β goes first in memory, so that adding over it works on long runs.
    sums = xp.ascontiguousarray(sums.transpose(3, 0, 4, 1, 2)).transpose(1, 2, 3, 4, 0)
    counts = sums[:, 2:]
    used = (counts > 0).sum(axis=-1)
    means = ordered_sum(xp, sums[:, :2] / xp.maximum(counts, 1.0)) / xp.maximum(used, 1)
    return xp.where(used > 0, means, np.nan)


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
    scale = max(family.scales)
    largest = largest_scale(family, size)
    if scale > largest:
        advice = f"the largest that fits is {largest}" if largest > 0 else "no scale fits"
        return f"{sized(size)} is too small for the scale {scale}; {advice}"
    axes = zip(canvas(family, size), margins(family), strict=True)
    if math.prod(length + 2 * margin for length, margin in axes) >= 1 << 31:
        return "AMT takes images of fewer than 2³¹ pixels, the reflected border included"
    return None


@dataclass(unsafe_hash=True)
class AngleMeasure(AMTSettings, Family):
    """The AMT family. Equal settings hash alike, so that they share their cached table of triples."""

    tolerance = 1e-4
    launches = 25

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.geometry == "circle" and self.mode != 0:
            circle = argument("amt.geometry", '"circle"')
            raise InputError(f"{circle} follows a curve, so it needs {argument('amt.mode', 0)}")
        if self.ndim == 3 and self.mode in (1, 2) and self.directions != AMTSettings.directions:
            directions = argument("amt.directions")
            raise InputError(f"Modes 1 and 2 go along a volume's 13 axes; leave out {directions}")

    def axes(self) -> dict[str, list[str]]:
        beta, gamma = (degrees[:, 0] for degrees in angles(self))
        of_volume = [f"axis{name}" for name in DIRECTION_NAMES[3]]
        along = of_volume if self.ndim == 3 else [f"beta{b:g}" for b in beta]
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
        return np.size(angles(self)[0]) * len(self.scales) + (self.samples or 0)

    def compute(self, backend: Backend, images: Array, mask: Array | None, geometry: Geometry) -> Array:
        return _spectra(backend, images, mask, self)
