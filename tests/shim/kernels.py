"""A stand-in for ``cupy.RawKernel`` that builds the real source with g++ and checks each launch."""

import ctypes
import fcntl
import hashlib
import math
import os
import re
import subprocess
import threading
from functools import cache
from pathlib import Path

import numpy as np

from .arrays import ndarray

HERE = Path(__file__).parent
BUILD = HERE.parents[1] / "build" / "shim"
SANITIZER = os.environ.get("GPUTEX_SANITIZER")  # "address" or "thread", set by `make kernel-check`
_DECLARATION = re.compile(r'extern "C" __global__ void __launch_bounds__\((\d+)[, \d]*\)\s+(\w+)')
_one_launch = threading.Lock()


def _build(source, flags):
    stamp = source + repr(flags) + (HERE / "cuda_on_cpu.hpp").read_text()
    library = BUILD / f"{hashlib.sha256(stamp.encode()).hexdigest()[:20]}.so"
    BUILD.mkdir(parents=True, exist_ok=True)
    with library.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not library.exists():
            command = ["g++", "-std=c++20", "-g", "-shared", "-fPIC", f"-I{HERE}", *flags, "-xc++", "-"]
            plain = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
            built = subprocess.run(
                [*command, "-o", f"{library}.part"], input=source, text=True, capture_output=True, env=plain
            )
            if built.returncode:
                raise RuntimeError(built.stderr)
            Path(f"{library}.part").rename(library)
    return library


@cache
def _scheduler():
    annotations = {"address": ["-DWITH_ASAN"], "thread": ["-DWITH_TSAN"], None: []}[SANITIZER]
    flags = ["-O2", "-fcf-protection=none", "-fno-builtin-memset", *annotations]
    return ctypes.CDLL(_build((HERE / "scheduler.cpp").read_text(), flags), ctypes.RTLD_GLOBAL)


@cache
def _library(code, name, options):
    _scheduler()
    flags = [option for option in options if option.startswith(("-D", "-I"))]
    flags += ["-O1", f"-fsanitize={SANITIZER}"] if SANITIZER else ["-O2"]
    # Line numbers in a sanitizer's report are those of the .cu file.
    source = f'#include "cuda_on_cpu.hpp"\n#line 1 "kernel.cu"\n{code}\nSHIM_EXPORT({name})\n'
    return ctypes.CDLL(_build(source, [*flags, "-fvisibility=hidden", "-fno-gnu-unique"]))


def _argument(position, value, declared):
    """The bytes that CuPy would pass, if they are what the kernel expects."""
    expected = np.dtype(declared.rstrip("*"))
    if declared.endswith("*"):
        if not isinstance(value, ndarray) or value.dtype != expected:
            found = getattr(value, "dtype", "") if isinstance(value, ndarray) else type(value).__name__
            raise TypeError(f"argument {position} must be a device array of {expected}, not {found}")
        if not value.flags.c_contiguous:
            raise TypeError(f"argument {position} is not contiguous")
        return np.array(value._host.ctypes.data, np.uintp)
    if isinstance(value, ndarray | np.ndarray) or np.asarray(value).dtype != expected:
        raise TypeError(f"argument {position} must be a scalar of {expected}, not {value!r}")
    return np.array(value)


class RawKernel:
    launches = 0

    def __init__(self, code, name, options=()):
        assert isinstance(options, tuple)
        self.code, self.name, self.options = code, name, options

    def __call__(self, grid, block, args, *, shared_mem=0):
        library = _library(self.code, self.name, self.options)
        describe = getattr(library, f"{self.name}_signature")
        describe.restype = ctypes.c_char_p
        signature = describe().decode().split()
        if len(args) != len(signature):
            raise TypeError(f"{self.name} takes {len(signature)} arguments, not {len(args)}")
        values = [_argument(i, *pair) for i, pair in enumerate(zip(args, signature, strict=True))]

        bound = {name: int(threads) for threads, name in _DECLARATION.findall(self.code)}[self.name]
        shape = (*block, 1, 1)[:3]
        if len(grid) != 1 or not 0 < grid[0] < 2**31:
            raise ValueError(f"invalid grid {grid}")
        if min(shape) < 1 or shape[2] > 64 or math.prod(shape) > min(bound, 1024):
            raise ValueError(f"invalid block {block}")
        if not 0 <= shared_mem <= 48 * 1024:
            raise ValueError(f"{shared_mem} bytes of shared memory are more than every card has")

        with _one_launch:
            RawKernel.launches += 1  # picks whether blocks and threads run forwards or backwards
            failed = _scheduler().shim_run(
                getattr(library, f"{self.name}_body"),
                (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values)),
                ctypes.c_uint(grid[0]),
                (ctypes.c_uint * 3)(*shape),
                ctypes.c_size_t(shared_mem),
                int(hashlib.sha256(str(RawKernel.launches).encode()).digest()[0] % 2),
            )
        if failed:
            raise RuntimeError(f"{self.name}: some threads missed a barrier or a shuffle")
