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
from gputex.estimators.folds import some_of_each
from gputex.features.batching import compute_each
from gputex.features.sets import FeatureSet
from gputex.models.conditions import CONDITIONS, Degraded
from gputex.pipeline.running.workers import Workers
from gputex.pipeline.tables.digests import digest_of

from .dataset import Dataset

_USUAL_SAMPLES, _MOST_SAMPLES, _OF_A_CLASS = 500, 1500, 15
_ENOUGH_ROUNDS = 400
"""Few samples are each degraded several times, up to about this many in all."""

_LONGEST_SIDE = 1024


def _blurred(planes: Array, span: float, random: np.random.Generator) -> Array:
    from scipy.ndimage import gaussian_filter

    return gaussian_filter(planes, random.uniform(0.5, 1.4), axes=(1, 2))


def _noisy(planes: Array, span: float, random: np.random.Generator) -> Array:
    return planes + random.standard_normal(planes.shape, np.float32) * (random.uniform(2, 9) * span / 255)


def _compressed(planes: Array, span: float, random: np.random.Generator) -> Array:
    """Three channels as colour, and any others each alone. A tile may lie anywhere on the JPEG's blocks."""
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


def _rescaled(sign: int, planes: Array, span: float, random: np.random.Generator) -> Array:
    """It keeps its size: a part is enlarged, or the whole is reduced within its own mirror image."""
    factor = random.uniform(1.1, 1.4) ** sign
    (height, width), more = planes.shape[1:], [(ceil_div(length, 4),) * 2 for length in planes.shape[1:]]
    top, left = (
        margin + (length - length / factor) * (random.random() if sign > 0 else 0.5)
        for (margin, _), length in zip(more, (height, width), strict=True)
    )
    box = (left, top, left + width / factor, top + height / factor)
    resampling = [Image.Resampling.BILINEAR, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS][
        random.integers(3)
    ]
    mirrored = np.pad(planes, [(0, 0), *more], "symmetric")
    return np.stack(
        [np.asarray(Image.fromarray(plane).resize((width, height), resampling, box)) for plane in mirrored]
    )


_CHANGES = (_blurred, _noisy, _compressed, partial(_rescaled, 1), partial(_rescaled, -1))
"""In the order of `CONDITIONS`, after its first."""


def _middle(sample: ImageBatch, features: FeatureSet) -> ImageBatch:
    side = max(_LONGEST_SIDE, 2 * features.smallest_side)
    starts = (max(length - side, 0) // 2 for length in sample.size)
    return (
        sample.cropped(tuple(slice(start, start + side) for start in starts))
        if sample.mask is None
        else sample
    )


def _copies_of(features: FeatureSet, rounds: int, placement: Placement, sample: ImageBatch) -> Array:
    """(1 + rounds · changes, features): the sample itself, and then its copies, which depend on its pixels alone."""
    sample = _middle(sample, features)
    planes, dtype = sample.data.astype(np.float32), sample.data.dtype
    counts = np.isfinite(planes) & (True if sample.mask is None else sample.channel_masks)
    inside = planes[counts]
    span = (
        255.0
        if dtype == np.uint8
        else float(np.ptp(np.percentile(inside[:: len(inside) // 4096 + 1], (0.5, 99.5)))) or 1.0
    )
    planes, random = np.where(counts, planes, inside.mean()), np.random.default_rng(abs(digest_of(sample)))
    changed = np.stack([change(planes, span, random) for _ in range(rounds) for change in _CHANGES])
    if dtype.kind in "iu":
        changed = np.clip(np.rint(changed), np.iinfo(dtype).min, np.iinfo(dtype).max)
    else:
        changed = np.where(np.isfinite(sample.data), changed, sample.data)
    images = [sample, *(replace(sample, data=pixels) for pixels in changed.astype(dtype))]
    if sample.mask is None and features.fits(sample.size):
        return features.compute(stacked(images, sample.size), placement)
    return compute_each(features, images, placement, as_regions=True)


def degraded_copies(data: Dataset, kinds: Array, workers: Workers, threads: int) -> Degraded | None:
    """Of a bounded number of samples of each kind. None for volumes, and for a table, which has no pixels."""
    if data.extraction is None or data.source.ndim == 3:
        return None
    chosen = some_of_each(kinds, min(max(_USUAL_SAMPLES, _OF_A_CLASS * len(np.unique(kinds))), _MOST_SAMPLES))
    rounds = min(max(_ENOUGH_ROUNDS // len(chosen), 1), 4)
    placement = workers.own_placement(data.plan.backend, 1)
    wanted = [(data.rows.files[k], data.rows.place(k)) for k in chosen]
    copies_of = on_this_gpu(partial(_copies_of, data.features, rounds, placement))
    X = np.concatenate(
        data.extraction.pictures(wanted, copies_of, "degraded copies", threads), dtype=data.variants.dtype
    )
    conditions = np.tile([0, *[*range(1, len(CONDITIONS))] * rounds], len(chosen))
    finite = np.isfinite(X).all(axis=1)
    return Degraded(np.repeat(chosen, len(X) // len(chosen))[finite], conditions[finite], X[finite])
