// The statistics of a co-occurrence matrix, as array.py defines them.
//
// A whole warp calls these with one unsymmetrised matrix of `levels` rows, `pitch` cells apart. Lane l owns the
// levels, diagonals and antidiagonals l, l + 32, ...
#pragma once
#include "common.cuh"

constexpr int MOST_LEVELS = 256;

__device__ __forceinline__ double p_log2_p(double p) { return p > 0 ? p * log2(p) : 0; }

template <int N>
__device__ __forceinline__ void write_statistics(const double (&values)[N], bool any, int lane, double* out) {
#pragma unroll
    for (int s = 0; s < N; ++s)
        if (lane == s) out[s] = any ? values[s] : not_a_number();
}

// `marginal` is the warp's own scratch, one for each level.
template <typename Count>
__device__ __forceinline__ void haralick(const Count* matrix, int levels, int pitch, int lane, double* marginal, double* out) {
    i64 pairs = 0, moment = 0;
    for (int i = lane; i < levels; i += WARP) {
        i64 sum = 0;
        for (int j = 0; j < levels; ++j) sum += matrix[i * pitch + j] + matrix[j * pitch + i];
        marginal[i] = (double)sum;
        pairs += sum, moment += sum * i;
    }
    __syncwarp();
    pairs = warp_sum(pairs);
    const double total = pairs ? (double)pairs : 1.0, mean = (double)warp_sum(moment) / total;

    double squares = 0, contrast = 0, variance = 0, closeness = 0, own = 0, shared = 0, mean_gap = 0, gap_entropy = 0;
    for (int k = lane; k < levels; k += WARP) {
        i64 on_diagonal = 0;
        for (int j = 0; j + k < levels; ++j) {
            const i64 count = matrix[(j + k) * pitch + j] + matrix[j * pitch + j + k];
            if (count == 0) continue;
            const double both_sides = (double)(k ? 2 * count : count);
            on_diagonal += k ? 2 * count : count;
            squares += both_sides * (double)count;
            shared += both_sides * log2((double)count * total / (marginal[j + k] * marginal[j]));
        }
        const double gap = (double)on_diagonal / total, level = marginal[k] / total;
        mean_gap += gap * k, contrast += gap * k * k, closeness += gap / (1 + k * k), gap_entropy -= p_log2_p(gap);
        variance += level * (k - mean) * (k - mean), own -= p_log2_p(level);
    }
    double sum_variance = 0, sum_entropy = 0;
    for (int k = lane; k < 2 * levels - 1; k += WARP) {
        i64 count = 0;
        for (int i = max(0, k - levels + 1); i <= min(k, levels - 1); ++i) count += matrix[i * pitch + k - i];
        const double p = (double)(2 * count) / total;
        sum_variance += p * (k - 2 * mean) * (k - 2 * mean), sum_entropy -= p_log2_p(p);
    }
    contrast = warp_sum(contrast), variance = warp_sum(variance), own = warp_sum(own), mean_gap = warp_sum(mean_gap);
    shared = fmax(warp_sum(shared) / total, 0.0);
    const double values[] = {
        warp_sum(squares) / (total * total), contrast, variance > 0 ? 1 - contrast / (2 * variance) : 1, variance,
        warp_sum(closeness), 2 * mean, warp_sum(sum_variance), warp_sum(sum_entropy), 2 * own - shared,
        fmax(contrast - mean_gap * mean_gap, 0.0), warp_sum(gap_entropy), own > 0 ? -shared / own : 0,
        sqrt(0.0 - expm1(-2 * shared)),
    };
    write_statistics(values, pairs > 0, lane, out);
}

template <typename Count>
__device__ __forceinline__ void moments(const Count* matrix, int levels, int pitch, int lane, double* out) {
    i64 pairs = 0, largest = 0;
    for (int j = lane; j < levels; j += WARP)
        for (int i = 0; i < levels; ++i) pairs += matrix[i * pitch + j], largest = max(largest, (i64)matrix[i * pitch + j]);
    pairs = warp_sum(pairs);
#pragma unroll
    for (int distance = WARP / 2; distance > 0; distance /= 2) largest = max(largest, __shfl_xor_sync(ALL_LANES, largest, distance));

    const double total = pairs ? (double)pairs : 1.0;
    double values[6] = {};
    for (int k = lane; k < levels; k += WARP) {
        i64 below = 0, above = 0;
        for (int j = 0; j + k < levels; ++j) {
            const i64 lower = matrix[(j + k) * pitch + j], upper = k ? matrix[j * pitch + j + k] : 0;
            below += lower, above += upper;
            values[5] -= p_log2_p((double)lower / total) + p_log2_p((double)upper / total);
        }
        const i64 square = k * k, cube = square * k;
        values[0] += (double)(below + above) * (double)square;
        values[1] += (double)(below - above) * (double)cube;
        values[2] += (double)(below - above) * (double)(cube * square);
        values[3] += (double)(below - above) * (double)(cube * square * square);
    }
#pragma unroll
    for (int s = 0; s < 4; ++s) values[s] = warp_sum(values[s]) / total;
    values[4] = (double)largest / total, values[5] = warp_sum(values[5]);
    write_statistics(values, pairs > 0, lane, out);
}

// The launcher defines SUMMARY as one of these, and STATISTICS as the number of values that it gives.
enum Summary { HARALICK, MOMENTS };

template <typename Count>
__device__ __forceinline__ void summarise_glcm(const Count* matrix, int levels, int pitch, int lane, double* scratch, double* out) {
    if constexpr (SUMMARY == HARALICK) haralick(matrix, levels, pitch, lane, scratch, out);
    else moments(matrix, levels, pitch, lane, out);
}
