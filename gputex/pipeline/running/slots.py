"""Memory in which a child process leaves arrays for its parent, so that they are neither pickled nor piped.

It is an anonymous file. That takes no room in /dev/shm, of which Docker gives 64 MB, and it is gone once the last
process has ended, however that happens. Only the pages that were written use memory.
"""

import mmap
import os
import pickle
from multiprocessing import reduction
from typing import Any, NamedTuple

from gputex.core.blocks import round_up

SLOT_BYTES = 1 << 26
_ALIGNMENT = 64


class Parcel(NamedTuple):
    """A pickle whose arrays lie in a slot."""

    pickled: bytes
    spans: list[tuple[int, int]]


class SlotFull(Exception):
    """The arrays take more than `SLOT_BYTES`."""


class Slots:
    """A child gets them among the arguments with which it is started."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._memory = memoryview(mmap.mmap(descriptor, 0))

    @staticmethod
    def create(count: int) -> "Slots | None":
        """Return None on a system that has no anonymous files, or too little address space."""
        try:
            descriptor = os.memfd_create("gputex")
            os.ftruncate(descriptor, count * SLOT_BYTES)
            return Slots(descriptor)
        except (AttributeError, OSError):
            return None

    def __reduce__(self) -> tuple[Any, ...]:
        return _inherited, (reduction.DupFd(self._descriptor),)

    def __del__(self) -> None:
        os.close(self._descriptor)

    def pack(self, slot: int, value: object) -> Parcel:
        buffers: list[pickle.PickleBuffer] = []
        pickled = pickle.dumps(value, 5, buffer_callback=buffers.append)
        spans, start = [], slot * SLOT_BYTES
        for buffer in buffers:
            stop = start + buffer.raw().nbytes
            if stop > (slot + 1) * SLOT_BYTES:
                raise SlotFull
            self._memory[start:stop] = buffer.raw()
            spans.append((start, stop))
            start = round_up(stop, _ALIGNMENT)
        return Parcel(pickled, spans)

    def unpack(self, parcel: Parcel) -> Any:
        """Return the value. Its arrays are views, which last until their slot is packed again."""
        return pickle.loads(
            parcel.pickled, buffers=[self._memory[start:stop] for start, stop in parcel.spans]
        )


def _inherited(descriptor: Any) -> Slots:
    return Slots(descriptor.detach())
