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

// The same for the six derivatives of a crop from (top, left) on, which share their three sums down. taps: (3, count).
// shapes: (4, n, rows, columns), and terms: (7, n, rows, columns).
extern "C" __global__ void __launch_bounds__(256)
local_shapes(const float* __restrict__ planes, int n, int height, int width, int top, int left, int rows, int columns,
             const float* __restrict__ taps, int count, int with_terms, float* __restrict__ shapes, float* __restrict__ terms) {
    __shared__ float down[3][TILE_Y][TILE_X + MOST_TAPS];
    const int across = (columns + TILE_X - 1) / TILE_X, line = blockIdx.x / across * TILE_Y + threadIdx.y;
    const int start = blockIdx.x % across * TILE_X, row = line % rows, reach = (count - 1) / 2;
    if (line >= n * rows) return;
    planes += ((i64)(line / rows) * height + top) * width + left;
    const float *smooth = taps, *first = taps + count, *second = taps + 2 * count;
    for (int i = threadIdx.x; i < TILE_X + count - 1; i += TILE_X) {
        const float* column = planes + clamped(start + i - reach, columns);
        float of_smooth = 0, of_first = 0, of_second = 0;
        for (int k = 0; k < count; ++k) {
            const float pixel = column[(i64)clamped(row + k - reach, rows) * width];
            of_smooth += pixel * smooth[k], of_first += pixel * first[k], of_second += pixel * second[k];
        }
        down[0][threadIdx.y][i] = of_smooth, down[1][threadIdx.y][i] = of_first, down[2][threadIdx.y][i] = of_second;
    }
    __syncwarp();
    if (start + threadIdx.x >= columns) return;
    float value = 0, x = 0, y = 0, xx = 0, xy = 0, yy = 0;
    for (int k = 0; k < count; ++k) {
        const int i = threadIdx.x + k;
        const float of_smooth = down[0][threadIdx.y][i], of_first = down[1][threadIdx.y][i];
        value += of_smooth * smooth[k], x += of_smooth * first[k], xx += of_smooth * second[k];
        y += of_first * smooth[k], xy += of_first * first[k], yy += down[2][threadIdx.y][i] * smooth[k];
    }
    const float laplacian = xx + yy, slope = sqrtf(x * x + y * y), bend = sqrtf((xx - yy) * (xx - yy) + 4 * xy * xy);
    const i64 each = (i64)n * rows * columns, at = (i64)line * columns + start + threadIdx.x;
    shapes[at] = value, shapes[each + at] = slope, shapes[2 * each + at] = laplacian, shapes[3 * each + at] = bend;
    if (!with_terms) return;
    terms[at] = slope, terms[each + at] = bend, terms[2 * each + at] = fabsf(laplacian), terms[3 * each + at] = laplacian;
    terms[4 * each + at] = x * x, terms[5 * each + at] = y * y, terms[6 * each + at] = x * y;
}

// A thread owns one column of terms: (7, each), and of out: (5, each).
extern "C" __global__ void __launch_bounds__(256)
pooled_shapes(const float* __restrict__ terms, int each, float* __restrict__ out) {
    const i64 at = blockIdx.x * 256 + threadIdx.x, step = each;
    if (at >= each) return;
    const float size = terms[2 * step + at], laplacian = terms[3 * step + at];
    const float xx = terms[4 * step + at], yy = terms[5 * step + at], xy = terms[6 * step + at];
    out[at] = logf(terms[at] + 0.01f);
    out[step + at] = logf(terms[step + at] + 0.01f);
    out[2 * step + at] = logf(fabsf(size + laplacian) + 0.01f);
    out[3 * step + at] = logf(fabsf(size - laplacian) + 0.01f);
    out[4 * step + at] = sqrtf((xx - yy) * (xx - yy) + 4 * xy * xy) / (xx + yy + 1e-5f);
}

struct Source {
    const float* values;
    i64 n, height, width, plane_step, row_step, column_step, level, top, left;
};

// A thread owns one pixel, and interpolates every plane of every source there. The pixels are those of a box from
// (top, left) on, row by row; or if that has no columns, the points: (count, 2). out: (planes, count).
extern "C" __global__ void __launch_bounds__(256)
gather_planes(const i64* __restrict__ table, int sources, int count, int top, int left, int columns,
              const int* __restrict__ points, float* __restrict__ out) {
    const int at = blockIdx.x * 256 + threadIdx.x;
    if (at >= count) return;
    const int pixel_row = columns ? top + at / columns : points[2 * at];
    const int pixel_column = columns ? left + at % columns : points[2 * at + 1];
    out += at;
    for (int number = 0; number < sources; ++number) {
        const Source source = reinterpret_cast<const Source*>(table)[number];
        const float scale = 1.0f / (1 << source.level);
        const float y = (pixel_row - (int)source.top + 0.5f) * scale - 0.5f, x = (pixel_column - (int)source.left + 0.5f) * scale - 0.5f;
        const int row = (int)floorf(y), column = (int)floorf(x);
        const i64 before = clamped(column, source.width) * source.column_step, after = clamped(column + 1, source.width) * source.column_step;
        const float* above = source.values + clamped(row, source.height) * source.row_step;
        const float* below = source.values + clamped(row + 1, source.height) * source.row_step;
        for (int i = 0; i < source.n; ++i, above += source.plane_step, below += source.plane_step, out += count) {
            const float first = above[before] + (above[after] - above[before]) * (x - column);
            const float second = below[before] + (below[after] - below[before]) * (x - column);
            *out = first + (second - first) * (y - row);
        }
    }
}
