"""The ranklet transform and the texture features of Masotti and Campanini."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gputex.backends.backend import Backend
from gputex.backends.chunks import Chunk, run
from gputex.backends.registry import Placement
from gputex.core.arrays import Array
from gputex.core.messages import argument
from gputex.features.common.sliding.array import worth_sliding
from gputex.features.docstrings import documented
from gputex.features.family import Family
from gputex.features.inputs import to_planes
from gputex.features.requests import compute_family

from . import compute
from .array_statistics import NAMES
from .settings import WINDOW_SETTING, WINDOWS, RankletSettings

ORIENTATIONS = ("vertical", "horizontal", "diagonal")


def _check_window_fits(size: tuple[int, ...], window: int, spare: int) -> None:
    """Refuse an image that is not ``spare`` pixels larger than the window."""
    largest = (min(size) - spare) // 2 * 2
    if window > largest:
        advice = f"the largest window that fits is {largest}" if largest >= 2 else "no window fits"
        raise ValueError(f"an image of {size[0]}×{size[1]} pixels is too small for window {window}; {advice}")


@documented(RankletSettings)
def ranklet_transform(
    images: Any,
    window: int,
    *,
    counts: bool = False,
    mask: Any = None,
    channel_axis: int | None = None,
    backend: str = "auto",
    n_jobs: int | None = None,
) -> Array:
    """The vertical, horizontal and diagonal ranklet coefficients of every crop.

    Parameters
    ----------
    images : (..., H, W) array
        Any real or bool dtype. Only the order of the pixels matters.
    window : int
        The crops' side: even, from 2 to 256.
    counts : bool
        Give the signed counts S instead of the coefficients.
    $mask
    $channel_axis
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

    References
    ----------
    $references

    Examples
    --------
    >>> ranklet_transform([[9, 1], [8, 2]], 2, backend="numpy").ravel().tolist()
    [1.0, 0.0, 0.5]
    """
    (side,) = WINDOW_SETTING.check([window], argument("window"))
    batch = to_planes(images, mask, channel_axis)
    _check_window_fits(batch.size, side, 0)

    def work(chosen: Backend, chunk: Chunk) -> Array:
        return compute.transform(chosen, *chunk.pixels(order_only=True), window=side, counts=counts)

    values = run(batch, work, Placement(backend, n_jobs))
    return values.reshape((*batch.batch_shape, *values.shape[1:]))


@documented(RankletSettings)
def ranklet_features(
    images: Any,
    windows: Sequence[int] = WINDOWS,
    *,
    average: bool = True,
    mask: Any = None,
    channel_axis: int | None = None,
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
    $placement

    Returns
    -------
    (..., 77) float64 array, or (..., 231) without averaging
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
    return compute_family(
        Ranklets.from_arguments(locals()), images, mask, Placement(backend, n_jobs), channel_axis, flat=True
    )


@dataclass(eq=False)
class Ranklets(RankletSettings, Family):
    order_only = True

    def axes(self) -> dict[str, list[str]]:
        orientations = {} if self.average else {"orientation": list(ORIENTATIONS)}
        return {"window": list(map(str, self.windows)), **orientations, "statistic": list(NAMES)}

    def check_size(self, size: tuple[int, ...]) -> None:
        _check_window_fits(size, max(self.windows), 1)

    def overhead(self) -> int:
        return 512 * len(self.windows)

    def compute(self, backend: Backend, images: Array, mask: Array | None) -> Array:
        return self._averaged(compute.features(backend, images, mask, self.windows))

    def slides(self, tile: int, stride: int) -> bool:
        return worth_sliding(tile, stride)

    def slide(self, backend: Backend, images: Array, mask: Array | None, tile: int, stride: int) -> Array:
        return self._averaged(compute.feature_map(backend, images, mask, self.windows, tile, stride))

    def _averaged(self, values: Array) -> Array:
        return (values[..., 0, :] + values[..., 1, :] + values[..., 2, :]) / 3 if self.average else values
