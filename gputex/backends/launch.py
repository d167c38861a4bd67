"""Compiling and launching CUDA kernels."""

import hashlib
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gputex.core.arrays import Module

WARP = 32
SHARED_BYTES = 48 * 1024
"""The shared memory that a block may have on every card."""

INSTRUCTIONS_AT_ONCE = 1 << 35
"""A launch's budget over all threads: some 20 ms on a small card. One that drives a display resets after seconds."""

C_TYPES = {
    "uint8": "u8",
    "uint16": "u16",
    "int32": "int",
    "uint32": "u32",
    "int64": "i64",
    "uint64": "u64",
    "float32": "float",
    "float64": "double",
}


class Kernel(NamedTuple):
    """A kernel by its file and name, specialised by ``NAME=value`` defines."""

    file: Path
    name: str
    defines: tuple[str, ...] = ()
    headers: Path | None = None
    """The folder of its headers, if that is not the file's own. ``common.cuh`` is always found."""

    def __call__(
        self, cupy: Module, blocks: int, threads: tuple[int, ...], *args: Any, shared: int = 0
    ) -> None:
        """Launch a one-dimensional grid. Python integers are passed as ``int``, which they must fit."""
        typed = tuple(np.int32(arg) if isinstance(arg, int) else arg for arg in args)
        _raw_kernel(cupy, self)((blocks,), threads, typed, shared_mem=shared)

    def in_pieces(
        self, cupy: Module, blocks: int, cost: int, threads: tuple[int, ...], *args: Any, shared: int = 0
    ) -> None:
        """Launch blocks of about ``cost`` instructions each, in several launches if one would take too long.

        The kernel's first argument is the number of its launch's first block.
        """
        step = max(1, INSTRUCTIONS_AT_ONCE // cost)
        for first in range(0, blocks, step):
            self(cupy, min(step, blocks - first), threads, first, *args, shared=shared)

    def options(self) -> tuple[str, ...]:
        folders = (Path(__file__).parent, self.headers or self.file.parent)
        # CuPy keys its disk cache on the source and the options, not on included files.
        included = b"".join(path.read_bytes() for folder in folders for path in sorted(folder.glob("*.cuh")))
        defines = (f"HEADERS_{hashlib.sha256(included).hexdigest()[:16]}", *self.defines)
        return ("--std=c++17", *(f"-I{folder}" for folder in folders), *(f"-D{define}" for define in defines))


@cache
def _raw_kernel(cupy: Module, kernel: Kernel) -> Any:
    return cupy.RawKernel(kernel.file.read_text(encoding="ascii"), kernel.name, options=kernel.options())
