// The statistics of matrices that count by level and size, as array.py defines them.
// A warp owns one matrix, and lane l its columns l, l + 32, ...
#include "common.cuh"

constexpr int STATISTICS = 17;

// counts: (matrices, rows, columns). sizes: (matrices, columns). voxels: (matrices). out: (matrices, STATISTICS).
extern "C" __global__ void __launch_bounds__(128, 4)
size_statistics(const i64* __restrict__ counts, const i64* __restrict__ sizes, const i64* __restrict__ voxels, int matrices, int rows,
                int columns, double* __restrict__ out) {
    const int m = blockIdx.x * 4 + threadIdx.y, lane = threadIdx.x;
    if (m >= matrices) return;
    counts += (i64)m * rows * columns, sizes += (i64)m * columns;

    i64 found = 0, level_moment = 0, size_moment = 0;
    double level_squares = 0;
    for (int i = 1; i < rows; ++i) {
        i64 in_row = 0;
        for (int k = lane; k < columns; k += WARP) {
            const i64 count = counts[(i64)i * columns + k];
            in_row += count, size_moment += count * sizes[k];
        }
        in_row = warp_sum(in_row);
        found += in_row, level_moment += in_row * i, level_squares += (double)in_row * (double)in_row;
    }
    const double total = (double)found, mean_level = level_moment / total, mean_size = warp_sum(size_moment) / total;

    double sums[STATISTICS] = {};
    for (int k = lane; k < columns; k += WARP) {
        const double size = (double)sizes[k], large = size * size;
        double share = 0;
        for (int i = 1; i < rows; ++i) {
            const i64 count = counts[(i64)i * columns + k];
            if (!count) continue;
            const double p = count / total, high = (double)i * i, low = p / high;
            share += p;
            sums[2] += low, sums[3] += p * high;
            sums[4] += low / large, sums[5] += p * high / large, sums[6] += low * large, sums[7] += p * high * large;
            sums[13] += p * (i - mean_level) * (i - mean_level);
            sums[15] -= p * log2(p), sums[16] += p * p;
        }
        sums[0] += share / large, sums[1] += share * large;
        sums[11] += share * share, sums[14] += share * (size - mean_size) * (size - mean_size);
    }
#pragma unroll
    for (int s = 0; s < STATISTICS; ++s) sums[s] = warp_sum(sums[s]);
    sums[8] = level_squares / total, sums[9] = sums[8] / total, sums[10] = sums[11] * total, sums[12] = total / (double)voxels[m];
#pragma unroll
    for (int s = 0; s < STATISTICS; ++s)
        if (lane == s) out[(i64)m * STATISTICS + s] = found ? sums[s] : not_a_number();
}
