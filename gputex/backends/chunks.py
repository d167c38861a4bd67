"""Feeding a batch of images to a backend in chunks that fit, and gathering the results."""

import math
import threading
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from gputex.core.arrays import (
    Array,
    Module,
    array_module,
    as_float64,
    in_native_order,
    on_device_of,
    to_host,
    to_module,
)
from gputex.core.batch import ImageBatch, thousandths_of
from gputex.core.blocks import ceil_div, round_up
from gputex.core.keys import LUMA_KEYS, dense_ranks

from .backend import Backend
from .registry import Placement, with_backend


class Chunk:
    """Some images of a batch. They go up to the backend once and as they are, however many methods ask for them."""

    def __init__(self, backend: Backend, data: Array, mask: Array | None, as_luma: bool) -> None:
        """Upload ``data``, which is (n, *space), or with ``as_luma`` (n, 3, H, W)."""
        xp = self._xp = backend.xp
        self._backend = backend
        self._as_luma = as_luma
        self._original = to_host(data) if xp is np else data
        if mask is not None:
            mask = self._unless_everywhere(mask if mask.dtype == bool else mask != 0)
        self._mask = mask
        self._is_long = data.dtype.itemsize > 8  # long double, which no kernel takes
        self._uploaded: Array = None if self._is_long else to_module(xp, in_native_order(self._original))
        self._prepared: dict[bool, tuple[Array, Array | None]] = {}

    def pixels(self, order_only: bool) -> tuple[Array, Array | None]:
        """Return contiguous (n, *space) planes and their mask, which is None if all is known to be inside.

        NaN is outside. So is infinity, except for a method that depends on the pixels' order only.
        """
        dtype = self._original.dtype
        # Pixels of any other type need only one version.
        order_only &= self._as_luma or dtype.kind == "f" or dtype.type is LUMA_KEYS
        if order_only not in self._prepared:
            planes, usable = self._by_order() if order_only else self._by_value()
            mask = usable if self._mask is None else self._mask if usable is None else usable & self._mask
            self._prepared[order_only] = self._xp.ascontiguousarray(planes), mask
        return self._prepared[order_only]

    def _unless_everywhere(self, mask: Array) -> Array | None:
        """Return the mask on the backend, or None if it is all true.

        A mask that is on a GPU already is not looked at, since the host would have to wait for the answer.
        """
        mask = to_host(mask) if self._xp is np else mask
        if array_module(mask) is np and mask.all():
            return None
        return self._xp.ascontiguousarray(to_module(self._xp, mask))

    def _by_value(self) -> tuple[Array, Array | None]:
        xp = self._xp
        if self._as_luma:
            return self._backend.luma_of(self._uploaded), None
        if self._original.dtype.kind != "f":
            return self._uploaded, None
        if self._is_long:
            planes = to_module(xp, self._original.astype(np.float64))
            return planes, self._unless_everywhere(xp.isfinite(planes))
        planes = self._uploaded if xp is np else as_float64(self._uploaded)
        return planes, self._usable(xp.isfinite)

    def _by_order(self) -> tuple[Array, Array | None]:
        xp = self._xp
        if self._as_luma:
            keys = self._backend.luma_of(self._uploaded, in_thousandths=True)
            return keys.view(LUMA_KEYS) if xp is not np and self._original.dtype == np.uint8 else keys, None
        if self._original.dtype.type is LUMA_KEYS:
            return self._uploaded if xp is np else (self._uploaded ^ np.uint32(1 << 31)).view(np.int32), None
        if self._is_long:  # float64 would merge some values
            ranks = to_module(xp, dense_ranks(np, self._original))
            return ranks, self._unless_everywhere(~np.isnan(self._original))
        may_be_luma = xp is np and self._uploaded.dtype == np.float64
        if may_be_luma and (whole := thousandths_of(self._uploaded)) is not None:
            return whole, None
        return self._uploaded, self._usable(lambda planes: ~xp.isnan(planes))

    def _usable(self, test: Callable[[Array], Array]) -> Array | None:
        if array_module(self._original) is np and np.isfinite(self._original).all():
            return None
        return self._unless_everywhere(test(self._uploaded))


Work: TypeAlias = Callable[[Backend, Chunk], Array]
"""A function from a chunk of n images to their (n, ...) results."""


def _take(array: Array, start: int, stop: int, axes: int) -> Array:
    """Return items ``start`` to ``stop`` of an array whose last ``axes`` make one item, never copying the others."""
    array = array[tuple(0 if length == 1 else slice(None) for length in array.shape[:-axes])]
    if array.ndim == axes:
        return array[None]
    if array.ndim == axes + 1:
        return array[start:stop]
    numbers = array_module(array).arange(start, stop)
    indices = []
    for length in array.shape[-axes - 1 :: -1]:
        indices.append(numbers % length)
        numbers = numbers // length
    return array[tuple(indices[::-1])]


def _chunk(backend: Backend, batch: ImageBatch, start: int, stop: int) -> Chunk:
    ndim = batch.geometry.ndim
    mask = None if batch.mask is None else _take(batch.channel_masks, start, stop, ndim)
    return Chunk(backend, _take(batch.data, start, stop, ndim + batch.as_luma), mask, batch.as_luma)


def _planes_at_once(backend: Backend, planes: int, cost: int) -> int:
    step = max(1, backend.chunk_pixels // cost)
    step = round_up(step, 16) if step > 8 else step  # whole vectors, where a kernel gives each image a lane
    return min(step, ceil_div(planes, backend.parallelism()))


def _run_on(backend: Backend, batch: ImageBatch, work: Work, cost: int, home: Module) -> Array:
    n = math.prod(batch.batch_shape) * batch.channel_count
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
        # A recursive closure would be a reference cycle, and keep the images alive.
        waiting = [(*span, False)]
        while waiting:
            start, stop, alone = waiting.pop()
            try:
                with backend.chunk_slot(alone):
                    keep(start, stop, to_module(home, work(backend, _chunk(backend, batch, start, stop))))
            except MemoryError:
                if alone:
                    raise
                if stop - start == 1:  # the chunks of other threads may have filled the memory
                    waiting.append((start, stop, True))
                else:
                    middle = (start + stop) // 2
                    waiting += [(middle, stop, False), (start, middle, False)]

    pixels = math.prod(batch.size)
    step = _planes_at_once(backend, n, cost)
    spans = [(start, min(start + step, n)) for start in range(0, n, step)]
    if home is not np or batch.xp is not np or pixels > 4 * backend.chunk_pixels:
        # Device arrays stay on the caller's stream, and a large image has blocks enough for every thread.
        for span in spans:
            run_chunk(span)
    else:
        backend.spread_uploads(run_chunk, spans)
    return results[0]


def run(
    batch: ImageBatch, work: Work, placement: Placement, overhead: int = 0, pixel_cost: float = 1
) -> Array:
    """Return the (planes, ...) results of ``work`` on each channel of each image, or on its luma.

    ``overhead`` is the memory that a plane needs whatever its size, in pixels' worth (some 32 bytes each).
    Work that needs less for each pixel gives its share of that as ``pixel_cost``, and gets larger chunks.
    """
    cost = math.ceil(math.prod(batch.size) * pixel_cost) + overhead
    home = placement.home_for(batch)
    with on_device_of(batch.data):
        return with_backend(placement, lambda backend: _run_on(backend, batch, work, cost, home))
