"""Fingerprints by which copies are found: a digest of an image's pixels, and for near-copies a miniature."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gputex.core.arrays import Array
from gputex.core.batch import ImageBatch, with_nan
from gputex.pipeline.inputs.parts import Part, strip_rows
from gputex.pipeline.inputs.scene import Scene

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


class Header(NamedTuple):
    """What a file says of its first page without its pixels being read."""

    shape: tuple[int, ...]
    depth: str
    channels: int


def _brightness(image: ImageBatch) -> np.ndarray:
    """Return the sum of the channels as float32, with the mean where there is no data."""
    if image.mask is None and image.data.dtype.kind != "f":
        return np.asarray(np.ascontiguousarray(image.data).sum(axis=0, dtype=np.float32))
    values = with_nan(image)
    finite = np.isfinite(values)
    return (
        np.where(finite, values, values[finite].mean() if finite.any() else 0)
        .clip(-1e30, 1e30)
        .astype(np.float32)
    )


def _narrowed(values: np.ndarray, height: int) -> np.ndarray:
    """Resize a plane to `SIDE` columns. Plain area means would leave aliasing, which differs in a turned copy."""
    if values.shape == (height, SIDE):
        return values
    from PIL import Image

    return np.asarray(
        Image.fromarray(values).resize((SIDE, height), Image.Resampling.BILINEAR, reducing_gap=3)
    )


def miniature_of(page: ImageBatch) -> np.ndarray:
    """Return a page's brightness as (`SIDE`, `SIDE`), which is yet to be `normalised`."""
    return _narrowed(_brightness(page), SIDE)


def miniature_in_strips(scene: Scene) -> np.ndarray:
    """Return the `miniature_of` a page, which is read strip by strip."""
    boxes = Part().strips_in(scene.frame.stored_content, strip_rows(scene.source, 1))
    strips = (_brightness(scene.picture.read(box)) for box in boxes)
    return _narrowed(np.concatenate([_narrowed(strip, len(strip)) for strip in strips]), SIDE)


def normalised(miniatures: Sequence[np.ndarray]) -> Array:
    """Return the miniatures as (n, `SIDE`, `SIDE`), each from 0 to 1. Only the order of their values matters."""
    values = np.reshape(miniatures, (-1, SIDE, SIDE))
    values -= values.min(axis=(1, 2), keepdims=True)
    highest = values.max(axis=(1, 2), keepdims=True)
    return (values / np.where(highest, highest, 1)).astype(np.float16)
