// The filters of array.py. planes: (n, height, width).
#include "common.cuh"

constexpr int TILE_X = 32, TILE_Y = 8, MOST_TAPS = 19, MOST_STEP = 2;

__device__ __forceinline__ int clamped(int place, int length) { return min(max(place, 0), length - 1); }

// A warp owns 32 pixels of one row of out: (n, rows, columns). It filters down into shared memory, and then across.
// taps: (2, count).
extern "C" __global__ void __launch_bounds__(256)
filter_planes(const float* __restrict__ planes, int height, int width, const float* __restrict__ taps, int count, int step,
              int lines, int rows, int columns, float* __restrict__ out) {
    __shared__ float down[TILE_Y][MOST_STEP * TILE_X + MOST_TAPS];
    const int across = (columns + TILE_X - 1) / TILE_X, line = blockIdx.x / across * TILE_Y + threadIdx.y;
    const int left = blockIdx.x % across * TILE_X, y = line % rows, reach = (count - 1) / 2;
    if (line >= lines) return;
    planes += (i64)(line / rows) * height * width;
    for (int i = threadIdx.x; i < step * TILE_X + count; i += TILE_X) {
        const float* column = planes + clamped(left * step + i - reach, width);
        float sum = 0;
        for (int k = 0; k < count; ++k) sum += column[(i64)clamped(y * step + k - reach, height) * width] * taps[k];
        down[threadIdx.y][i] = sum;
    }
    __syncwarp();
    float sum = 0;
    for (int k = 0; k < count; ++k) sum += down[threadIdx.y][threadIdx.x * step + k] * taps[count + k];
    if (left + threadIdx.x < columns) out[(i64)line * columns + left + threadIdx.x] = sum;
}

// A thread owns one pixel of the box from (top, left) on, in all planes. out: (n, rows, columns).
extern "C" __global__ void __launch_bounds__(256)
enlarge_planes(const float* __restrict__ planes, int n, int height, int width, int factor, int top, int left, int rows, int columns,
               float* __restrict__ out) {
    const int at = blockIdx.x * 256 + threadIdx.x;
    if (at >= rows * columns) return;
    const float y = (top + at / columns + 0.5f) / factor - 0.5f, x = (left + at % columns + 0.5f) / factor - 0.5f;
    const int row = (int)floorf(y), column = (int)floorf(x), before = clamped(column, width), after = clamped(column + 1, width);
    const float *above = planes + (i64)clamped(row, height) * width, *below = planes + (i64)clamped(row + 1, height) * width;
    for (int i = 0; i < n; ++i, above += (i64)height * width, below += (i64)height * width) {
        const float first = above[before] + (above[after] - above[before]) * (x - column);
        const float second = below[before] + (below[after] - below[before]) * (x - column);
        out[(i64)i * rows * columns + at] = first + (second - first) * (y - row);
    }
}
