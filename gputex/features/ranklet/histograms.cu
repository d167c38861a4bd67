// The ranklet transform of bytes, in a time that does not depend on the window r = 2h.
//
// With the cumulative histograms c of a quarter and a of its whole crop, the quarter's pixels have the balance
// sum_v c(v) (a(v - 1) - a(v + 1)), where a is 0 outside 0..255. A count is the balance of two quarters.
#include "common.cuh"

constexpr int RUN = 128;

// The cumulative histogram of one pixel, at the four levels from `first` on, a byte each.
__device__ __forceinline__ u32 step_of(int pixel, int first) {
    return pixel <= first ? 0x01010101u : pixel >= first + 4 ? 0 : 0x01010101u << 8 * (pixel - first);
}

// The histograms of h pixels downwards, for `rows` rows from `top` on. A thread owns four levels of one column.
// images: (n, height, width). columns: (n, rows, width, 64).
extern "C" __global__ void __launch_bounds__(64)
column_histograms(const u8* __restrict__ images, int height, int width, int h, int top, int rows, u32* __restrict__ columns) {
    const i64 image = blockIdx.x / width;
    const int x = blockIdx.x % width, first = 4 * threadIdx.x;
    const u8* pixel = images + (image * height + top) * width + x;
    u32 counts = 0;
    for (int y = 0; y < h - 1; ++y) counts += step_of(pixel[y * width], first);
    for (int y = 0; y < rows; ++y) {
        counts += step_of(pixel[(y + h - 1) * width], first);
        columns[((image * rows + y) * width + x) * 64 + threadIdx.x] = counts;
        counts -= step_of(pixel[y * width], first);
    }
}

__device__ __forceinline__ void add_column(u32 (&counts)[8], u64 column, u32 sign) {
#pragma unroll
    for (int v = 0; v < 8; ++v) counts[v] += sign * (u32)(column >> 8 * v & 255);
}

// A warp owns RUN crops of one row, and a lane eight levels. Each count is stored less the one before it in its row.
// columns: (n, rows + h, width, 32). steps: (n, 3, all_rows, width - 2h + 1), of which this fills the rows from `top` on.
extern "C" __global__ void __launch_bounds__(32, 16)
histogram_steps(const u64* __restrict__ columns, int width, int h, int top, int rows, int all_rows, int* __restrict__ steps) {
    const int crops = width - 2 * h + 1, runs = (crops + RUN - 1) / RUN, lane = threadIdx.x;
    const int start = blockIdx.x % runs * RUN, stop = min(start + RUN, crops), y = blockIdx.x / runs % rows;
    const i64 image = blockIdx.x / runs / rows;
    const u64* upper = columns + (image * (rows + h) + y) * width * WARP + lane;
    const auto column = [&](int quarter, int x) { return upper[((i64)(quarter / 2) * h * width + quarter % 2 * h + x) * WARP]; };

    u32 quarters[4][8] = {}, before = 0;
    const int first = max(start - 1, 0);
    for (int x = first; x < first + h - 1; ++x)
#pragma unroll
        for (int q = 0; q < 4; ++q) add_column(quarters[q], column(q, x), 1);
    for (int x = first; x < stop; ++x) {
        u32 all[10] = {}, balances[4] = {};
#pragma unroll
        for (int q = 0; q < 4; ++q) {
            add_column(quarters[q], column(q, x + h - 1), 1);
#pragma unroll
            for (int v = 0; v < 8; ++v) all[v + 1] += quarters[q][v];
        }
        all[0] = __shfl_sync(ALL_LANES, all[8], (lane + WARP - 1) % WARP) * (lane > 0);
        all[9] = __shfl_sync(ALL_LANES, all[1], (lane + 1) % WARP) * (lane < WARP - 1);
#pragma unroll
        for (int q = 0; q < 4; ++q) {
#pragma unroll
            for (int v = 0; v < 8; ++v) balances[q] += quarters[q][v] * (all[v] - all[v + 2]);
            add_column(quarters[q], column(q, x), ~0u);
        }
        const u32 vertical = warp_sum(balances[0] + balances[2]), horizontal = warp_sum(balances[0] + balances[1]);
        const u32 diagonal = warp_sum(balances[0] + balances[3]), count = lane == 0 ? vertical : lane == 1 ? horizontal : diagonal;
        if (lane < 3 && x >= start) steps[((image * 3 + lane) * all_rows + top + y) * crops + x] = (int)(count - before);
        before = count;
    }
}
