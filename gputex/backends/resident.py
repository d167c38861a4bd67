"""Arrays that go up to a GPU once, and stay there for as long as they live on the host."""

import threading
import weakref

import numpy as np

from gputex.core.arrays import Array, Module, to_module

_copies: dict[tuple[int, int], Array] = {}
_uploading = threading.Lock()


def resident(xp: Module, array: Array) -> Array:
    """A host array that never changes, as an array of ``xp`` on the current card."""
    if xp is np:
        return array
    key = (id(array), xp.cuda.Device().id)
    with _uploading:
        if key not in _copies:
            copy = to_module(xp, array)
            xp.cuda.get_current_stream().synchronize()  # other streams will read it
            _copies[key] = copy
            weakref.finalize(array, _copies.pop, key)
    return _copies[key]
