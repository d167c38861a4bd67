// The difference image of the ranklet counts; docs/methods.md derives it.
//
// A thread owns one pixel p. In each of the four directions (sy, sx) it is a corner of the rectangles with
// the opposite corner o = p + (sy a, sx b), and the other two v = p + (sy a, 0) and w = p + (0, sx b). With
// e = sgn(p - o) and f = sgn(v - w), such a rectangle has LR = sx (e + f) and TB = sy (e - f). The thread
// sums these for near (<= h) and far (> h) distances, and adds them where p leaves a crop, crosses its
// middle and enters it. A prefix sum down and across then gives the counts.
//
// Keys are whole numbers below 2^22, so saturate(x - y + 1/2) = (1 + sgn(x - y)) / 2 is exact, as are its
// sums. A column outside the image reads as HUGE_KEY, which makes that term 0.
//
// WINDOW is the window, whose neighbourhood is then held in shared memory; or 0, for any window.
#include "common.cuh"

constexpr int TILE_X = 32, TILE_Y = 8;
constexpr int REACH = WINDOW ? WINDOW - 1 : 0;

// saturate(x - y). The compiler makes two instructions of the plain form, and one of this.
__device__ __forceinline__ float exceeds(float x, float y) {
#ifdef __CUDA_ARCH__
    float result;
    asm("sub.ftz.sat.f32 %0, %1, %2;" : "=f"(result) : "f"(x), "f"(y));
    return result;
#else
    return __saturatef(x - y);
#endif
}

// Sums over the rectangles in one direction, by [a is far][b is far]: lr = sx LR and tb = sy TB.
struct Sums {
    int lr[2][2], tb[2][2];
};

// `columns` and `rows` say how far the image reaches in this direction, up to r - 1.
template <int SX>
__device__ __forceinline__ Sums sum_signs(const float* p, int row_step, int r, int rows, int columns) {
    const int h = r / 2, last = WINDOW ? REACH : columns;
    const int inside[2] = {min(columns, h), max(columns - h, 0)};
    const float centre = *p + 0.5f;
    float e[2][2] = {}, f[2][2] = {}, along_row[2] = {}, along_column[2] = {};

#if WINDOW
    float w[REACH + 1];
#pragma unroll
    for (int b = 1; b <= REACH; ++b) w[b] = p[SX * b];
#define ROW_KEY(b) w[b]
#define UNROLL _Pragma("unroll")
#else
#define ROW_KEY(b) p[SX * (b)]
#define UNROLL _Pragma("unroll 4")
#endif

#pragma unroll
    for (int far_b = 0; far_b < 2; ++far_b) {
        UNROLL
        for (int b = far_b ? h + 1 : 1; b <= (far_b ? last : min(h, last)); ++b)
            along_row[far_b] += exceeds(centre, ROW_KEY(b));
    }
    const float* row = p;
#pragma unroll
    for (int far_a = 0; far_a < 2; ++far_a) {
#pragma unroll 1
        for (int a = far_a ? h + 1 : 1; a <= (far_a ? rows : min(h, rows)); ++a) {
            row += row_step;
            const float v = *row + 0.5f;
            along_column[far_a] += exceeds(centre, *row);
#pragma unroll
            for (int far_b = 0; far_b < 2; ++far_b) {
                UNROLL
                for (int b = far_b ? h + 1 : 1; b <= (far_b ? last : min(h, last)); ++b) {
                    e[far_a][far_b] += exceeds(centre, row[SX * b]);
                    f[far_a][far_b] += exceeds(v, ROW_KEY(b));
                }
            }
        }
    }

    Sums sums;
#pragma unroll
    for (int far_a = 0; far_a < 2; ++far_a) {
        const int height = far_a ? max(rows - h, 0) : min(rows, h);
#pragma unroll
        for (int far_b = 0; far_b < 2; ++far_b) {
            // A rectangle with a = 0 or b = 0 is a single pair.
            const float flat = far_a ? 0.0f : along_row[far_b], upright = far_b ? 0.0f : along_column[far_a];
            sums.lr[far_a][far_b] =
                (int)(2.0f * (e[far_a][far_b] + f[far_a][far_b] + flat)) - (2 * height + !far_a) * inside[far_b];
            sums.tb[far_a][far_b] = (int)(2.0f * (e[far_a][far_b] - f[far_a][far_b] + upright)) - (far_b ? 0 : height);
        }
    }
    return sums;
}

