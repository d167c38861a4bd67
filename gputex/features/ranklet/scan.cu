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

// level = 10 + sgn(S) floor((20 |S| + M) / 2M), or OUTSIDE past the last crop and where the crop is not whole.
// steps: (n, 3, height - r + 1, width - r + 1). sides: (n, height, width), if masked. levels: (n, 3, rows, columns).
extern "C" __global__ void __launch_bounds__(128)
scan_to_levels(const int* __restrict__ steps, int height, int width, int r, int masked, const u16* __restrict__ sides,
               int lines, int rows, int columns, u8* __restrict__ levels) {
    constexpr u8 OUTSIDE = 21;
    const int line = blockIdx.x * blockDim.y + threadIdx.y, plane = line / rows, y = line % rows;
    if (line >= lines) return;
    u8* out = levels + (i64)line * columns;
    const int crops = y + r <= height ? min(columns, width - r + 1) : 0;
    for (int x = crops + threadIdx.x; x < columns; x += WARP) out[x] = OUTSIDE;
    if (masked) sides += ((i64)(plane / 3) * height + y) * width;
    const u32 total = (u32)(r * r / 2) * (u32)(r * r / 2);
    const float slope = 10.0f / (float)total;
    scan_row(steps + ((i64)plane * (height - r + 1) + y) * (width - r + 1), crops, [=](int x, int count) {
        // The estimate is right or one short, which its remainder tells.
        u32 away = (u32)((float)abs(count) * slope + 0.499f);
        away += 20u * (u32)abs(count) + total - 2 * total * away >= 2 * total;
        out[x] = masked && sides[x] < r ? OUTSIDE : (u8)(count < 0 ? 10 - away : 10 + away);
    });
}
