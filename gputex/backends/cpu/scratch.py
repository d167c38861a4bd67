"""Scratch arrays that a thread keeps between calls. For a small image, making them costs as much as using them."""

import threading
from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any


def kept_by_thread(make: Callable[..., Any]) -> Callable[..., Any]:
    """Remember a thread's last few results of ``make``. A kernel must leave them fit for its next call."""
    local = threading.local()

    @wraps(make)
    def kept(*args: Any) -> Any:
        if "make" not in vars(local):
            local.make = lru_cache(maxsize=4)(make)
        return local.make(*args)

    return kept
