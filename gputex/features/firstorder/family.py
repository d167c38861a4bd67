"""How bright a region is in the image's own units, and how large."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from gputex.backends.backend import Backend
from gputex.backends.primitive import Primitive, noise
from gputex.backends.registry import Placement
from gputex.core.arrays import Array, Module
from gputex.core.batch import Geometry
from gputex.features.common.array import SortedValues, kept_voxels
from gputex.features.docstrings import documented
from gputex.features.family import Family
from gputex.features.ibsi.settings import IBSISettings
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
    keep_range: Any = None,
    outliers: float | None = None,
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
    $settings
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
        return "empty, or centred on 0" + ", within the range that is kept," * bool(self.keep_range)

    def pads_to_the_bit(self) -> bool:
        return self.outliers is None

    def description(self) -> dict[str, Any]:
        """Settings that drop nothing are left out, as they are in the tables that have none."""
        return {name: value for name, value in super().description().items() if value is not None}

    def beside(self, others: Sequence[Family]) -> Self:
        """It takes the re-segmentation of IBSI features, so that all columns of a row describe the same voxels."""
        ibsi = next((family for family in others if isinstance(family, IBSISettings)), None)
        if ibsi is None or self.keep_range or self.outliers:
            return self
        return self._changed(keep_range=ibsi.keep_range, outliers=ibsi.outliers)

    def compute_octaves(
        self, backend: Backend, images: Array, mask: Array | None, geometry: Geometry
    ) -> list[Array]:
        kept = kept_voxels(backend.xp, images, mask, self.keep_range, self.outliers)
        return super().compute_octaves(backend, images, kept, geometry)

    def compute(self, backend: Backend, images: Array, mask: Array | None, geometry: Geometry) -> Array:
        pixel_size = math.prod(geometry.spacing)
        return array.statistics(backend.xp, images, mask, pixel_size, partial(moment_sums, backend))
