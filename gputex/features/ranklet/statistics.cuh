// The eleven statistics of a quantised ranklet plane, as array.py defines them.
// The launcher defines DIRECTIONS: 4, or 13 in a volume.
#pragma once
#include "common.cuh"

constexpr int LEVELS = 21, BINS = LEVELS + 1, RANKLET_STATISTICS = 11;

// A whole warp calls this with the (DIRECTIONS, BINS, BINS) pair counts of one plane. Lane l brings the number of
// coefficients at level l, and owns every 32nd cell of the symmetric matrix's lower triangle.
template <typename Count>
__device__ __forceinline__ void summarise_ranklets(const Count* pairs, i64 at_level, int lane, double* out) {
    double weight[DIRECTIONS];
    int directions = 0;
#pragma unroll
    for (int k = 0; k < DIRECTIONS; ++k) {
        i64 sum = 0;
        if (lane < LEVELS)
            for (int i = 0; i < LEVELS; ++i) sum += pairs[(k * BINS + i) * BINS + lane];
        sum = warp_sum(sum);
        directions += sum > 0;
        weight[k] = sum > 0 ? 1.0 / (double)sum : 0.0;
    }
    if (directions == 0) {
        if (lane < RANKLET_STATISTICS) out[lane] = not_a_number();
        return;
    }

    double sums[RANKLET_STATISTICS] = {};
    for (int cell = lane; cell < LEVELS * (LEVELS + 1) / 2; cell += WARP) {
        // Rows i and 19 - i of the triangle together fill a row of 21 cells; row 20 fills its own.
        int i = cell / LEVELS - 1, j = cell % LEVELS;
        if (j > i) {
            j -= i + 1;
            i = LEVELS - 2 - i;
        }
        double mass = 0;
#pragma unroll
        for (int k = 0; k < DIRECTIONS; ++k)
            mass += weight[k] * (double)(pairs[(k * BINS + i) * BINS + j] + (i == j ? 0 : pairs[(k * BINS + j) * BINS + i]));
        if (mass == 0) continue;
        mass /= directions;
        const double p = i == j ? mass : 0.5 * mass, gap = i - j;
        const int ring = max(abs(i - 10), abs(j - 10));
        sums[2] += mass * log(p);
        sums[3] += mass * p;
        sums[4] += mass * gap;
        sums[5] += mass * gap * gap;
        sums[6] += mass / (1 + gap);
        sums[7] += mass / (1 + gap * gap);
        sums[8] += ring <= 2 ? mass : 0;
        sums[9] += ring > 2 && ring <= 4 ? mass : 0;
        sums[10] += ring > 4 && ring <= 8 ? mass : 0;
    }

    const double total = (double)warp_sum(at_level);
    const double mean = (double)warp_sum(at_level * (lane - 10)) / (10 * total);
    const double value = (lane - 10) / 10.0, share = (double)at_level / total;
    const bool varied = warp_sum((int)(at_level > 0)) > 1;
    sums[0] = lane < LEVELS ? fabs(value * share - mean) : 0;
    sums[1] = (value - mean) * (value - mean) * share;
#pragma unroll
    for (int s = 0; s < RANKLET_STATISTICS; ++s) sums[s] = warp_sum(sums[s]);
    sums[0] = varied ? sums[0] / sqrt(sums[1]) : 0;
    sums[1] = varied ? sums[1] : 0;
#pragma unroll
    for (int s = 0; s < RANKLET_STATISTICS; ++s)
        if (lane == s) out[s] = sums[s];
}
