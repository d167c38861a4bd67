"""Whether a map fits: the image, the memory or the disk."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from gputex.core.checks import LONGEST, whole_number
from gputex.core.errors import InputError
from gputex.core.messages import argument, sized

from .common.sliding.array import positions


def check_tile_fits(size: tuple[int, ...], tile: int) -> None:
    if tile > min(size):
        raise InputError(f"{sized(size)} is too small for a tile of {tile}")


def check_map(size: tuple[int, ...], tile: int, stride: int) -> tuple[int, ...]:
    """The map's shape."""
    whole_number(stride, argument("stride"), 1, LONGEST)
    check_tile_fits(size, whole_number(tile, argument("tile"), 1, LONGEST))
    return positions(size, tile, stride)


def check_room(size: tuple[int, ...], tile: int, stride: int, each: int, room: int, where: str) -> None:
    """Refuse a map with ``each`` bytes a position that needs more than ``room``, naming a stride that fits."""
    shape = positions(size, tile, stride)
    if math.prod(shape) * each > room:
        strides = range(stride, max(size) + stride + 1)
        fitting = next((s for s in strides if math.prod(positions(size, tile, s)) * each <= room * 0.8), None)
        advice = f"a stride of {fitting} fits" if fitting else "no stride fits"
        raise ValueError(
            f"a map of {'×'.join(f'{length:,}' for length in shape)} positions "
            f"needs {math.prod(shape) * each / 1e9:,.1f} GB, "
            f"but {room / 1e9:,.1f} GB are free {where}; {advice}"
        )


def free_memory(xp: Any) -> int:
    if xp is not np:
        return int(xp.cuda.runtime.memGetInfo()[0] + xp.get_default_memory_pool().free_bytes())
    import psutil

    limits = [  # a container's
        Path("/sys/fs/cgroup/memory.max"),
        Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"),
    ]
    texts = [path.read_text().strip() for path in limits if path.exists()]
    return min([int(psutil.virtual_memory().available), *(int(text) for text in texts if text.isdecimal())])
