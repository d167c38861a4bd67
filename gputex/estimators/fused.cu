// The steps of fused.py. REAL is float or double.
#include "common.cuh"

constexpr int THREADS = 256, WARPS = THREADS / WARP;

__device__ __forceinline__ int warp_least(int value) {
    for (int distance = WARP / 2; distance > 0; distance /= 2) value = min(value, __shfl_xor_sync(ALL_LANES, value, distance));
    return value;
}

// A warp owns one row of features: (n, count). x - x is 0 only for a finite x. out: (n, 2).
extern "C" __global__ void __launch_bounds__(256)
gaps_in_rows(const REAL* __restrict__ features, int n, int count, double* __restrict__ out) {
    const int row = blockIdx.x * WARPS + threadIdx.x / WARP, lane = threadIdx.x % WARP;
    if (row >= n) return;
    int first_nan = count, finite = 1;
    for (int i = lane; i < count; i += WARP) {
        const REAL value = features[(i64)row * count + i];
        if (value != value) first_nan = min(first_nan, i);
        if (value - value != 0) finite = 0;
    }
    first_nan = warp_least(first_nan), finite = warp_least(finite);
    if (lane == 0) out[2 * (i64)row] = finite, out[2 * (i64)row + 1] = first_nan < count ? first_nan : -1;
}

// |a - b|^2 = |a|^2 + |b|^2 - 2 a.b. A thread owns one of the products: (rows, columns). NaN stays NaN.
extern "C" __global__ void __launch_bounds__(256)
distances_from_products(REAL* __restrict__ products, int columns, const REAL* __restrict__ of_rows,
                        const REAL* __restrict__ of_columns, REAL gamma) {
    const int across = (columns + THREADS - 1) / THREADS, row = blockIdx.x / across;
    const int column = blockIdx.x % across * THREADS + threadIdx.x;
    if (column >= columns) return;
    REAL* value = products + (i64)row * columns + column;
    REAL distance = -2 * *value + of_columns[column] + of_rows[row];
    if (distance < 0) distance = 0;
    *value = gamma == 0 ? distance : exp(-gamma * distance);
}

__device__ __forceinline__ REAL pair_margin(const REAL* halves, const REAL* intercepts, int k, int own, int other) {
    return (halves[own * k + other] + halves[other * k + own] + intercepts[own * k + other]) * ((other > own) - (other < own));
}

// A warp owns one row of halves: (n, k, k), and a lane every 32nd class. The least of k * defeats + class wins.
extern "C" __global__ void __launch_bounds__(256)
most_voted(const REAL* __restrict__ halves, const REAL* __restrict__ intercepts, int n, int k, i64* __restrict__ winners,
           double* __restrict__ values) {
    const int row = blockIdx.x * WARPS + threadIdx.x / WARP, lane = threadIdx.x % WARP;
    if (row >= n) return;
    halves += (i64)row * k * k;
    int best = k * (k + 1);
    for (int own = lane; own < k; own += WARP) {
        int defeats = k;
        for (int other = 0; other < k; ++other) {
            const REAL value = pair_margin(halves, intercepts, k, own, other);
            defeats -= value > 0 || (value == 0 && own < other);
        }
        best = min(best, k * defeats + own);
    }
    best = warp_least(best) % k;
    if (lane == 0) winners[row] = best;
    for (int other = lane; other < k; other += WARP) values[(i64)row * k + other] = pair_margin(halves, intercepts, k, best, other);
}
