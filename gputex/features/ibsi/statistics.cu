// The statistics of the six matrices, as array.py defines them. A warp owns one matrix, and lane l its columns or
// levels l, l + 32, ... Further levels and columns without counts change no bit.
// out: (items, matrices, STATISTICS). The launcher defines where each matrix's statistics begin, as names.py has it.
#include "statistics.cuh"

constexpr int NEIGHBOURS = 32, SIZE_STATISTICS = 17;

// pairs: (count, rows, rows), whose level 0 is outside. tops: (items). scratch: (count, rows).
extern "C" __global__ void __launch_bounds__(32, 16)
pair_statistics(const i64* __restrict__ pairs, int matrices, int rows, const i64* __restrict__ tops, const double* __restrict__ table,
                double* scratch, double* out) {
    enum { CONTRAST = 1, CORRELATION, VARIANCE, SUM_AVERAGE = 5, IMC1 = 11, FURTHER = 13 };
    const int lane = threadIdx.x, levels = rows - 1;
    const i64* matrix = pairs + ((i64)blockIdx.x * rows + 1) * rows + 1;
    out += (i64)blockIdx.x * STATISTICS;
    haralick(matrix, levels, rows, lane, table, scratch + (i64)blockIdx.x * rows, out);
    __syncwarp();
    const double contrast = out[CONTRAST], variance = out[VARIANCE], twice_mean = out[SUM_AVERAGE], top = (double)tops[blockIdx.x / matrices];
    __syncwarp();

    i64 total = 0, largest = 0;
    double sums[10] = {};
    for (int k = lane; k < levels; k += WARP) {
        i64 count = 0;
        for (int j = 0; j + k < levels; ++j) {
            const i64 both_ways = matrix[(j + k) * rows + j] + matrix[j * rows + j + k];
            count += k ? both_ways : both_ways / 2, largest = max(largest, both_ways);
        }
        const double n = (double)count, gap = k / top;
        total += count;
        sums[2] += n * k, sums[3] += n / (1 + k), sums[4] += n / (1 + gap), sums[5] += n / (1 + gap * gap), sums[6] += k ? n / (k * k) : 0;
    }
    for (int k = lane; k < 2 * levels - 1; k += WARP) {
        i64 count = 0;
        for (int i = max(0, k - levels + 1); i <= min(k, levels - 1); ++i) count += matrix[i * rows + k - i];
        const double off = k - twice_mean, cubes = (double)count * off * off * off;
        sums[8] += cubes, sums[9] += cubes * off;
    }
    total = warp_sum(total);
#pragma unroll
    for (int distance = WARP / 2; distance > 0; distance /= 2) largest = max(largest, __shfl_xor_sync(ALL_LANES, largest, distance));
#pragma unroll
    for (int s = 2; s < 10; ++s) sums[s] = warp_sum(sums[s]) / (double)total;
    sums[0] = largest / (2.0 * total), sums[1] = twice_mean / 2 + 1, sums[7] = variance - contrast / 2 + sums[1] * sums[1];
    write_statistics(sums, total > 0, lane, out + FURTHER);
    if (lane == 0) out[SUM_AVERAGE] = twice_mean + 2;
    if (lane == 0 && !(variance > 0)) out[CORRELATION] = out[IMC1] = not_a_number();
}