// step[orientation][y][x], where 0 is the crop that p has just left, 1 the first with p in its first half,
// and 2 the first that holds p.
template <int SY, int SX>
__device__ __forceinline__ void place(const Sums& s, int (&step)[3][3][3]) {
    constexpr int Y = SY > 0 ? 0 : 2, X = SX > 0 ? 0 : 2;
    step[0][Y][1] -= SY * (s.lr[0][0] + s.lr[1][0]);
    step[0][Y][X] += SY * (s.lr[0][1] + s.lr[1][1]);
    step[1][1][X] -= SX * (s.tb[0][0] + s.tb[0][1]);
    step[1][Y][X] += SX * (s.tb[1][0] + s.tb[1][1]);
    step[2][1][1] += s.lr[0][0] + s.tb[0][0];
    step[2][1][X] -= s.lr[0][1] + s.tb[0][0];
    step[2][Y][1] -= s.lr[0][0] + s.tb[1][0];
    step[2][Y][X] += s.lr[0][1] + s.tb[1][0];
}

// keys: (n, height, width). steps: (n, 3, height - window + 1, width - window + 1), zero on entry.
extern "C" __global__ void __launch_bounds__(256, 2)
ranklet_steps(const float* __restrict__ keys, int height, int width, int window, int* __restrict__ steps) {
    const int r = WINDOW ? WINDOW : window;
    const int across = (width + TILE_X - 1) / TILE_X, down = (height + TILE_Y - 1) / TILE_Y;
    const int image = blockIdx.x / (across * down);
    const int left = blockIdx.x % across * TILE_X, top = blockIdx.x / across % down * TILE_Y;
    const int x = left + threadIdx.x, y = top + threadIdx.y;
    keys += (i64)image * height * width;

#if WINDOW
    constexpr int PITCH = TILE_X + 2 * REACH;
    constexpr float HUGE_KEY = 1e30f;
    __shared__ float tile[(TILE_Y + 2 * REACH) * PITCH];
    for (int i = threadIdx.y * TILE_X + threadIdx.x; i < (TILE_Y + 2 * REACH) * PITCH; i += TILE_X * TILE_Y) {
        const int row = top - REACH + i / PITCH, column = left - REACH + i % PITCH;
        tile[i] = row >= 0 && row < height && column >= 0 && column < width ? keys[row * width + column] : HUGE_KEY;
    }
    __syncthreads();
    if (x >= width || y >= height) return;
    const float* p = tile + (threadIdx.y + REACH) * PITCH + threadIdx.x + REACH;
    constexpr int pitch = PITCH;
#else
    if (x >= width || y >= height) return;
    const float* p = keys + y * width + x;
    const int pitch = width;
#endif

    const int below = min(r - 1, height - 1 - y), above = min(r - 1, y);
    const int after = min(r - 1, width - 1 - x), before = min(r - 1, x);
    int step[3][3][3] = {};
    place<1, 1>(sum_signs<1>(p, pitch, r, below, after), step);
    place<-1, 1>(sum_signs<1>(p, -pitch, r, above, after), step);
    place<1, -1>(sum_signs<-1>(p, pitch, r, below, before), step);
    place<-1, -1>(sum_signs<-1>(p, -pitch, r, above, before), step);

    // Steps before the first crop act on it; steps after the last act on none.
    const int rows = height - r + 1, columns = width - r + 1;
#pragma unroll
    for (int i = 0; i < 27; ++i) {
        const int orientation = i / 9, at_y = i / 3 % 3, at_x = i % 3;
        const int row = max(y + 1 - at_y * (r / 2), 0), column = max(x + 1 - at_x * (r / 2), 0);
        const int value = step[orientation][at_y][at_x];
        if (value && row < rows && column < columns)
            atomicAdd(steps + ((i64)(3 * image + orientation) * rows + row) * columns + column, value);
    }
}
