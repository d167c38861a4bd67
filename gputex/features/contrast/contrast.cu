// The features of array.py. Each block adds up a slab of one stack, and the slabs' sums are added in a fixed order.
//
// PIXEL is the type that `contrast_halve` reads; the other kernels come with it if FOR_MEANS. A mean that the mask cuts is NaN.
#include "common.cuh"

constexpr int THREADS = 256;

// Thread k stores the block's sum of terms[k].
template <int TERMS>
__device__ __forceinline__ void store_sums(const double (&terms)[TERMS], double* out) {
    __shared__ double by_warp[THREADS / WARP][TERMS];
#pragma unroll
    for (int k = 0; k < TERMS; ++k) {
        const double sum = warp_sum(terms[k]);
        if (threadIdx.x % WARP == 0) by_warp[threadIdx.x / WARP][k] = sum;
    }
    __syncthreads();
    if (threadIdx.x >= TERMS) return;
    double sum = 0;
    for (int warp = 0; warp < THREADS / WARP; ++warp) sum += by_warp[warp][threadIdx.x];
    out[(i64)blockIdx.x * TERMS + threadIdx.x] = sum;
}

// A thread owns means of 2x2 pixels. planes and, if masked, mask: (n, slices, height, width).
// out: (n, slices, height / 2, width / 2). totals: (n, slabs, 2), the number of the means and their sum.
extern "C" __global__ void __launch_bounds__(256)
contrast_halve(const PIXEL* __restrict__ planes, int masked, const bool* __restrict__ mask, int slices, int height, int width,
               double* __restrict__ out, double* __restrict__ totals) {
    const int rows = height / 2, columns = width / 2, size = slices * rows * columns, slabs = (size + SLAB - 1) / SLAB;
    const i64 stack = blockIdx.x / slabs;
    const int first = blockIdx.x % slabs * SLAB;
    double terms[2] = {};
    for (int at = first + threadIdx.x; at < min(first + SLAB, size); at += THREADS) {
        const int line = at / columns, slice = line / rows;
        const i64 upper = ((stack * slices + slice) * height + 2 * (line - slice * rows)) * width + 2 * (at - line * columns), lower = upper + width;
        double mean = not_a_number();
        if (!masked || (mask[upper] && mask[lower] && mask[upper + 1] && mask[lower + 1]))
            mean = (((double)planes[upper] + planes[lower]) + ((double)planes[upper + 1] + planes[lower + 1])) / 4;
        out[stack * size + at] = mean;
        if (mean == mean) terms[0] += 1, terms[1] += mean;
    }
    store_sums(terms, totals);
}

#if FOR_MEANS
constexpr int FEATURES = 11;
enum { SECOND, THIRD, FOURTH, COUNT, BEND, SLOPE, ACROSS, DOWN, TWIST, SUMS };

// Every lane of a warp gets the sum of one term over the slabs of a stack. sums: (stacks, slabs, terms).
__device__ __forceinline__ double total(const double* sums, i64 stack, int slabs, int terms, int term) {
    double sum = 0;
    for (int slab = threadIdx.x % WARP; slab < slabs; slab += WARP) sum += sums[(stack * slabs + slab) * terms + term];
    return warp_sum(sum);
}

// A thread owns some of the means, and their differences from their four neighbours. sums: (n, slabs, SUMS).
extern "C" __global__ void __launch_bounds__(256)
contrast_sums(const double* __restrict__ planes, int slices, int rows, int columns, const double* __restrict__ totals, double* __restrict__ sums) {
    const int size = slices * rows * columns, slabs = (size + SLAB - 1) / SLAB, first = blockIdx.x % slabs * SLAB;
    const i64 stack = blockIdx.x / slabs;
    const double mean = total(totals, stack, slabs, 2, 1) / total(totals, stack, slabs, 2, 0);
    double terms[SUMS] = {};
    for (int at = first + threadIdx.x; at < min(first + SLAB, size); at += THREADS) {
        const double* centre = planes + stack * size + at;
        const double apart = *centre - mean, square = apart * apart;
        if (apart != apart) continue;
        terms[SECOND] += square, terms[THIRD] += square * apart, terms[FOURTH] += square * square;
        const int x = at % columns, y = at / columns % rows;
        if (x == 0 || y == 0 || x == columns - 1 || y == rows - 1) continue;
        const double laplacian = (centre[-1] + centre[1]) + (centre[-columns] + centre[columns]) - 4 * *centre;
        const double across = centre[1] - centre[-1], down = centre[columns] - centre[-columns];
        if (laplacian != laplacian) continue;
        terms[COUNT] += 1, terms[BEND] += fabs(laplacian), terms[SLOPE] += sqrt(across * across + down * down);
        terms[ACROSS] += across * across, terms[DOWN] += down * down, terms[TWIST] += across * down;
    }
    store_sums(terms, sums);
}

// A warp owns a stack. `fine` and `totals` are those of the halved planes, and `coarse` of the quartered. out: (n, FEATURES).
extern "C" __global__ void __launch_bounds__(32)
contrast_features(const double* __restrict__ totals, const double* __restrict__ fine, int fine_slabs, const double* __restrict__ coarse,
                  int coarse_slabs, double* __restrict__ out) {
    const i64 stack = blockIdx.x;
    const double n = total(totals, stack, fine_slabs, 2, 0), mean = total(totals, stack, fine_slabs, 2, 1) / n;
    const double variance = total(fine, stack, fine_slabs, SUMS, SECOND) / n, size = sqrt(mean * mean + variance);
    const double least = ROUNDING * size + TINY, deviation = sqrt(variance) + least, cube = deviation * deviation * deviation;
    double found[FEATURES] = {log(sqrt(variance) / (size + TINY) + LEAST), asinh(total(fine, stack, fine_slabs, SUMS, THIRD) / n / cube),
                              log(1 + total(fine, stack, fine_slabs, SUMS, FOURTH) / n / (cube * deviation))};
#pragma unroll
    for (int k = 0; k < 2; ++k) {
        const auto sum = [&](int term) { return total(k ? coarse : fine, stack, k ? coarse_slabs : fine_slabs, SUMS, term); };
        const double count = sum(COUNT), slope = sum(SLOPE) / count, twist = sum(TWIST) / count;
        const double across = sum(ACROSS) / count, down = sum(DOWN) / count, square = across + down, split = across - down;
        found[3 + 4 * k] = log(slope / deviation + LEAST);
        found[4 + 4 * k] = log((sqrt(square) + least) / (slope + least));
        found[5 + 4 * k] = log(sum(BEND) / count / (slope + least) + LEAST);
        found[6 + 4 * k] = sqrt(split * split + 4 * twist * twist) / (square + least * least);
    }
    if (threadIdx.x > 0) return;
#pragma unroll
    for (int k = 0; k < FEATURES; ++k) out[stack * FEATURES + k] = found[k];
}
#endif
