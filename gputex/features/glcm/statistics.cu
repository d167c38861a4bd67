// The statistics of a batch of co-occurrence matrices. A warp owns one matrix.
#include "statistics.cuh"

// counts: (matrices, levels, levels). out: (matrices, STATISTICS).
extern "C" __global__ void __launch_bounds__(128, 4)
glcm_statistics(const i64* __restrict__ counts, int matrices, int levels, const double* __restrict__ table, double* __restrict__ out) {
    __shared__ double scratch[4][MOST_LEVELS];
    const int m = blockIdx.x * 4 + threadIdx.y;
    if (m >= matrices) return;
    summarise_glcm(counts + (i64)m * levels * levels, levels, levels, threadIdx.x, table, scratch[threadIdx.y], out + (i64)m * STATISTICS);
}
