// What the sliding kernel makes of one tile's matrix, whose last row and column hold the masked pairs.
#pragma once
#include "statistics.cuh"

constexpr int KINDS = 1;

__device__ __forceinline__ void summarise_tile(const int* counts, int bins, int lane, const double* table, double* out) {
    __shared__ double scratch[MOST_LEVELS];
    summarise_glcm(counts, bins - 1, bins, lane, table, scratch, out);
}
