// The sizes and codes of array.py at one scale, whose filters have 2 RADIUS + 1 taps.
//
// A block owns 8 rows of 32 outputs. It filters down, for those columns and RADIUS more on each side, into shared
// memory; then a thread filters across and classifies one pixel. All of it is in integers, but for correctly
// rounded square roots.
#include "common.cuh"

constexpr int TILE_X = 32, TILE_Y = 8, SPAN = TILE_X + 2 * RADIUS, SHIFT = 18;

// Filter F is even for F = 0 and 2, and odd for F = 1, so each pair of taps is folded.
template <int F, typename T>
__device__ __forceinline__ int filter(const T* centre, i64 step, const int (&taps)[3][RADIUS + 1]) {
    int sum = F == 1 ? 0 : *centre * taps[F][0];
#pragma unroll
    for (int k = 1; k <= RADIUS; ++k) sum += (centre[k * step] + (F == 1 ? -1 : 1) * centre[-k * step]) * taps[F][k];
    return sum;
}

__device__ __forceinline__ int root(int square) { return (int)__fsqrt_rn((float)square); }

// ranks: (n, height, width). filters: (3, 2 RADIUS + 1). out: (n, 7, height - 2 RADIUS, width - 2 RADIUS).
extern "C" __global__ void __launch_bounds__(256, 2)
ordinal_jets(const short* __restrict__ ranks, int height, int width, const int* __restrict__ filters, short* __restrict__ out) {
    const int rows = height - 2 * RADIUS, columns = width - 2 * RADIUS;
    const int across = (columns + TILE_X - 1) / TILE_X, downwards = (rows + TILE_Y - 1) / TILE_Y;
    const i64 image = blockIdx.x / (across * downwards);
    const int left = blockIdx.x % across * TILE_X, row = blockIdx.x / across % downwards * TILE_Y + threadIdx.y;
    int taps[3][RADIUS + 1];
#pragma unroll
    for (int i = 0; i < 3 * (RADIUS + 1); ++i)
        taps[i / (RADIUS + 1)][i % (RADIUS + 1)] = filters[i / (RADIUS + 1) * (2 * RADIUS + 1) + RADIUS + i % (RADIUS + 1)];

    // A warp uses only the row that it wrote itself.
    __shared__ int down[TILE_Y][3][SPAN];
    if (row >= rows) return;
    for (int x = threadIdx.x; x < SPAN && left + x < width; x += TILE_X) {
        const short* centre = ranks + (image * height + row + RADIUS) * width + left + x;
        down[threadIdx.y][0][x] = filter<0>(centre, width, taps);
        down[threadIdx.y][1][x] = filter<1>(centre, width, taps);
        down[threadIdx.y][2][x] = filter<2>(centre, width, taps);
    }
    __syncwarp();
    if (left + threadIdx.x >= columns) return;

    const int at = threadIdx.x + RADIUS;
    const int *smooth = down[threadIdx.y][0] + at, *first = down[threadIdx.y][1] + at, *second = down[threadIdx.y][2] + at;
    constexpr int UNIT = 1 << SHIFT;
    const int level = filter<0>(smooth, 1, taps) / UNIT, x = filter<1>(smooth, 1, taps) / UNIT, y = filter<0>(first, 1, taps) / UNIT;
    const int xx = filter<2>(smooth, 1, taps) / UNIT, xy = filter<1>(first, 1, taps) / UNIT, yy = filter<0>(second, 1, taps) / UNIT;

    const int laplacian = xx + yy, split = xx - yy, twist = 2 * xy;
    const int slope_squared = x * x + y * y, bend_squared = split * split + twist * twist;
    const int slope = root(slope_squared), bend = root(bend_squared);
    const i64 along = 2 * ((i64)split * (x * x - y * y) + (i64)twist * (2 * x * y)), both = (i64)bend * slope_squared;
    const int ratio = (40 * bend > 13 * slope) + (11 * bend > 8 * slope) + (8 * bend > 11 * slope) + (13 * bend > 40 * slope);
    const int planes[] = {
        slope,
        bend,
        root(slope_squared + (bend_squared + laplacian * laplacian) / 2),
        (26 * laplacian > -15 * bend) + (26 * laplacian > 15 * bend),
        (laplacian > -bend) + (laplacian > 0) + (laplacian > bend),
        3 * ratio + (along > -both) + (along > both),
        3 * ((level > -1638) + (level > 0) + (level > 1638)) + (slope > 369) + (slope > 819),
    };
#pragma unroll
    for (int k = 0; k < 7; ++k) out[((image * 7 + k) * rows + row) * columns + left + threadIdx.x] = (short)planes[k];
}
