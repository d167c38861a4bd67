// What the kernels that rank share. A block owns a slab of SLAB pixels of one image.
#pragma once
#include "common.cuh"

constexpr int THREADS = 256;

struct Slab {
    i64 image, start, stop;

    __device__ Slab(int pixels) {
        const int slabs = (pixels + SLAB - 1) / SLAB, first = blockIdx.x % slabs * SLAB;
        image = blockIdx.x / slabs, start = image * pixels + first, stop = start + min(SLAB, pixels - first);
    }
};

__device__ __forceinline__ short centred(i64 below, i64 above, i64 inside) { return (short)(1024 * (below - above) / max(inside, 1LL)); }

struct RunningSum {
    int up_to, all;
};

// Over this thread and those before it, and over the whole block.
__device__ __forceinline__ RunningSum block_running_sum(int value) {
    __shared__ int of_warp[THREADS / WARP];
    RunningSum sum = {warp_running_sum(value, threadIdx.x % WARP), 0};
    __syncthreads();
    if (threadIdx.x % WARP == WARP - 1) of_warp[threadIdx.x / WARP] = sum.up_to;
    __syncthreads();
    for (int k = 0; k < THREADS / WARP; ++k) sum.all += of_warp[k], sum.up_to += k < threadIdx.x / WARP ? of_warp[k] : 0;
    return sum;
}
