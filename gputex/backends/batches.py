"""Feeding a batch of images to a backend in chunks that fit, and gathering the results."""

import math
import threading
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from gputex.core.arrays import Array, array_module, to_module
from gputex.core.blocks import ceil_div, round_up
from gputex.core.keys import dense_ranks

from .backend import Backend
from .registry import with_backend

Work: TypeAlias = Callable[[Backend, Array, Array | None], Array]
"""Takes (n, H, W) images and their mask, None if all is inside, and gives (n, ...) results."""


@dataclass(frozen=True)
class Batch:
    """Images of shape (..., H, W) in any layout. A pixel is inside where every one of ``masks`` is non-zero."""

    images: Array
    masks: tuple[Array, ...] = ()

    @property
    def size(self) -> tuple[int, int]:
        return self.images.shape[-2], self.images.shape[-1]

    def __len__(self) -> int:
        return math.prod(self.images.shape[:-2])


def _take(array: Array, start: int, stop: int) -> Array:
    """Images ``start`` to ``stop`` as (n, H, W), never copying the others."""
    if array.ndim == 2:
        return array[None]
    if array.ndim == 3:
        return array[start:stop]
    xp = array_module(array)
    return array[tuple(xp.asarray(i) for i in np.unravel_index(np.arange(start, stop), array.shape[:-2]))]


def _chunk(
    backend: Backend, batch: Batch, start: int, stop: int, ordinal: bool
) -> tuple[Array, Array | None]:
    xp = backend.xp
    images = _take(batch.images, start, stop)
    masks = [to_module(xp, _take(mask, start, stop) != 0) for mask in batch.masks]
    if not images.dtype.isnative:
        images = images.astype(images.dtype.newbyteorder("="))
    if images.dtype.itemsize > 8:  # long double, which no kernel takes
        masks.append(to_module(xp, ~np.isnan(images)))
        images = dense_ranks(np, images) if ordinal else images.astype(np.float64)
    images = xp.ascontiguousarray(to_module(xp, images))
    if images.dtype.kind == "f":
        masks.append(~xp.isnan(images) if ordinal else xp.isfinite(images))
    if not masks:
        return images, None
    mask = masks.pop()
    for other in masks:
        mask &= other
    return images, None if bool(mask.all()) else xp.ascontiguousarray(mask)


def _run_on(backend: Backend, batch: Batch, work: Work, ordinal: bool, overhead: int) -> Array:
    home, n = array_module(batch.images), len(batch)
    results: list[Array] = []
    allocating = threading.Lock()

    def keep(start: int, stop: int, found: Array) -> None:
        with allocating:
            if stop - start == n:
                results.append(home.ascontiguousarray(found))
                return
            if not results:
                results.append(home.empty((n, *found.shape[1:]), found.dtype))
        results[0][start:stop] = found

    def run_chunk(span: tuple[int, int]) -> None:
        waiting = [span]  # a recursive closure would be a reference cycle, and keep the images alive
        while waiting:
            start, stop = waiting.pop()
            try:
                keep(
                    start, stop, to_module(home, work(backend, *_chunk(backend, batch, start, stop, ordinal)))
                )
            except MemoryError:
                if stop - start == 1:
                    raise
                waiting += [((start + stop) // 2, stop), (start, (start + stop) // 2)]

    pixels = math.prod(batch.size)
    step = max(1, backend.chunk_pixels // (pixels + overhead))
    step = round_up(step, 16) if step > 8 else step  # whole vectors, where a kernel gives each image a lane
    step = min(step, ceil_div(n, backend.parallelism()))
    spans = [(start, min(start + step, n)) for start in range(0, n, step)]
    if home is not np or pixels > 4 * backend.chunk_pixels:
        # Device arrays stay on the caller's stream, and a large image has blocks enough for every thread.
        for span in spans:
            run_chunk(span)
    else:
        backend.spread_uploads(run_chunk, spans)
    return results[0].reshape((*batch.images.shape[:-2], *results[0].shape[1:]))


def run(
    batch: Batch, work: Work, backend: str, n_jobs: int | None, *, ordinal: bool, overhead: int = 0
) -> Array:
    """``work`` on every image, as an array of the kind and with the leading axes of ``batch.images``.

    NaN pixels are outside the mask, and so are infinite ones unless the work is ``ordinal``: it depends on
    the pixels' order alone. ``overhead`` is the memory that an image needs whatever its size, in pixels'
    worth (some 32 bytes each).
    """
    with nullcontext() if array_module(batch.images) is np else batch.images.device:
        return with_backend(backend, n_jobs, lambda chosen: _run_on(chosen, batch, work, ordinal, overhead))
