// The statistics of a co-occurrence matrix, as array.py defines them.
//
// A whole warp calls these with one unsymmetrised matrix of `levels` rows, `pitch` cells apart. Lane l owns the
// levels, diagonals and antidiagonals l, l + 32, ...
#pragma once
#include "common.cuh"

constexpr int MOST_LEVELS = 256, TABULATED = 4096;

// n log2 n. Most counts are in the table, which spares the logarithm.
__device__ __forceinline__ double times_log(const double* table, i64 count) {
    return count < TABULATED ? table[count] : (double)count * log2((double)count);
}

template <int N>
__device__ __forceinline__ void write_statistics(const double (&values)[N], bool any, int lane, double* out) {
#pragma unroll
    for (int s = 0; s < N; ++s)
        if (lane == s) out[s] = any ? values[s] : not_a_number();
}

// `marginal` is the warp's own scratch, one for each level.
template <typename Count>
__device__ __forceinline__ void haralick(const Count* matrix, int levels, int pitch, int lane, const double* table, double* marginal, double* out) {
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

    double squares = 0, contrast = 0, variance = 0, closeness = 0, of_levels = 0, of_cells = 0, mean_gap = 0, of_gaps = 0;
    for (int k = lane; k < levels; k += WARP) {
        i64 on_diagonal = 0;
        double own_squares = 0, own_cells = 0;
        for (int j = 0; j + k < levels; ++j) {
            const i64 count = matrix[(j + k) * pitch + j] + matrix[j * pitch + j + k];
            if (count == 0) continue;
            on_diagonal += count, own_squares += (double)count * (double)count, own_cells += times_log(table, count);
        }
        const int sides = k ? 2 : 1;
        const double gap = (double)(sides * on_diagonal) / total;
        squares += sides * own_squares, of_cells += sides * own_cells, of_gaps += times_log(table, sides * on_diagonal);
        mean_gap += gap * k, contrast += gap * k * k, closeness += gap / (1 + k * k);
        variance += marginal[k] / total * (k - mean) * (k - mean), of_levels += times_log(table, (i64)marginal[k]);
    }
    double sum_variance = 0, of_sums = 0;
    for (int k = lane; k < 2 * levels - 1; k += WARP) {
        i64 count = 0;
        for (int i = max(0, k - levels + 1); i <= min(k, levels - 1); ++i) count += matrix[i * pitch + k - i];
        sum_variance += (double)(2 * count) / total * (k - 2 * mean) * (k - 2 * mean), of_sums += times_log(table, 2 * count);
    }
    const double of_all = times_log(table, pairs);
    const auto entropy_of = [&](double terms) { return fmax(of_all - warp_sum(terms), 0.0) / total; };
    const double entropy = entropy_of(of_cells);
    double own = entropy_of(of_levels), shared = 2 * own - entropy;
    if (shared < 1e-3) {  // differences of sums are too coarse here, so it is taken from ratios
        own = shared = 0;
        for (int i = lane; i < levels; i += WARP) {
            if (marginal[i] == 0) continue;
            own += marginal[i] * log2(total / marginal[i]);
            for (int j = 0; j < levels; ++j)
                if (const double count = (double)(matrix[i * pitch + j] + matrix[j * pitch + i]); count > 0)
                    shared += count * log2(count * total / (marginal[i] * marginal[j]));
        }
        own = warp_sum(own) / total, shared = fmax(warp_sum(shared) / total, 0.0);
    }
    contrast = warp_sum(contrast), variance = warp_sum(variance), mean_gap = warp_sum(mean_gap);
    const double values[] = {
        warp_sum(squares) / (total * total), contrast, variance > 0 ? 1 - contrast / (2 * variance) : 1, variance,
        warp_sum(closeness), 2 * mean, warp_sum(sum_variance), entropy_of(of_sums), entropy,
        fmax(contrast - mean_gap * mean_gap, 0.0), entropy_of(of_gaps), own > 0 ? -shared / own : 0,
        sqrt(0.0 - expm1(-2 * shared)),
    };
    write_statistics(values, pairs > 0, lane, out);
}

template <typename Count>
__device__ __forceinline__ void moments(const Count* matrix, int levels, int pitch, int lane, const double* table, double* out) {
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
            values[5] += times_log(table, lower) + times_log(table, upper);
        }
        const i64 square = k * k, cube = square * k;
        values[0] += (double)(below + above) * (double)square;
        values[1] += (double)(below - above) * (double)cube;
        values[2] += (double)(below - above) * (double)(cube * square);
        values[3] += (double)(below - above) * (double)(cube * square * square);
    }
#pragma unroll
    for (int s = 0; s < 4; ++s) values[s] = warp_sum(values[s]) / total;
    values[4] = (double)largest / total, values[5] = fmax(times_log(table, pairs) - warp_sum(values[5]), 0.0) / total;
    write_statistics(values, pairs > 0, lane, out);
}

// The launcher defines SUMMARY as one of these, and STATISTICS as the number of values that it gives.
enum Summary { HARALICK, MOMENTS };

template <typename Count>
__device__ __forceinline__ void summarise_glcm(const Count* matrix, int levels, int pitch, int lane, const double* table, double* scratch, double* out) {
    if constexpr (SUMMARY == HARALICK) haralick(matrix, levels, pitch, lane, table, scratch, out);
    else moments(matrix, levels, pitch, lane, table, out);
}
