// What the sliding kernel makes of one tile's matrices: those of the four directions, and a fifth that pairs each
// coefficient with itself, so that its diagonal is the histogram.
#pragma once
#include "statistics.cuh"

constexpr int KINDS = 5, STATISTICS = RANKLET_STATISTICS;

__device__ __forceinline__ void summarise_tile(const int* counts, int, int lane, double* out) {
    summarise_ranklets(counts, lane < LEVELS ? counts[(4 * BINS + lane) * BINS + lane] : 0, lane, out);
}
