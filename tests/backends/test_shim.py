"""The stand-ins are only worth something if they are as strict as the real thing."""

import subprocess
import sys

import numpy as np
import pytest

from tests.conftest import REAL_GPU
from tests.shim import arrays

pytestmark = pytest.mark.skipif(REAL_GPU, reason="tests the stand-in for CuPy")

SOURCE = """
extern "C" __global__ void __launch_bounds__(64) reverse(int* data, int limit) {
    __shared__ int held[64];
    if (threadIdx.x >= limit) return;
    held[threadIdx.x] = data[threadIdx.x];
    __syncthreads();
    data[threadIdx.x] = held[63 - threadIdx.x];
}
"""


def test_a_launch_is_checked(cupy):
    kernel, data, all_ = cupy.RawKernel(SOURCE, "reverse"), cupy.arange(64, dtype=np.int32), np.int32(64)
    kernel((1,), (64,), (data, all_))
    assert data.get().tolist() == list(range(63, -1, -1))
    for args in [(data, 64), (data.get(), all_), (data.astype(np.int64), all_), (data[::2], all_), (data,)]:
        with pytest.raises(TypeError):
            kernel((1,), (64,), args)
    for grid, block, shared in [((0,), (64,), 0), ((1,), (65,), 0), ((1,), (64,), 49153)]:
        with pytest.raises(ValueError, match=r"invalid|shared"):
            kernel(grid, block, (data, all_), shared_mem=shared)
    with pytest.raises(RuntimeError, match="missed a barrier"):
        kernel((1,), (64,), (data, np.int32(40)))


def test_device_arrays_do_not_mix_with_host_arrays(cupy):
    device, host = cupy.arange(3), np.arange(3)
    mistakes = [
        lambda: device + host,
        lambda: host + device,
        lambda: np.asarray(device),
        lambda: cupy.sqrt(host),
    ]
    for mistake in [*mistakes, lambda: device[host], lambda: host.__setitem__(slice(None), device)]:
        with pytest.raises(TypeError):
            mistake()


def test_cupy_has_all_that_the_stand_in_offers(cupy):
    names = [*cupy.FUNCTIONS, "asarray", "empty", "RawKernel", "cuda.Stream", "cuda.runtime.getDeviceCount"]
    names += [
        "cuda.runtime.memGetInfo",
        "get_default_memory_pool().free_bytes",
        "lib.stride_tricks.as_strided",
    ]
    names += [f"ndarray.{name}" for name in [*arrays.METHODS, *arrays.ATTRIBUTES, "get", "item", "device"]]
    script = "import cupy\n" + "\n".join(f"cupy.{name}" for name in names)
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    if "No module named 'cupy'" in result.stderr:
        pytest.skip("CuPy is not installed")
    assert result.returncode == 0, result.stderr
