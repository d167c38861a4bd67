// What the sliding kernel makes of one tile's matrices: those of the directions, and a last one that pairs each
// coefficient with itself, so that its diagonal is the histogram.
#pragma once
#include "statistics.cuh"

constexpr int KINDS = DIRECTIONS + 1, STATISTICS = RANKLET_STATISTICS;

__device__ __forceinline__ void summarise_tile(const int* counts, int, int lane, const double*, double* out) {
    summarise_ranklets(counts, lane < LEVELS ? counts[(DIRECTIONS * BINS + lane) * BINS + lane] : 0, lane, out);
}
