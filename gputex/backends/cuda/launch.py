"""Compiling and launching the kernels in this folder."""

import hashlib
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gputex.core.arrays import Module

FOLDER = Path(__file__).parent
WARP = 32
SHARED_BYTES = 48 * 1024
"""The shared memory that a block may have on every card."""

C_TYPES = {"uint8": "u8", "uint16": "u16", "float32": "float", "float64": "double"}


class Kernel(NamedTuple):
    """A kernel by its file and name, specialised by ``NAME=value`` defines."""

    file: str
    name: str
    defines: tuple[str, ...] = ()

    def __call__(
        self, cupy: Module, blocks: int, threads: tuple[int, ...], *args: Any, shared: int = 0
    ) -> None:
        """Launch a one-dimensional grid. Python integers are passed as ``int``, which they must fit."""
        typed = tuple(np.int32(arg) if isinstance(arg, int) else arg for arg in args)
        _raw_kernel(cupy, self)((blocks,), threads, typed, shared_mem=shared)


def options(defines: tuple[str, ...]) -> tuple[str, ...]:
    # CuPy keys its disk cache on the source and the options, not on included files.
    headers = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(FOLDER.glob("*.cuh"))))
    stamp = f"-DHEADERS_{headers.hexdigest()[:16]}"
    return ("--std=c++17", f"-I{FOLDER}", stamp, *(f"-D{define}" for define in defines))


@cache
def _raw_kernel(cupy: Module, kernel: Kernel) -> Any:
    source = (FOLDER / kernel.file).read_text(encoding="ascii")
    return cupy.RawKernel(source, kernel.name, options=options(kernel.defines))
