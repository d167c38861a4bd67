// The side of the largest square that starts at each pixel and lies wholly inside the mask, up to `most`.
// A thread owns one pixel. All arrays are (n, height, width).
#include "common.cuh"

extern "C" __global__ void __launch_bounds__(256)
runs_across(const bool* __restrict__ mask, i64 pixels, int width, int most, u16* __restrict__ runs) {
    const i64 at = (i64)blockIdx.x * blockDim.x + threadIdx.x;
    if (at >= pixels) return;
    const int limit = min(most, width - (int)(at % width));
    int run = 0;
    while (run < limit && mask[at + run]) ++run;
    runs[at] = (u16)run;
}

extern "C" __global__ void __launch_bounds__(256)
square_sides(const u16* __restrict__ runs, i64 pixels, int height, int width, u16* __restrict__ sides) {
    const i64 at = (i64)blockIdx.x * blockDim.x + threadIdx.x;
    if (at >= pixels) return;
    const u16* run = runs + at;
    int side = 0;
    for (int limit = height - (int)(at / width % height); side < limit; ++side, run += width) {
        limit = min(limit, (int)*run);
        if (limit <= side) break;
    }
    sides[at] = (u16)side;
}
