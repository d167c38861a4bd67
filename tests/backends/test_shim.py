"""The stand-ins are only worth something if they are as strict as the real thing."""

import shutil

import numpy as np
import pytest

from tests.shim import cupy

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="running CUDA source on the CPU needs g++")

SOURCE = """
extern "C" __global__ void __launch_bounds__(64) reverse(int* data, int limit) {
    __shared__ int held[64];
    if (threadIdx.x >= limit) return;
    held[threadIdx.x] = data[threadIdx.x];
    __syncthreads();
    data[threadIdx.x] = held[63 - threadIdx.x];
}
"""


def test_a_launch_is_checked():
    kernel = cupy.RawKernel(SOURCE, "reverse")
    data = cupy.arange(64, dtype=np.int32)
    all_ = np.int32(64)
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


def test_device_arrays_do_not_mix_with_host_arrays():
    device, host = cupy.arange(3), np.arange(3)
    mistakes = [
        lambda: device + host,
        lambda: host + device,
        lambda: np.asarray(device),
        lambda: cupy.sqrt(host),
        lambda: device[host],
        lambda: host.__setitem__(slice(None), device),
    ]
    for mistake in mistakes:
        with pytest.raises(TypeError):
            mistake()
