"""Copies of some training samples as another camera might have taken them."""

import io
from dataclasses import replace
from functools import partial

import numpy as np
from PIL import Image

from gputex.backends.cards import on_this_gpu
from gputex.backends.registry import Placement
from gputex.core.arrays import Array
from gputex.core.batch import ImageBatch, stacked
from gputex.core.blocks import ceil_div
from gputex.estimators.folds import balanced_sample
from gputex.features.batching import compute_each
from gputex.features.sets import FeatureSet
from gputex.models.conditions import CONDITIONS, DegradedCopies
from gputex.pipeline.running.workers import Workers
from gputex.pipeline.tables.digests import digest_of

from .dataset import Dataset

_USUAL_SAMPLES, _MOST_SAMPLES = 500, 1500
_SAMPLES_PER_CLASS = 15
_ENOUGH_ROUNDS = 400
"""Few samples are each degraded several times, up to about this many in all."""

_LONGEST_SIDE = 1024
_RESAMPLINGS = (Image.Resampling.BILINEAR, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS)


def _blurred(planes: np.ndarray, span: float, random: np.random.Generator) -> Array:
    from scipy.ndimage import gaussian_filter

    return gaussian_filter(planes, random.uniform(0.5, 1.4), axes=(1, 2))


def _noisy(planes: np.ndarray, span: float, random: np.random.Generator) -> Array:
    return planes + random.standard_normal(planes.shape, np.float32) * (random.uniform(2, 9) * span / 255)


def _compressed(planes: np.ndarray, span: float, random: np.random.Generator) -> Array:
    """Save as a JPEG: three channels as colour, any others each alone. A tile may lie anywhere on the JPEG's blocks."""
    low = 0 if span == 255 else planes.min()
    quality = int(random.integers(35, 86))
    shift = random.integers(8, size=2)
    levels = np.clip(np.rint((planes - low) * (255 / span)), 0, 255).astype(np.uint8)
    levels = np.pad(levels, [(0, 0), (shift[0], 0), (shift[1], 0)], "edge")
    found = []
    for picture in [levels.transpose(1, 2, 0)] if len(levels) == 3 else levels:
        Image.fromarray(picture).save(saved := io.BytesIO(), "JPEG", quality=quality)
        found.append(np.asarray(Image.open(saved, formats=["JPEG"])))
    return np.dstack(found).transpose(2, 0, 1)[:, shift[0] :, shift[1] :] * (span / 255) + low


def _rescaled(sign: int, planes: np.ndarray, span: float, random: np.random.Generator) -> np.ndarray:
    """Rescale at the same size: enlarge a part if ``sign`` is 1, or else reduce the whole within its mirror image."""
    factor = random.uniform(1.1, 1.4) ** sign
    height, width = planes.shape[1:]
    margins = ceil_div(height, 4), ceil_div(width, 4)
    top = margins[0] + (height - height / factor) * (random.random() if sign > 0 else 0.5)
    left = margins[1] + (width - width / factor) * (random.random() if sign > 0 else 0.5)
    box = (left, top, left + width / factor, top + height / factor)
    resampling = _RESAMPLINGS[random.integers(3)]
    mirrored = np.pad(planes, [(margin, margin) for margin in (0, *margins)], "symmetric")
    resized = (Image.fromarray(plane).resize((width, height), resampling, box) for plane in mirrored)
    return np.stack([np.asarray(plane) for plane in resized])


_CHANGES = (_blurred, _noisy, _compressed, partial(_rescaled, 1), partial(_rescaled, -1))
"""The changes are in the order of `CONDITIONS`, after its first."""


def _middle(sample: ImageBatch, features: FeatureSet) -> ImageBatch:
    if sample.mask is not None:
        return sample
    side = max(_LONGEST_SIDE, 2 * features.smallest_side)
    starts = (max(length - side, 0) // 2 for length in sample.size)
    return sample.cropped(tuple(slice(start, start + side) for start in starts))


def _copies_of(features: FeatureSet, rounds: int, placement: Placement, sample: ImageBatch) -> Array:
    """Return a row of features for the sample, then one for each round and change. They depend on its pixels alone."""
    sample = _middle(sample, features)
    dtype = sample.data.dtype
    planes = sample.data.astype(np.float32)
    valid = np.isfinite(planes) & (True if sample.mask is None else sample.channel_masks)
    inside = planes[valid]
    span = 255.0
    if dtype != np.uint8:
        span = float(np.ptp(np.percentile(inside[:: len(inside) // 4096 + 1], (0.5, 99.5)))) or 1.0
    planes = np.where(valid, planes, inside.mean())
    random = np.random.default_rng(abs(digest_of(sample)))
    changed = np.stack([change(planes, span, random) for _ in range(rounds) for change in _CHANGES])
    if dtype.kind in "iu":
        changed = np.clip(np.rint(changed), np.iinfo(dtype).min, np.iinfo(dtype).max)
    else:
        changed = np.where(np.isfinite(sample.data), changed, sample.data)
    images = [sample, *(replace(sample, data=pixels) for pixels in changed.astype(dtype))]
    if sample.mask is None and features.fits(sample.size):
        return features.compute(stacked(images, sample.size), placement)
    return compute_each(features, images, placement, as_regions=True)


def degraded_copies(
    data: Dataset, kinds: np.ndarray, workers: Workers, threads: int
) -> DegradedCopies | None:
    """Degrade a bounded number of samples of each kind. Return None for volumes, and for a table: it has no pixels."""
    if data.extraction is None or data.source.ndim == 3:
        return None
    count = min(max(_USUAL_SAMPLES, _SAMPLES_PER_CLASS * len(np.unique(kinds))), _MOST_SAMPLES)
    chosen = balanced_sample(kinds, count)
    rounds = min(max(_ENOUGH_ROUNDS // len(chosen), 1), 4)
    placement = workers.own_placement(data.plan.backend, 1)
    wanted = [(data.rows.files[k], data.rows.place(k)) for k in chosen]
    copies_of = on_this_gpu(partial(_copies_of, data.features, rounds, placement))
    X = np.concatenate(
        data.extraction.pictures(wanted, copies_of, "degraded copies", threads), dtype=data.variants.dtype
    )
    conditions = np.tile([0, *[*range(1, len(CONDITIONS))] * rounds], len(chosen))
    finite = np.isfinite(X).all(axis=1)
    return DegradedCopies(np.repeat(chosen, len(X) // len(chosen))[finite], conditions[finite], X[finite])
