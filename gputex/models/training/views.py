"""Views of some training samples: copies as another camera might have taken them, or this one at another time."""

import io
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from PIL import Image

from gputex.backends.cards import on_this_gpu
from gputex.backends.registry import Placement
from gputex.core.arrays import Array
from gputex.core.batch import ImageBatch, stacked
from gputex.core.blocks import ceil_div
from gputex.estimators.folds import Views, balanced_sample
from gputex.features.batching import compute_each
from gputex.features.sets import FeatureSet
from gputex.models.conditions import CONDITIONS
from gputex.pipeline.running.workers import Workers
from gputex.pipeline.tables.digests import digest_of

from .dataset import Dataset

_BLURRED, _NOISY, _COMPRESSED, _ENLARGED, _REDUCED, CROPPED, _REFOCUSED, TONED = range(1, 9)
"""The changes are numbered as the `CONDITIONS` are, and further."""

SLIGHT_CHANGES = (_ENLARGED, _REDUCED, CROPPED, _REFOCUSED, TONED)
"""A classifier of few samples learns from these views as from the samples themselves."""

_USUAL_SAMPLES, _MOST_SAMPLES = 500, 1500
_SAMPLES_PER_CLASS = 15
_FEW_PER_CLASS = 30
_ENOUGH_ROUNDS = 400
"""Few samples are each degraded several times, up to about this many in all."""

_MOST_PIXELS = 150_000_000
"""Larger samples are cut down so that all views together have about this many pixels, but not below this side."""

_LEAST_SIDE = 224
_CROPPED_SHARE = 0.6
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


def _refocused(planes: np.ndarray, span: float, random: np.random.Generator) -> Array:
    """Blur or sharpen a little."""
    from scipy.ndimage import gaussian_filter

    return planes + random.choice([-1, 1]) * random.uniform(0.3, 0.7) * (
        planes - gaussian_filter(planes, 1, axes=(1, 2))
    )


def _toned(planes: np.ndarray, span: float, random: np.random.Generator) -> Array:
    """Change the gamma and the contrast."""
    low = min(planes.min(), 0)
    full = max(planes.max() - low, span)
    curved = full * ((planes - low) / full) ** np.float32(1.7 ** random.uniform(-1, 1)) + low
    return curved.mean() + (curved - curved.mean()) * np.float32(2 ** random.uniform(-1, 0.5))


_CHANGES: dict[int, Callable[..., Array]] = {
    _BLURRED: _blurred,
    _NOISY: _noisy,
    _COMPRESSED: _compressed,
    _ENLARGED: partial(_rescaled, 1),
    _REDUCED: partial(_rescaled, -1),
    _REFOCUSED: _refocused,
    TONED: _toned,
}
"""These keep a sample's size."""


def are_few(classes: np.ndarray) -> bool:
    """Tell whether samples of these classes are few enough to gain from their views."""
    return len(classes) <= min(_FEW_PER_CLASS * len(np.unique(classes)), _MOST_SAMPLES)


def _part(sample: ImageBatch, size: np.ndarray, centre: np.ndarray) -> ImageBatch:
    """Return the part of a sample that has this size, as near to a centre as its edges allow."""
    starts = np.clip(np.subtract(centre, np.divide(size, 2)), 0, np.subtract(sample.size, size)).astype(int)
    return sample.cropped(tuple(map(slice, starts, starts + size)))


def _changed(sample: ImageBatch, changes: Sequence[int]) -> list[ImageBatch]:
    """Return a sample under each of some `_CHANGES`. They depend on its pixels alone."""
    dtype = sample.data.dtype
    planes = sample.data.astype(np.float32)
    valid = np.isfinite(planes) & (True if sample.mask is None else sample.channel_masks)
    inside = planes[valid] if valid.any() else np.zeros(1, np.float32)
    span = 255.0
    if dtype != np.uint8:
        span = float(np.ptp(np.percentile(inside[:: len(inside) // 4096 + 1], (0.5, 99.5)))) or 1.0
    planes = np.where(valid, planes, inside.mean())
    random = np.random.default_rng(abs(digest_of(sample)))
    changed = np.stack([_CHANGES[change](planes, span, random) for change in changes])
    if dtype.kind in "iu":
        changed = np.clip(np.rint(changed), np.iinfo(dtype).min, np.iinfo(dtype).max)
    else:
        changed = np.where(np.isfinite(sample.data), changed, sample.data)
    return [replace(sample, data=pixels) for pixels in changed.astype(dtype)]


def _features_of_views(
    features: FeatureSet, changes: Sequence[int], pixels: int, placement: Placement, sample: ImageBatch
) -> Array:
    """Return a row of features for a sample's middle, of at most so many pixels, and then one for each change."""
    size = np.minimum(sample.size, max(math.isqrt(pixels), pixels // min(sample.size)))
    centre = np.divide(sample.size, 2)
    if sample.mask is not None and len(inside := np.flatnonzero(np.all(sample.channel_masks, axis=0))):
        centre = np.array(np.unravel_index(inside[len(inside) // 2], sample.size))
    middle = _part(sample, size, centre)
    cropped = np.minimum(size, np.rint(np.multiply(sample.size, _CROPPED_SHARE)).astype(int))
    corners = [(0.25, 0.25), (0.75, 0.75), (0.25, 0.75), (0.75, 0.25)][: changes.count(CROPPED)]
    crops = [_part(sample, cropped, np.multiply(sample.size, corner)) for corner in corners]
    found = []
    for images in ([middle, *_changed(middle, changes[: len(changes) - len(crops)])], crops):
        if images and sample.mask is None and features.fits(images[0].size):
            found.append(features.compute(stacked(images, images[0].size), placement))
        elif images:
            found.append(compute_each(features, images, placement, as_regions=True))
    return np.concatenate(found)


def views_of(data: Dataset, kinds: np.ndarray, workers: Workers, threads: int) -> Views:
    """Return views of a bounded number of samples of each kind, whose pixels together are bounded too."""
    assert data.extraction
    count = min(max(_USUAL_SAMPLES, _SAMPLES_PER_CLASS * len(np.unique(kinds))), _MOST_SAMPLES)
    # A cross-validation learns from four fifths of them.
    is_few = not data.source.targets and are_few(np.delete(np.sort(kinds), np.s_[::5]))
    chosen = balanced_sample(kinds, len(kinds) if is_few else count)
    changes = [*range(1, len(CONDITIONS))] * min(max(_ENOUGH_ROUNDS // len(chosen), 1), 4)
    changes += (
        [TONED, TONED, _REFOCUSED, _REFOCUSED, *[CROPPED] * 4] if is_few else [TONED] * data.offers_contrast
    )
    least = max(_LEAST_SIDE, 2 * data.features.smallest_side) ** 2
    pixels = max(_MOST_PIXELS // (len(chosen) * (1 + len(changes))), least)
    placement = workers.own_placement(data.plan.backend, 1)
    wanted = [(data.rows.files[k], data.rows.place(k)) for k in chosen]
    of_sample = on_this_gpu(partial(_features_of_views, data.features, changes, pixels, placement))
    found = data.extraction.pictures(wanted, of_sample, "degraded copies", threads)
    X = np.concatenate(found, dtype=data.variants.dtype)
    views = Views(np.repeat(chosen, 1 + len(changes)), np.tile([0, *changes], len(chosen)), X)
    return views.take(np.isfinite(X).all(axis=1))
