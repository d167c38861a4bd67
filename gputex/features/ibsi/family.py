"""The standard texture features of radiomics."""

import math
from dataclasses import dataclass
from typing import Any

from gputex.backends.backend import Backend
from gputex.backends.registry import Placement
from gputex.core.arrays import Array
from gputex.core.batch import Geometry
from gputex.core.errors import InputError
from gputex.core.messages import argument
from gputex.features.docstrings import documented
from gputex.features.family import Family
from gputex.features.octaves import each_octave
from gputex.features.requests import compute_family

from . import compute
from .array_levels import kept_voxels
from .names import PLACES
from .settings import MOST_LEVELS, IBSISettings

_IDENTIFIERS = {
    "2d-averaged": ("BTW3", "8QNN"),
    "2d-merged": ("SUJT", "8QNN"),
    "2.5d-averaged": ("JJUI", "62GR"),
    "2.5d-merged": ("ZW7Z", "62GR"),
    "averaged": ("ITBB", "KOBO"),
    "merged": ("IAZD", "KOBO"),
}
"""The standard's for each aggregation: of the matrices that have directions, and of the others."""


@documented(IBSISettings)
def ibsi_features(
    images: Any,
    *,
    levels: int | None = 32,
    bin_width: float | None = None,
    keep_range: Any = None,
    outliers: float | None = None,
    aggregation: str = "merged",
    mask: Any = None,
    channel_axis: int | None = None,
    ndim: int = 2,
    backend: str = "auto",
    n_jobs: int | None = None,
) -> Array:
    """The 95 texture features of the Image Biomarker Standardisation Initiative.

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
    (..., 95) float64 array
        Co-occurrence (25), run length (16), size zone (16), distance zone (16), grey tone difference (5) and
        dependence (17), as ``IBSIFeatures().feature_names()`` lists them. NaN where the standard defines none, as for
        the correlation of a region of one level.

    References
    ----------
    $references

    Examples
    --------
    >>> ibsi_features([[1, 1, 2], [1, 3, 2]], levels=None, backend="numpy")[41:43].round(3).tolist()  # zone sizes
    [0.454, 4.667]
    """
    return compute_family(
        IBSI.from_arguments(locals()), images, mask, Placement(backend, n_jobs), channel_axis
    )


@dataclass(eq=False, kw_only=True)
class IBSI(IBSISettings, Family):
    undefined_when_flat = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.bin_width:
            self._check_width(self.bin_width)
            vars(self)["levels"] = None
        elif self.levels is None and self.octaves > 1:
            raise InputError(
                f"the means of {argument('octaves')} are no levels; give {argument('ibsi.levels')} a number"
            )

    def _check_width(self, width: float) -> None:
        (low, high), name = self.keep_range or (None, None), argument("ibsi.bin_width")
        if self.levels not in (None, IBSISettings.levels):
            raise InputError(f"give either {argument('ibsi.levels')} or {name}")
        if low is None:
            raise InputError(
                f"{name} needs a fixed low end to start from, so that a level means the same in every sample; "
                f"give {argument('ibsi.keep_range')}, whose high end may be infinite"
            )
        if high is not None and (high - low) / width >= MOST_LEVELS:
            raise InputError(
                f"{argument('ibsi.bin_width', width)} makes {(high - low) / width + 1:.4g} levels "
                f"from {low:g} to {high:g}; the limit is {MOST_LEVELS}"
            )

    def axes(self) -> dict[str, list[str]]:
        return {"feature": list(PLACES)}

    def check_size(self, size: tuple[int, ...]) -> None:
        if math.prod(length + 2 for length in size) >= 1 << 31:
            raise ValueError("IBSI features take fewer than 2³¹ voxels, a frame of one voxel included")

    def cause_of_nan(self) -> str:
        return "too small or too uniform" + ", within the range that is kept," * bool(self.keep_range)

    def pads_to_the_bit(self) -> bool:
        return self.outliers is None and not self.goes_by_slices()

    def goes_by_slices(self) -> bool:
        return "-" in self.aggregation

    def compute(self, backend: Backend, images: Array, mask: Array | None, geometry: Geometry) -> Array:
        return compute.features(backend, images, mask, self)

    def compute_octaves(
        self, backend: Backend, images: Array, mask: Array | None, geometry: Geometry
    ) -> list[Array]:
        """Values are dropped at full size, so that they take no part in the coarser means."""
        found = [self.compute(backend, images, mask, geometry)]
        if self.octaves > 1:
            kept = kept_voxels(backend.xp, images, mask, self.keep_range, self.outliers)
            _, *coarse = each_octave(backend.xp, images, kept, self.octaves, self.order_only)
            found += [compute.features(backend, *reduced, self._changed(outliers=None)) for reduced in coarse]
        return found

    def facts(self) -> dict[str, Any]:
        aggregation = self.aggregation if self.ndim == 3 else f"2d-{self.aggregation.rpartition('-')[2]}"
        facts = {
            "aggregation": " and ".join(_IDENTIFIERS[aggregation]),
            "discretisation": "fixed bin size"
            if self.bin_width
            else "fixed bin number"
            if self.levels
            else "none",
            "neighbours": "Chebyshev distance 1, unweighted",
            "co-occurrence": "symmetric",
            "zone distance": "Manhattan, to the edge of the mask before any value was dropped",
            "dependence": "coarseness 0",
        }
        resampling = "grids aligned by centre; masks linear, cut at 0.5; whole numbers rounded again"
        return facts | ({"resampling, if any": resampling} if self.ndim == 3 else {})
