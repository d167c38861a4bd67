"""The ranklet transform and the texture features of Masotti and Campanini."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gputex.backends.backend import Backend
from gputex.backends.chunks import Chunk, run
from gputex.backends.registry import Placement
from gputex.core.arrays import Array
from gputex.core.batch import Geometry
from gputex.core.errors import InputError
from gputex.core.messages import argument, sized
from gputex.features.common.sliding.array import worth_sliding
from gputex.features.docstrings import documented
from gputex.features.family import Family
from gputex.features.inputs import to_planes
from gputex.features.requests import compute_family

from . import compute, volumes
from .array import NAMES
from .settings import LARGEST_IN_VOLUMES, WINDOW_SETTING, RankletSettings, usual_windows

ORIENTATIONS = {2: ("vertical", "horizontal", "diagonal"), 3: ("x", "y", "xy", "z", "xz", "yz", "xyz")}


def _check_for_volumes(window: int, name: str) -> None:
    if window > LARGEST_IN_VOLUMES:
        raise InputError(f"{name}: in a volume a window is at most {LARGEST_IN_VOLUMES}, not {window}")


def _check_window_fits(size: tuple[int, ...], window: int, spare: int) -> None:
    """Refuse an image that is not ``spare`` pixels larger than the window."""
    largest = (min(size) - spare) // 2 * 2
    if window > largest:
        advice = f"the largest window that fits is {largest}" if largest >= 2 else "no window fits"
        raise ValueError(f"{sized(size)} is too small for window {window}; {advice}")


@documented(RankletSettings)
def ranklet_transform(
    images: Any,
    window: int,
    *,
    counts: bool = False,
    mask: Any = None,
    channel_axis: int | None = None,
    ndim: int = 2,
    backend: str = "auto",
    n_jobs: int | None = None,
) -> Array:
    """The vertical, horizontal and diagonal ranklet coefficients of every crop.

    Parameters
    ----------
    images : (..., H, W) array
        Any real or bool dtype. Only the order of the pixels matters.
    window : int
        The crops' side: even, from 2 to 256, or to 32 in a volume.
    counts : bool
        Give the signed counts S instead of the coefficients.
    $mask
    $channel_axis
    $ndim
    $placement

    Returns
    -------
    (..., 3, H - window + 1, W - window + 1) array
        float32 coefficients from -1 to 1, NaN where the crop is not wholly inside the mask; or int32
        counts, which are 0 there. A CuPy array if ``images`` is one.

    Notes
    -----
    S = Σ sgn(t − c) over the pixels t of one half of the crop and c of the other, and the coefficient is
    4·S / window⁴. The first half is the left one, the top one, or the top-left and bottom-right quarters.

    A volume has seven orientations, in which the halves along x, y, xy, z, xz, yz and xyz alternate. Its result is
    (..., 7, D - window + 1, H - window + 1, W - window + 1), and its coefficient 4·S / window⁶.

    References
    ----------
    $references

    Examples
    --------
    >>> ranklet_transform([[9, 1], [8, 2]], 2, backend="numpy").ravel().tolist()
    [1.0, 0.0, 0.5]
    """
    (side,) = WINDOW_SETTING.numbers([window], argument("window"))
    batch = to_planes(images, mask, channel_axis, ndim)
    if ndim == 3:
        _check_for_volumes(side, argument("window"))
    _check_window_fits(batch.size, side, 0)

    def work(chosen: Backend, chunk: Chunk) -> Array:
        transform = compute.transform if ndim == 2 else volumes.transform
        return transform(chosen, *chunk.pixels(order_only=True), window=side, counts=counts)

    values = run(batch, work, Placement(backend, n_jobs))
    return values.reshape((*batch.batch_shape, *values.shape[1:]))


@documented(RankletSettings)
def ranklet_features(
    images: Any,
    windows: Sequence[int] | None = None,
    *,
    average: bool = True,
    mask: Any = None,
    channel_axis: int | None = None,
    ndim: int = 2,
    backend: str = "auto",
    n_jobs: int | None = None,
) -> Array:
    """Eleven statistics of the quantised ranklet coefficients at each window.

    Parameters
    ----------
    images : (..., H, W) array
        Any real or bool dtype, larger than the largest window.
    $settings
    $mask
    $channel_axis
    $ndim
    $placement

    Returns
    -------
    (..., 77) float64 array, or (..., 231) without averaging; for a volume (..., 33) or (..., 231)
        Ordered by window, orientation and statistic. A window for which the mask leaves no two
        neighbouring crops gives NaN.

    Notes
    -----
    No strictly increasing map of the grey values changes the result, and neither does inversion.

    References
    ----------
    $references

    Examples
    --------
    >>> import numpy as np
    >>> image = np.random.default_rng(0).random((32, 32))
    >>> features = ranklet_features(image, backend="numpy")
    >>> features.shape, np.allclose(features, ranklet_features(np.rot90(image) ** 2, backend="numpy"))
    ((77,), True)
    """
    family = Ranklets.from_arguments(locals())
    return compute_family(family, images, mask, Placement(backend, n_jobs), channel_axis, flat=True)


@dataclass(eq=False)
class Ranklets(RankletSettings, Family):
    order_only = True
    cpu_nanoseconds = 90
    launches = 35

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ndim == 3:
            _check_for_volumes(max(self.sides), argument("ranklet.windows"))

    @property
    def sides(self) -> Sequence[int]:
        """Return the windows that were given, or else the usual ones."""
        return self.windows or usual_windows(self.ndim)

    def description(self) -> dict[str, Any]:
        return super().description() | {"windows": list(self.sides)}

    def axes(self) -> dict[str, list[str]]:
        orientations = {} if self.average else {"orientation": list(ORIENTATIONS[self.ndim])}
        return {"window": list(map(str, self.sides)), **orientations, "statistic": list(NAMES)}

    def check_size(self, size: tuple[int, ...]) -> None:
        _check_window_fits(size, max(self.sides), 1)

    def overhead(self) -> int:
        return 512 * len(self.sides) if self.ndim == 2 else 1 << 15

    def compute(self, backend: Backend, images: Array, mask: Array | None, geometry: Geometry) -> Array:
        features = compute.features if self.ndim == 2 else volumes.features
        return self._averaged(backend, features(backend, images, mask, self.sides))

    def slides(self, tile: int, stride: int) -> bool:
        return worth_sliding(tile, stride, self.ndim)

    def slide(self, backend: Backend, images: Array, mask: Array | None, tile: int, stride: int) -> Array:
        feature_map = compute.feature_map if self.ndim == 2 else volumes.feature_map
        return self._averaged(backend, feature_map(backend, images, mask, self.sides, tile, stride))

    def has_directions(self) -> bool:
        return not self.average

    def _averaged(self, backend: Backend, values: Array) -> Array:
        return compute.mean_of_orientations(backend, values) if self.average else values
