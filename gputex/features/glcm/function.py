"""Statistics of grey-level co-occurrence matrices."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

from gputex.backends.batches import Batch, run
from gputex.core.arrays import Array
from gputex.core.checks import one_of, whole_number, whole_numbers
from gputex.features.family import RangedFamily
from gputex.features.inputs import to_batch
from gputex.features.ranges import checked_range, range_for

from . import compute
from .array import NAMES


def glcm_features(
    images: Any,
    distances: Sequence[int] = (1,),
    *,
    levels: int = 32,
    value_range: Any = None,
    statistics: str = "haralick",
    mask: Any = None,
    backend: str = "auto",
    n_jobs: int | None = None,
) -> Array:
    """Statistics of the co-occurrence matrices at 0°, 45°, 90° and 135°.

    Parameters
    ----------
    images : (..., H, W) array
    distances : sequence of int
        The offsets at distance d are (0, d), (−d, d), (−d, 0) and (−d, −d).
    levels : int
        Grey levels to quantise into, up to 256.
    value_range : (low, high) or "image", optional
        Values outside it are clipped. None means 0..255 for uint8, and 0..1 for bool and for floats that lie
        within 0..1; any other array needs a range. "image" is each image's own, inside its mask.
    statistics : {"haralick", "moments"}
        Haralick's 13 of the symmetric matrix; or the difference moments of order 2, 3, 5 and 7, the largest
        share and the entropy of the unsymmetrised one.
    mask, backend, n_jobs
        As for `ranklet_transform`. Non-finite pixels are outside.

    Returns
    -------
    (..., distances, 4, statistics) float64 array
        NaN for a direction without pairs. Logarithms are base 2.

    References
    ----------
    R. M. Haralick, K. Shanmugam and I. Dinstein, "Textural features for image classification".

    Examples
    --------
    >>> import numpy as np
    >>> stripes = np.tile(np.array([0, 255], np.uint8), (6, 3))
    >>> glcm_features(stripes, levels=2, backend="numpy")[0, :, 1].tolist()  # contrast
    [1.0, 1.0, 0.0, 1.0]
    """
    features = GreyCooccurrence(
        distances,
        levels=levels,
        value_range=value_range,
        statistics=statistics,
        backend=backend,
        n_jobs=n_jobs,
    )
    return features.compute(to_batch(images, mask))


@dataclass(eq=False, repr=False)
class GreyCooccurrence(RangedFamily):
    family = "glcm"

    distances: Sequence[int] = (1,)
    _: KW_ONLY
    levels: int = 32
    statistics: str = "haralick"

    def checked(self) -> tuple[tuple[int, ...], int]:
        """The distances and the number of levels, once all settings are known to be valid."""
        one_of(self.statistics, "statistics", tuple(NAMES))
        checked_range(self.value_range)
        return whole_numbers(self.distances, "distance", 1), whole_number(self.levels, "levels", 2, 256)

    def axes(self) -> dict[str, list[str]]:
        return {
            "distance": [f"d{distance}" for distance in self.checked()[0]],
            "direction": ["0", "45", "90", "135"],
            "statistic": list(NAMES[self.statistics]),
        }

    def check_size(self, size: tuple[int, int]) -> None:
        if (distance := max(self.checked()[0])) >= min(size):
            raise ValueError(
                f"an image of {size[0]}×{size[1]} pixels is too small for the distance {distance}"
            )

    def compute(self, batch: Batch) -> Array:
        return self._run(batch, compute.features)

    def _slide_fast(self, block: Batch, tile: int, stride: int) -> Array:
        return self._run(block, partial(compute.feature_map, tile=tile, stride=stride))

    def _run(self, batch: Batch, statistics: Callable[..., Array]) -> Array:
        distances, levels = self.checked()
        value_range = range_for(batch, self.value_range)
        work = partial(
            statistics,
            distances=distances,
            levels=levels,
            value_range=value_range,
            kind=self.statistics,
        )
        return run(batch, work, self.backend, self.n_jobs, ordinal=False, overhead=len(distances) * levels**2)
