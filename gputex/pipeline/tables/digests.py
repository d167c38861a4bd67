"""Fingerprints by which copies are found: a digest of an image's pixels, and for near-copies a miniature."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gputex.core.arrays import Array
from gputex.core.batch import ImageBatch, with_nan

BLANK = 0
"""The digest of pixels that all have one value. Blank parts of different images are no copies of each other."""

SIDE = 64
"""The height and width of a miniature."""


def _narrowest(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Return the values, which lie from ``low`` to ``high``, in a dtype that depends on them alone."""
    for dtype in (np.uint8, np.uint16, np.int32):
        if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max:
            narrow = values.astype(dtype, order="C", copy=False)
            if values.dtype.kind != "f" or np.array_equal(narrow, values):
                return narrow
            break
    return np.ascontiguousarray(values, np.float64) + 0.0  # without -0


def _digest_of_volume(voxels: np.ndarray, inside: np.ndarray) -> int:
    """Hash the sums of the scrambled values of each axis's slices, in an order that no turn or flip changes."""
    if not inside.size or inside.min() == inside.max():
        return BLANK
    profiles = [np.zeros(length, np.uint64) for length in voxels.shape[1:]]
    for channel, z in np.ndindex(voxels.shape[:2]):
        bits = (voxels[channel, z].astype(np.float64) + 0.0).view(np.uint64)
        scrambled = (bits ^ bits >> np.uint64(29)) * np.uint64(0x9E3779B97F4A7C15 + 2 * channel)
        scrambled ^= scrambled >> np.uint64(32)
        rows = scrambled.sum(axis=1)
        profiles[0][z : z + 1] += rows.sum(keepdims=True)
        profiles[1] += rows
        profiles[2] += scrambled.sum(axis=0)
    canonical = sorted(min(profile.tobytes(), profile[::-1].tobytes()) for profile in profiles)
    return int.from_bytes(hashlib.sha256(b"".join(canonical)).digest()[:8], signed=True)


def _is_flat(values: np.ndarray) -> bool:
    """Return whether all values are equal. Comparing two of them settles it for most images."""
    return not values.size or (values.flat[0] == values.flat[-1] and (values == values.flat[0]).all())


def digest_of(image: ImageBatch) -> int:
    """Return a digest of the pixels inside the mask and of where they are. A volume's is the same along any axes."""
    values, mask = image.channel_planes, image.channel_masks
    if values.dtype.kind == "f":
        mask = ~np.isnan(values) if mask is None else mask & ~np.isnan(values)
    if len(image.size) == 3:
        voxels = values if mask is None else np.where(mask, values, 0)
        return _digest_of_volume(voxels, values if mask is None else values[mask])
    hashed = hashlib.sha256(repr(values.shape).encode())
    channels = list(values)
    if mask is not None and not mask.all():
        hashed.update(np.packbits(mask).data)
        channels = [plane[inside] for plane, inside in zip(values, mask, strict=True)]
        values = values[mask]
    if all(map(_is_flat, channels)):
        return BLANK
    if values.dtype != np.uint8:
        values = _narrowest(values, values.min().item(), values.max().item())
    hashed.update(np.ascontiguousarray(values).data)
    return int.from_bytes(hashed.digest()[:8], signed=True)


class StripDigest(NamedTuple):
    """The digest of a whole page, or of one of its strips, which depend on its width and the tile size alone."""

    file: str
    page: int
    digest: int


def miniature_of(page: ImageBatch) -> Array:
    """Return (`SIDE`, `SIDE`) area means of a page's brightness, which are yet to be `normalised`."""
    step = max(min(page.size) // (16 * SIDE), 1)
    page = page.cropped(np.s_[::step, ::step]) if step > 1 else page
    if page.mask is None and page.data.dtype.kind != "f":
        wide = np.result_type(page.data, np.float32) if len(page.data) > 1 else np.float32
        values = np.ascontiguousarray(page.data).sum(axis=0, dtype=wide)
    else:
        values = with_nan(page)
        finite = np.isfinite(values)
        mean = values[finite].mean() if finite.any() else 0
        values = np.where(finite, values - mean, 0)
        values = (values / (np.abs(values).max() or 1)).astype(np.float32)
    if values.shape != (SIDE, SIDE):
        from PIL import Image

        values = np.asarray(Image.fromarray(values).resize((SIDE, SIDE), Image.Resampling.BOX))
    return values


def normalised(miniatures: Sequence[np.ndarray]) -> Array:
    """Return the miniatures as (n, `SIDE`, `SIDE`), each from 0 to 1. Only the order of their values matters."""
    values = np.reshape(miniatures, (-1, SIDE, SIDE))
    values -= values.min(axis=(1, 2), keepdims=True)
    highest = values.max(axis=(1, 2), keepdims=True)
    return (values / np.where(highest, highest, 1)).astype(np.float16)
