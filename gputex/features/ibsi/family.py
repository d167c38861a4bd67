"""The standard texture features of radiomics."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gputex.backends.backend import Backend, resident
from gputex.backends.primitive import Primitive, noise
from gputex.backends.registry import Placement
from gputex.core.arrays import Array, Module, to_host
from gputex.core.batch import Geometry
from gputex.core.errors import InputError, UnfitValuesError
from gputex.core.messages import argument
from gputex.features.common.array import kept_voxels, ordered_sum
from gputex.features.common.pairs.cuda import fits_shared
from gputex.features.docstrings import documented
from gputex.features.family import Family, each_octave
from gputex.features.requests import compute_family

from . import array, array_counts, cuda
from .array_counts import in_frame, power_of_two
from .names import PLACES
from .settings import MOST_LEVELS, IBSISettings

_ORDER = np.array(list(PLACES.values()))
_IDENTIFIERS = {
    "2d-averaged": ("BTW3", "8QNN"),
    "2d-merged": ("SUJT", "8QNN"),
    "2.5d-averaged": ("JJUI", "62GR"),
    "2.5d-merged": ("ZW7Z", "62GR"),
    "averaged": ("ITBB", "KOBO"),
    "merged": ("IAZD", "KOBO"),
}
"""The standard gives each aggregation two identifiers: for the matrices that have directions, and for the others."""


def _probe_levels(run: Callable[..., Array], xp: Module) -> list[Array]:
    images = xp.asarray(noise((2, 3, 4, 5), 99, np.uint8))
    kept = xp.asarray(noise((2, 3, 4, 5), 3, np.uint8) > 0)
    return [
        run(images, None, 2, 8, 0.0, 1.0),
        run(images, kept, 3, 8, 0.0, 1.0),
        run(images, kept, 3, 0, -1.0, 2.5),
    ]


def _probe_matrices(run: Callable[..., Array], xp: Module, top: int) -> list[Array]:
    values = noise((2, 3, 5, 6), top + 1, np.uint16)
    found = []
    for ndim in (2, 3):
        levels, region = (in_frame(xp, xp.asarray(plane), ndim) for plane in (values, values + 1))
        found.append(run(levels, region, np.array([top, top]), ndim, ndim == 3))
    return found


framed_levels = Primitive(
    array_counts.framed_levels, cpu=".cpu:framed_levels", cuda=cuda.framed_levels, probe=_probe_levels
)

matrix_statistics = Primitive(
    array.matrix_statistics,
    cpu=".cpu:matrix_statistics",
    cuda=cuda.matrix_statistics,
    probe=_probe_matrices,
    case_of=lambda levels, region, tops, *_: (4 if fits_shared(power_of_two(int(tops.max())) + 1) else 65,),
    cases=[(4,), (65,)],
)


def _check_values_are_levels(xp: Module, images: Array, kept: Array | None) -> None:
    values = images.astype(np.float64) if kept is None else xp.where(kept, images.astype(np.float64), 1.0)
    if bool(((values != xp.floor(values)) | (values < 1) | (values > MOST_LEVELS)).any()):
        raise UnfitValuesError(
            f"with no number for {argument('ibsi.levels')}, the values are the levels, and must be whole "
            f"numbers from 1 to {MOST_LEVELS}; these run from {float(values.min()):g} to {float(values.max()):g}"
        )


def _levels(
    backend: Backend, images: Array, kept: Array | None, ndim: int, settings: IBSISettings
) -> tuple[Array, np.ndarray]:
    """Return the framed levels, and on the host each image's number of levels."""
    if settings.levels and not settings.bin_width:
        levels = framed_levels(backend, images, kept, ndim, settings.levels, 0.0, 1.0)
        return levels, np.full(len(images), settings.levels)
    if not settings.bin_width:
        _check_values_are_levels(backend.xp, images, kept)
    low, width = (settings.keep_range[0], settings.bin_width) if settings.bin_width else (1.0, 1.0)
    levels = framed_levels(backend, images, kept, ndim, 0, low, width)
    tops = to_host(levels.reshape(len(levels), -1).max(axis=1)).astype(np.int64)
    if tops.max() > MOST_LEVELS:
        raise UnfitValuesError(
            f"{argument('ibsi.bin_width', width)} makes more than {MOST_LEVELS} levels, since some values lie above "
            f"{low + width * MOST_LEVELS:g}; widen it, or give {argument('ibsi.keep_range')} a high end"
        )
    return levels, tops


