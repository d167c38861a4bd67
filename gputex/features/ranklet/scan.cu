// The two prefix sums that turn a difference image into ranklet counts, and the counts' quantisation.
#include "common.cuh"

// Sums down each column, in place. A thread owns one column of one plane.
extern "C" __global__ void __launch_bounds__(128) scan_down(int* steps, int planes, int rows, int columns) {
    const i64 thread = (i64)blockIdx.x * blockDim.x + threadIdx.x;
    if (thread >= (i64)planes * columns) return;
    int* column = steps + thread / columns * rows * columns + thread % columns;
    constexpr int AHEAD = 8;  // loads in flight
    int sum = 0;
    for (int top = 0; top < rows; top += AHEAD, column += AHEAD * columns) {
        int step[AHEAD];
#pragma unroll
        for (int i = 0; i < AHEAD; ++i) step[i] = top + i < rows ? column[i * columns] : 0;
#pragma unroll
        for (int i = 0; i < AHEAD; ++i) {
            sum += step[i];
            if (top + i < rows) column[i * columns] = sum;
        }
    }
}

// Hands each column's sum along the row to `emit`. A warp owns one row.
template <typename Emit>
__device__ __forceinline__ void scan_row(const int* row, int columns, Emit emit) {
    const int lane = threadIdx.x;
    int carry = 0;
    for (int x = lane; x - lane < columns; x += WARP) {
        const int sum = carry + warp_running_sum(x < columns ? row[x] : 0, lane);
        if (x < columns) emit(x, sum);
        carry = __shfl_sync(ALL_LANES, sum, WARP - 1);
    }
}

extern "C" __global__ void __launch_bounds__(128) scan_to_counts(int* steps, int lines, int columns) {
    const int line = blockIdx.x * blockDim.y + threadIdx.y;
    if (line >= lines) return;
    int* row = steps + (i64)line * columns;
    scan_row(row, columns, [=](int x, int count) { row[x] = count; });
}

// level = 10 + sgn(S) floor((20 |S| + M) / 2M), written to the top left of (planes, out_rows, out_columns).
extern "C" __global__ void __launch_bounds__(128)
scan_to_levels(const int* __restrict__ steps, int lines, int rows, int columns, int total, u8* __restrict__ levels,
               int out_rows, int out_columns) {
    const int line = blockIdx.x * blockDim.y + threadIdx.y;
    if (line >= lines) return;
    u8* out = levels + ((i64)(line / rows) * out_rows + line % rows) * out_columns;
    scan_row(steps + (i64)line * columns, columns, [=](int x, int count) {
        const int away = (int)((20ULL * (u32)abs(count) + (u32)total) / (2ULL * (u32)total));
        out[x] = (u8)(count < 0 ? 10 - away : 10 + away);
    });
}
