// The mean of the orientations' statistics, added in their order. A thread owns one statistic.
#include "common.cuh"

// values: (means / 11, orientations, 11).
extern "C" __global__ void __launch_bounds__(256)
mean_of_orientations(const double* __restrict__ values, i64 means, int orientations, double* __restrict__ out) {
    constexpr int STATISTICS = 11;
    const i64 at = (i64)blockIdx.x * 256 + threadIdx.x;
    if (at >= means) return;
    values += at / STATISTICS * orientations * STATISTICS + at % STATISTICS;
    double sum = values[0];
    for (int k = 1; k < orientations; ++k) sum += values[k * STATISTICS];
    out[at] = sum / orientations;
}