def _averaged(xp: Module, values: Array) -> Array:
    """Average (n, matrices, statistics) to (n, statistics), over the matrices for which each is defined."""
    if values.shape[1] == 1:
        return values[:, 0]
    defined = ~xp.isnan(values)
    sums = ordered_sum(xp, xp.where(defined, values, 0.0).swapaxes(1, 2))
    counts = defined.sum(axis=1)
    return sums / xp.where(counts > 0, counts, np.nan)


def _features(backend: Backend, images: Array, mask: Array | None, settings: IBSISettings) -> Array:
    """Return the (n, 95) features in the standard's order."""
    xp = backend.xp
    n = len(images)
    slicing, _, directions = settings.aggregation.rpartition("-")
    ndim = 2 if slicing else settings.ndim
    shape = (n, -1, *images.shape[-2:])
    images = images.reshape(shape)
    mask = None if mask is None else mask.reshape(shape)
    kept = kept_voxels(xp, images, mask, settings.keep_range, settings.outliers)
    levels, tops = _levels(backend, images, kept, ndim, settings)
    if slicing == "2d":
        levels = levels.reshape(-1, 1, *levels.shape[2:])
        tops = np.repeat(tops, images.shape[1])
    # Distances are measured to the edge of the mask as it was before any value was dropped.
    whole = None if kept is mask else xp.ones(images.shape, bool) if mask is None else mask
    region = levels if whole is None else in_frame(xp, whole, ndim).reshape(levels.shape)
    values = matrix_statistics(backend, levels, region, tops, ndim, directions == "merged")
    return xp.take(_averaged(xp, values.reshape(n, -1, values.shape[2])), resident(xp, _ORDER), axis=1)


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
    family = IBSI.from_arguments(locals())
    return compute_family(family, images, mask, Placement(backend, n_jobs), channel_axis)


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
        low, high = self.keep_range or (None, None)
        name = argument("ibsi.bin_width")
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
        return _features(backend, images, mask, self)

    def compute_octaves(
        self, backend: Backend, images: Array, mask: Array | None, geometry: Geometry
    ) -> list[Array]:
        """Compute each octave. Values are dropped at full size, so that they take no part in the coarser means."""
        found = [self.compute(backend, images, mask, geometry)]
        if self.octaves > 1:
            kept = kept_voxels(backend.xp, images, mask, self.keep_range, self.outliers)
            _, *coarse = each_octave(backend.xp, images, kept, self.octaves, self.order_only)
            found += [_features(backend, *reduced, self._changed(outliers=None)) for reduced in coarse]
        return found

    def facts(self) -> dict[str, Any]:
        aggregation = self.aggregation if self.ndim == 3 else f"2d-{self.aggregation.rpartition('-')[2]}"
        without_width = "fixed bin number" if self.levels else "none"
        facts = {
            "aggregation": " and ".join(_IDENTIFIERS[aggregation]),
            "discretisation": "fixed bin size" if self.bin_width else without_width,
            "neighbours": "Chebyshev distance 1, unweighted",
            "co-occurrence": "symmetric",
            "zone distance": "Manhattan, to the edge of the mask before any value was dropped",
            "dependence": "coarseness 0",
        }
        resampling = "grids aligned by centre; masks linear, cut at 0.5; whole numbers rounded again"
        return facts | ({"resampling, if any": resampling} if self.ndim == 3 else {})