// counts: (rows, columns), whose columns stand for the sizes from 1, or for `sizes`, in which 0 is none.
__device__ __forceinline__ void of_sizes(const i64* counts, int rows, int columns, const int* sizes, i64 voxels, int lane, double* out) {
    const auto size_of = [=](int k) { return sizes ? max(sizes[k], 1) : k + 1; };
    i64 found = 0, level_moment = 0, size_moment = 0;
    double level_squares = 0;
    for (int i = 1; i < rows; ++i) {
        i64 in_row = 0;
        for (int k = lane; k < columns; k += WARP) {
            const i64 count = counts[(i64)i * columns + k];
            in_row += count, size_moment += count * size_of(k);
        }
        in_row = warp_sum(in_row);
        found += in_row, level_moment += in_row * i, level_squares += (double)in_row * (double)in_row;
    }
    const double total = (double)found, mean_level = level_moment / total, mean_size = warp_sum(size_moment) / total;

    double sums[SIZE_STATISTICS] = {};
    for (int k = lane; k < columns; k += WARP) {
        const double size = (double)size_of(k), large = size * size;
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
    for (int s = 0; s < SIZE_STATISTICS; ++s) sums[s] = warp_sum(sums[s]);
    sums[8] = level_squares / total, sums[9] = sums[8] / total, sums[10] = sums[11] * total, sums[12] = total / (double)voxels;
    write_statistics(sums, found > 0, lane, out);
}

// An item has a warp for each matrix of runs, and one each for its zones, their distances and its dependence.
// The arrays are those of counts.cu.
extern "C" __global__ void __launch_bounds__(32, 16)
size_statistics(const i64* __restrict__ runs, const i64* __restrict__ by_size, const int* __restrict__ stood_for,
                const i64* __restrict__ by_distance, const i64* __restrict__ dependence, int directions, int matrices, int rows,
                int columns, int longest, double* __restrict__ out) {
    const i64 item = blockIdx.x / (matrices + 3);
    const int kind = blockIdx.x % (matrices + 3) - matrices, lane = threadIdx.x;  // below 0 for runs
    dependence += item * rows * NEIGHBOURS, out += item * matrices * STATISTICS;
    i64 voxels = 0;
    for (int i = 1; i < rows; ++i) voxels += dependence[i * NEIGHBOURS + lane];
    voxels = warp_sum(voxels) * (kind < 0 ? directions / matrices : 1);

    const i64* counts = kind < 0    ? runs + (item * matrices + matrices + kind) * rows * longest
                        : kind == 0 ? by_size + item * rows * columns
                        : kind == 1 ? by_distance + item * rows * longest
                                    : dependence;
    out += kind < 0 ? (matrices + kind) * STATISTICS + RUNS : ZONES + kind * SIZE_STATISTICS;
    of_sizes(counts, rows, kind == 0 ? columns : kind == 2 ? NEIGHBOURS : longest, kind == 0 ? stood_for + item * columns : nullptr, voxels, lane, out);
}

// dependence, tones: (items, rows, NEIGHBOURS). scratch: (items, 2, rows). Only voxels with a neighbour count.
extern "C" __global__ void __launch_bounds__(32, 16)
tone_statistics(const i64* __restrict__ dependence, const i64* __restrict__ tones, int matrices, int rows, double* scratch, double* __restrict__ out) {
    const i64 item = blockIdx.x;
    const int lane = threadIdx.x;
    double *n = scratch + item * 2 * rows, *weighted = n + rows, total = 0, summed = 0, all_weighted = 0;
    int used = 0;
    for (int i = lane; i < rows; i += WARP) {
        const i64 row = (item * rows + i) * NEIGHBOURS;
        i64 count = -tones[row];
        double difference = 0;
        for (int k = 0; k < NEIGHBOURS; ++k) count += dependence[row + k], difference += k ? (double)tones[row + k] / k : 0;
        n[i] = (double)count, weighted[i] = count * difference;
        total += n[i], summed += difference, all_weighted += weighted[i], used += count > 0;
    }
    __syncwarp();
    double spread = 0, unevenness = 0, complexity = 0, strength = 0;
    for (int a = lane; a < rows; a += WARP)
        for (int b = 1; b < a && n[a] > 0; ++b) {
            if (n[b] == 0) continue;
            const double gap = a - b;
            spread += n[a] * n[b] * gap * gap, unevenness += fabs(a * n[a] - b * n[b]);
            complexity += gap * (weighted[a] + weighted[b]) / (n[a] + n[b]), strength += (n[a] + n[b]) * gap * gap;
        }
    total = warp_sum(total), summed = warp_sum(summed), all_weighted = warp_sum(all_weighted), used = warp_sum(used);
    spread = warp_sum(spread), unevenness = warp_sum(unevenness), complexity = warp_sum(complexity), strength = warp_sum(strength);
    const double values[] = {
        1 / fmax(all_weighted / total, 1e-6),
        2 * spread / (total * total) / max(used * (used - 1), 1) * summed / total,
        used == 1 ? 0 : unevenness > 0 ? all_weighted / (2 * unevenness) : not_a_number(),
        2 * complexity / total,
        summed > 0 ? 2 * strength / total / summed : 0,
    };
    write_statistics(values, used > 0, lane, out + item * matrices * STATISTICS + TONE);
}
