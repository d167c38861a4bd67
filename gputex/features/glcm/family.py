"""Statistics of grey-level co-occurrence matrices."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gputex.backends.backend import Backend
from gputex.backends.registry import Placement
from gputex.core.arrays import Array
from gputex.core.batch import Geometry
from gputex.core.messages import sized
from gputex.features.common.pairs.volumes import DIRECTION_NAMES, DIRECTIONS
from gputex.features.common.sliding.array import worth_sliding
from gputex.features.docstrings import documented
from gputex.features.family import Family
from gputex.features.requests import compute_family

from . import compute
from .array import NAMES
from .settings import GLCMSettings


@documented(GLCMSettings)
def glcm_features(
    images: Any,
    distances: Sequence[int] = (1,),
    *,
    levels: int = 32,
    value_range: Any = None,
    statistics: str = "haralick",
    mask: Any = None,
    channel_axis: int | None = None,
    ndim: int = 2,
    backend: str = "auto",
    n_jobs: int | None = None,
) -> Array:
    """Statistics of the co-occurrence matrices at 0°, 45°, 90° and 135°, or in a volume's 13 directions.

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
    (..., distances, 4 or 13, statistics) float64 array
        NaN for a direction without pairs. Logarithms are base 2.

    References
    ----------
    $references

    Examples
    --------
    >>> import numpy as np
    >>> stripes = np.tile(np.array([0, 255], np.uint8), (6, 3))
    >>> glcm_features(stripes, levels=2, backend="numpy")[0, :, 1].tolist()  # contrast
    [1.0, 1.0, 0.0, 1.0]
    """
    return compute_family(
        GreyCooccurrence.from_arguments(locals()), images, mask, Placement(backend, n_jobs), channel_axis
    )


@dataclass(eq=False)
class GreyCooccurrence(GLCMSettings, Family):
    refuses_small_images = False
    cpu_nanoseconds = 3
    launches = 12

    def axes(self) -> dict[str, list[str]]:
        return {
            "distance": [f"d{distance}" for distance in self.distances],
            "direction": DIRECTION_NAMES[self.ndim],
            "statistic": list(NAMES[self.statistics]),
        }

    def check_size(self, size: tuple[int, ...]) -> None:
        if (distance := max(self.distances)) >= min(size):
            raise ValueError(f"{sized(size)} is too small for the distance {distance}")

    def has_directions(self) -> bool:
        return True

    def overhead(self) -> int:
        return len(self.distances) * len(DIRECTIONS[self.ndim]) * self.levels**2 // 4

    def compute(self, backend: Backend, images: Array, mask: Array | None, geometry: Geometry) -> Array:
        return compute.features(backend, images, mask, self)

    def slides(self, tile: int, stride: int) -> bool:
        return worth_sliding(tile, stride, self.ndim)

    def slide(self, backend: Backend, images: Array, mask: Array | None, tile: int, stride: int) -> Array:
        return compute.feature_map(backend, images, mask, self, tile, stride)
