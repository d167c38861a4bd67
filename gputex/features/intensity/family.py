"""How bright an image is, and how widely its intensities spread."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gputex.backends.backend import Backend
from gputex.backends.primitive import Primitive, noise
from gputex.backends.registry import Placement
from gputex.core.arrays import Array
from gputex.core.batch import Geometry
from gputex.features.docstrings import documented
from gputex.features.family import Family
from gputex.features.requests import compute_family

from . import array
from .settings import IntensitySettings

statistics = Primitive(
    array.statistics,
    cpu=".cpu:statistics",
    probe=lambda run, xp: [run(xp.asarray(noise((2, 9, 11), 4096, np.uint16)), None, (0.0, 4095.0))],
)


@documented(IntensitySettings)
def intensity_features(
    images: Any,
    *,
    value_range: Any = None,
    mask: Any = None,
    channel_axis: int | None = None,
    ndim: int = 2,
    backend: str = "auto",
    n_jobs: int | None = None,
) -> Array:
    """The mean, the population deviation, and the 10th, 30th, 50th, 70th and 90th percentiles of the pixels.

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
    (..., 7) float64 array
        With the intensity range mapped to 0..1, without clipping. NaN for an empty mask.

    Notes
    -----
    Percentiles are interpolated linearly, as NumPy's are by default: definition 7 of Hyndman and Fan.

    References
    ----------
    $references

    Examples
    --------
    >>> intensity_features([[0, 1], [3, 4]], value_range=(0, 10), backend="numpy").round(2).tolist()
    [0.2, 0.16, 0.03, 0.09, 0.2, 0.31, 0.37]
    """
    family = Intensities.from_arguments(locals())
    return compute_family(family, images, mask, Placement(backend, n_jobs), channel_axis)


@dataclass(eq=False)
class Intensities(IntensitySettings, Family):
    cpu_nanoseconds = 2
    launches = 90

    def axes(self) -> dict[str, list[str]]:
        return {"statistic": list(array.NAMES)}

    def compute(self, backend: Backend, images: Array, mask: Array | None, geometry: Geometry) -> Array:
        return statistics(backend, images, mask, self.value_range)
