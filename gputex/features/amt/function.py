"""The angle measure technique in one and two dimensions."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from gputex.backends.batches import Batch, run
from gputex.core.arrays import Array
from gputex.core.checks import one_of, whole_number, whole_numbers
from gputex.features.family import RangedFamily
from gputex.features.inputs import as_array, to_batch
from gputex.features.ranges import checked_range, range_for

from .compute import spectra
from .sampling import Sampling


def amt(
    images: Any,
    mode: int = 3,
    scales: Sequence[int] = range(1, 31),
    *,
    samples: int | None = 1000,
    seed: int = 0,
    directions: int = 4,
    border: str = "inside",
    step: str = "euclidean",
    geometry: str = "linear",
    value_range: Any = None,
    mask: Any = None,
    backend: str = "auto",
    n_jobs: int | None = None,
) -> Array:
    """The mean angle (MA) and the mean difference (MY) of triples of pixels, by scale.

    Parameters
    ----------
    images : (..., H, W) array
        In Mode 0 a 1-D signal is taken as a one-row image.
    mode : {0, 1, 2, 3}
        0: along the image unfolded row by row. 1: A and B opposite each other, averaged over the directions β.
        2: the same for each β. 3: for each angle γ between A and B, averaged over β.
    scales : sequence of int
        The distances s of A and B from the origin O.
    samples : int or None
        Origins for each scale and angle, shared evenly among the β (rounded up). None takes every origin.
    seed : int
        The draws depend on it, the scale, the angles and the mask, and on nothing else.
    directions : int
        β and γ go in steps of 180° / directions.
    border : {"inside", "reflect"}
        Keep O, A and B in the image, or mirror it about its edge pixels.
    step : {"euclidean", "chessboard"}
        How s is measured.
    geometry : {"linear", "circle"}
        "circle", in Mode 0 only, is Andrle's: A and B lie on the curve at Euclidean distance s from O.
    value_range : (low, high) or "image", optional
        Mapped to 0..255, without clipping. The default is as for `glcm_features`.
    mask, backend, n_jobs
        As for `ranklet_transform`. Non-finite pixels are outside.

    Returns
    -------
    (..., 2, angles, scales) float64 array
        MA in degrees, then MY. NaN where no triple fits the mask.

    Notes
    -----
    With the intensities o, a and b, the angle is |atan((a − o)/s) − atan((b − o)/s)| and the difference |a − b|.

    References
    ----------
    J. Brondum, "Two-dimensional angle measure technique for image texture analysis".

    Examples
    --------
    >>> amt(np.arange(9, dtype=np.uint8), 0, [1, 2], backend="numpy").round(6).tolist()
    [[[90.0, 90.0]], [[2.0, 4.0]]]
    """
    features = AngleMeasure(
        mode,
        scales,
        samples=samples,
        seed=seed,
        directions=directions,
        border=border,
        step=step,
        geometry=geometry,
        value_range=value_range,
        backend=backend,
        n_jobs=n_jobs,
    )
    images = as_array(images)
    return features.compute(to_batch(images[None] if mode == 0 and images.ndim == 1 else images, mask))


@lru_cache(maxsize=256)
def _size_fault(sampling: Sampling, size: tuple[int, int]) -> str | None:
    scale, largest = max(sampling.scales), sampling.largest_scale(size)
    if scale > largest:
        advice = f"the largest that fits is {largest}" if largest > 0 else "no scale fits"
        return f"an image of {size[0]}×{size[1]} pixels is too small for the scale {scale}; {advice}"
    height, width = sampling.canvas(size)
    margin = 2 * scale * (sampling.border == "reflect")
    if (height + margin * (sampling.mode != 0)) * (width + margin) >= 1 << 31:
        return "AMT takes images of fewer than 2³¹ pixels, the reflected border included"
    return None


@dataclass(eq=False, repr=False)
class AngleMeasure(RangedFamily):
    family = "amt"

    mode: int = 3
    scales: Sequence[int] = tuple(range(1, 31))
    _: KW_ONLY
    samples: int | None = 1000
    seed: int = 0
    directions: int = 4
    border: str = "inside"
    step: str = "euclidean"
    geometry: str = "linear"

    def sampling(self) -> Sampling:
        one_of(self.border, "border", ("inside", "reflect"))
        one_of(self.step, "step", ("euclidean", "chessboard"))
        one_of(self.geometry, "geometry", ("linear", "circle"))
        checked_range(self.value_range)
        if self.geometry == "circle" and self.mode != 0:
            raise ValueError('geometry="circle" follows a curve, so it needs mode=0')
        return Sampling(
            whole_number(self.mode, "mode", 0, 3),
            whole_numbers(self.scales, "scale", 1),
            None if self.samples is None else whole_number(self.samples, "samples", 1, 10**7),
            whole_number(self.seed, "seed", 0, 2**64 - 1),
            whole_number(self.directions, "directions", 1, 180),
            self.border,
            self.step,
            self.geometry,
        )

    def axes(self) -> dict[str, list[str]]:
        sampling = self.sampling()
        beta, gamma = (angles[:, 0] for angles in sampling.angles())
        names = {2: [f"beta{b:g}" for b in beta], 3: [f"gamma{g:g}" for g in gamma]}
        return {
            "measure": ["ma", "my"],
            "angle": names.get(sampling.mode, [f"mode{sampling.mode}"]),
            "scale": [f"s{scale}" for scale in sampling.scales],
        }

    def check_size(self, size: tuple[int, int]) -> None:
        if fault := _size_fault(self.sampling(), size):
            raise ValueError(fault)

    def ignores_padding(self) -> bool:
        return self.mode != 0 and self.border == "inside"

    def compute(self, batch: Batch) -> Array:
        self.check_size(batch.size)
        sampling = self.sampling()
        work = partial(spectra, sampling=sampling, value_range=range_for(batch, self.value_range))
        overhead = np.size(sampling.angles()[0]) * len(sampling.scales) + (sampling.samples or 0)
        return run(batch, work, self.backend, self.n_jobs, ordinal=False, overhead=overhead)

    def _one_image(self, image: Array) -> Array:
        return super()._one_image(image[None] if self.mode == 0 and image.ndim == 1 else image)
