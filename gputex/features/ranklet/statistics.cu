// The statistics of a batch of ranklet planes. A warp owns one plane.
#include "statistics.cuh"

// counts: (planes, DIRECTIONS, BINS, BINS). out: (planes, RANKLET_STATISTICS).
extern "C" __global__ void __launch_bounds__(128, 4)
ranklet_statistics(const i64* __restrict__ counts, int planes, double* __restrict__ out) {
    const int plane = blockIdx.x * blockDim.y + threadIdx.y, lane = threadIdx.x;
    if (plane >= planes) return;
    const i64* pairs = counts + (i64)plane * DIRECTIONS * BINS * BINS;
    // Each coefficient is the first of one pair at 0 degrees, if only with a partner outside.
    i64 at_level = 0;
    if (lane < LEVELS)
        for (int j = 0; j < BINS; ++j) at_level += pairs[lane * BINS + j];
    summarise_ranklets(pairs, at_level, lane, out + (i64)plane * RANKLET_STATISTICS);
}
