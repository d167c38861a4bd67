"""How bright a region is in the image's own units, and how large."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gputex.backends.backend import Backend
from gputex.backends.primitive import Primitive, noise
from gputex.backends.registry import Placement
from gputex.core.arrays import Array, Module
from gputex.core.batch import Geometry
from gputex.features.common.array import SortedValues
from gputex.features.docstrings import documented
from gputex.features.family import Family
from gputex.features.requests import compute_family

from . import array
from .settings import FirstOrderSettings


def _probe(run: Callable[..., Array], xp: Module) -> list[Array]:
    values = SortedValues(xp, xp.asarray(noise((2, 5, 7), 99, np.uint8)), None)
    return [run(values, *(xp.full((2, 1), level) for level in (1.0, 30.0, 80.0)))]


moment_sums = Primitive(array.moment_sums, cpu=".cpu:moment_sums", probe=_probe)


@documented(FirstOrderSettings)
def firstorder_features(
    images: Any,
    *,
    mask: Any = None,
    channel_axis: int | None = None,
    ndim: int = 2,
    backend: str = "auto",
    n_jobs: int | None = None,
) -> Array:
    """The IBSI's 18 intensity-based statistics in the image's own units, and the number of pixels.

    Parameters
    ----------
    images : (..., H, W) array
        Of any real or bool dtype.
    $mask
    $channel_axis
    $ndim
    $placement

    Returns
    -------
    (..., 19) float64 array
        The last is the size. An array has no spacing, so it counts pixels; jobs on files give mm² or mm³.

    References
    ----------
    $references

    Examples
    --------
    >>> firstorder_features([[0, 1], [3, 4]], backend="numpy")[[0, 1, -1]].tolist()
    [2.0, 2.5, 4.0]
    """
    family = FirstOrder.from_arguments(locals())
    return compute_family(family, images, mask, Placement(backend, n_jobs), channel_axis)


@dataclass(eq=False)
class FirstOrder(FirstOrderSettings, Family):
    uses_spacing = True
    cpu_nanoseconds = 6
    launches = 160

    def axes(self) -> dict[str, list[str]]:
        return {"statistic": list(array.NAMES)}

    def cause_of_nan(self) -> str:
        return "empty, or centred on 0"

    def compute(self, backend: Backend, images: Array, mask: Array | None, geometry: Geometry) -> Array:
        pixel_size = math.prod(geometry.spacing)
        return array.statistics(backend.xp, images, mask, pixel_size, partial(moment_sums, backend))
