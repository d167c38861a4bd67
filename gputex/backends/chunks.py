"""Feeding a batch of images to a backend in chunks that fit, and gathering the results."""

import math
import threading
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from gputex.core.arrays import Array, Module, array_module, on_device_of, to_module
from gputex.core.batch import ImageBatch
from gputex.core.blocks import ceil_div, round_up
from gputex.core.keys import dense_ranks

from .backend import Backend
from .registry import Placement, with_backend


class Chunk:
    """Some (n, H, W) planes of a batch. They go up to the backend once, however many methods ask for them."""

    def __init__(self, xp: Module, planes: Array, mask: Array | None) -> None:
        self._xp = xp
        self._original = planes if planes.dtype.isnative else planes.astype(planes.dtype.newbyteorder("="))
        self._mask = None if mask is None else to_module(xp, mask != 0)
        self._is_long = planes.dtype.itemsize > 8  # long double, which no kernel takes
        self._uploaded: Array = None if self._is_long else xp.ascontiguousarray(to_module(xp, self._original))
        self._prepared: dict[bool, tuple[Array, Array | None]] = {}

    def pixels(self, order_only: bool) -> tuple[Array, Array | None]:
        """Contiguous planes and their mask, which is None if all is inside.

        NaN is outside. So is infinity, except for a method that depends on the pixels' order only.
        """
        order_only &= self._original.dtype.kind == "f"  # other types need only one version
        if order_only not in self._prepared:
            planes, usable = self._by_order() if order_only else self._by_value()
            mask = usable if self._mask is None else self._mask if usable is None else usable & self._mask
            everywhere = mask is None or bool(mask.all())
            self._prepared[order_only] = planes, None if everywhere else self._xp.ascontiguousarray(mask)
        return self._prepared[order_only]

    def _by_value(self) -> tuple[Array, Array | None]:
        xp = self._xp
        planes = (
            to_module(xp, self._original.astype(np.float64, order="C")) if self._is_long else self._uploaded
        )
        return planes, xp.isfinite(planes) if planes.dtype.kind == "f" else None

    def _by_order(self) -> tuple[Array, Array]:
        xp = self._xp
        if self._is_long:  # float64 would merge some values
            return to_module(xp, dense_ranks(np, self._original)), to_module(xp, ~np.isnan(self._original))
        return self._uploaded, ~xp.isnan(self._uploaded)


Work: TypeAlias = Callable[[Backend, Chunk], Array]
"""Gives (n, ...) results."""


def _take(array: Array, start: int, stop: int) -> Array:
    """Planes ``start`` to ``stop`` of (..., H, W) as (n, H, W), never copying the others."""
    array = array[tuple(0 if length == 1 else slice(None) for length in array.shape[:-2])]
    if array.ndim == 2:
        return array[None]
    if array.ndim == 3:
        return array[start:stop]
    xp = array_module(array)
    return array[tuple(xp.asarray(i) for i in np.unravel_index(np.arange(start, stop), array.shape[:-2]))]


def _chunk(xp: Module, batch: ImageBatch, start: int, stop: int) -> Chunk:
    mask = batch.mask
    if mask is not None:
        mask = _take(batch.xp.broadcast_to(mask[..., None, :, :], batch.data.shape), start, stop)
    return Chunk(xp, _take(batch.data, start, stop), mask)


def _planes_at_once(backend: Backend, planes: int, cost: int) -> int:
    step = max(1, backend.chunk_pixels // cost)
    step = round_up(step, 16) if step > 8 else step  # whole vectors, where a kernel gives each image a lane
    return min(step, ceil_div(planes, backend.parallelism()))


def _run_on(backend: Backend, batch: ImageBatch, work: Work, overhead: int) -> Array:
    home, n = batch.xp, math.prod(batch.data.shape[:-2])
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
                keep(start, stop, to_module(home, work(backend, _chunk(backend.xp, batch, start, stop))))
            except MemoryError:
                if stop - start == 1:
                    raise
                waiting += [((start + stop) // 2, stop), (start, (start + stop) // 2)]

    pixels = math.prod(batch.size)
    step = _planes_at_once(backend, n, pixels + overhead)
    spans = [(start, min(start + step, n)) for start in range(0, n, step)]
    if home is not np or pixels > 4 * backend.chunk_pixels:
        # Device arrays stay on the caller's stream, and a large image has blocks enough for every thread.
        for span in spans:
            run_chunk(span)
    else:
        backend.spread_uploads(run_chunk, spans)
    return results[0]


def run(batch: ImageBatch, work: Work, placement: Placement, overhead: int = 0) -> Array:
    """(planes, ...): ``work`` on each channel of each image, as an array of the batch's own module.

    ``overhead`` is the memory that a plane needs whatever its size, in pixels' worth (some 32 bytes each).
    """
    with on_device_of(batch.data):
        return with_backend(placement, lambda backend: _run_on(backend, batch, work, overhead))
