"""The ranklet transform and the texture features of Masotti and Campanini."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

from gputex.backends.backend import Backend
from gputex.backends.batches import Batch, run
from gputex.core.arrays import Array
from gputex.core.checks import whole_numbers
from gputex.features.family import Family
from gputex.features.inputs import to_batch

from . import compute
from .array_statistics import NAMES

WINDOWS = (4, 6, 8, 10, 12, 14, 26)
ORIENTATIONS = ("vertical", "horizontal", "diagonal")


def checked_windows(windows: Any) -> tuple[int, ...]:
    numbers = whole_numbers(windows, "window", 2, 256)
    for window in numbers:
        if window % 2:
            raise ValueError(f"a window must be even, so that it splits into halves; {window} is odd")
    return numbers


def _check_window_fits(size: tuple[int, int], window: int, spare: int) -> None:
    """Refuse an image that is not ``spare`` pixels larger than the window."""
    largest = (min(size) - spare) // 2 * 2
    if window > largest:
        advice = f"the largest window that fits is {largest}" if largest >= 2 else "no window fits"
        raise ValueError(f"an image of {size[0]}×{size[1]} pixels is too small for window {window}; {advice}")


def ranklet_transform(
    images: Any,
    window: int,
    *,
    counts: bool = False,
    mask: Any = None,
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
    mask : array, optional
        Broadcasts against ``images``; non-zero is inside. NaN pixels are outside.
    backend : {"auto", "numpy", "cpu", "cupy", "cuda"}
    n_jobs : int, optional
        Threads; by default one for each core that the process may use.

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
    M. Masotti and R. Campanini, "Texture classification using invariant ranklet features", section 2.

    Examples
    --------
    >>> ranklet_transform([[9, 1], [8, 2]], 2, backend="numpy").ravel().tolist()
    [1.0, 0.0, 0.5]
    """
    (side,) = checked_windows([window])
    batch = to_batch(images, mask)
    _check_window_fits(batch.size, side, 0)
    work = partial(compute.transform, window=side, counts=counts)
    return run(batch, work, backend, n_jobs, ordinal=True)


def ranklet_features(
    images: Any,
    windows: Sequence[int] = WINDOWS,
    *,
    average: bool = True,
    mask: Any = None,
    backend: str = "auto",
    n_jobs: int | None = None,
) -> Array:
    """Eleven statistics of the quantised ranklet coefficients at each window.

    Parameters
    ----------
    images : (..., H, W) array
        Any real or bool dtype, larger than the largest window.
    windows : sequence of int
        Even, from 2 to 256.
    average : bool
        Average the three orientations, which makes the features invariant to quarter turns and flips.
    mask, backend, n_jobs
        As for `ranklet_transform`.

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
    M. Masotti and R. Campanini, "Texture classification using invariant ranklet features", sections 3 and 4.

    Examples
    --------
    >>> import numpy as np
    >>> image = np.random.default_rng(0).random((32, 32))
    >>> features = ranklet_features(image, backend="numpy")
    >>> features.shape, np.allclose(features, ranklet_features(np.rot90(image) ** 2, backend="numpy"))
    ((77,), True)
    """
    batch = to_batch(images, mask)
    features = Ranklets(windows, average=average, backend=backend, n_jobs=n_jobs).compute(batch)
    return features.reshape((*batch.images.shape[:-2], -1))


@dataclass(eq=False, repr=False)
class Ranklets(Family):
    family = "ranklet"

    windows: Sequence[int] = WINDOWS
    _: KW_ONLY
    average: bool = True

    def axes(self) -> dict[str, list[str]]:
        orientations = {} if self.average else {"orientation": list(ORIENTATIONS)}
        return {
            "window": list(map(str, checked_windows(self.windows))),
            **orientations,
            "statistic": list(NAMES),
        }

    def check_size(self, size: tuple[int, int]) -> None:
        _check_window_fits(size, max(checked_windows(self.windows)), 1)

    def compute(self, batch: Batch) -> Array:
        self.check_size(batch.size)
        return self._run(batch, compute.features)

    def _slide_fast(self, block: Batch, tile: int, stride: int) -> Array:
        return self._run(block, partial(compute.feature_map, tile=tile, stride=stride))

    def _run(self, batch: Batch, statistics: Callable[..., Array]) -> Array:
        windows = checked_windows(self.windows)

        def work(backend: Backend, images: Array, mask: Array | None) -> Array:
            values = statistics(backend, images, mask, windows)
            return (values[..., 0, :] + values[..., 1, :] + values[..., 2, :]) / 3 if self.average else values

        return run(batch, work, self.backend, self.n_jobs, ordinal=True, overhead=512 * len(windows))
