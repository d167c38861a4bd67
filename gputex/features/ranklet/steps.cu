// The steps of steps.cuh for several windows up to 32, from one set of comparisons: a small window's sums are partial
// sums of a larger one's.
//
// WINDOWS has bit h set for each window 2h. The sums over b are kept in segments that end wherever some window's near
// or far part does, and the loop over a stops at the same places. A tile of keys is in shared memory, where a column
// outside the image reads as HUGE_KEY, which makes its terms 0.
//
// With PACKED the keys are bytes, and a thread owns the same place in the image and in its left-right mirror image,
// in the two halves of a register. Half precision is exact here: it holds every multiple of 1/2 up to 1024.
#include "steps.cuh"

#if PACKED
#include "halves.cuh"
typedef u8 Key;
typedef Halves Value;
constexpr float HUGE_KEY = 60000;
#else
typedef float Key;
typedef float Value;
constexpr float HUGE_KEY = 1e30f;
__device__ __forceinline__ int whole(float value, int) { return (int)value; }
#endif

constexpr int LANES = PACKED ? 2 : 1;

__device__ constexpr bool is_window(int r) { return r % 2 == 0 && r <= 32 && (WINDOWS >> r / 2 & 1); }
__device__ constexpr u32 ends_up_to(int k) { return k ? ends_up_to(k - 1) | (u32)(is_window(2 * k) || is_window(k + 1)) << k : 0; }
__device__ constexpr int reach_from(int k) { return is_window(k + 1) ? k : reach_from(k - 1); }

constexpr u32 ENDS = ends_up_to(31);
constexpr int REACH = reach_from(31), PITCH = TILE_X + REACH;

// How many of the bits are below bit k.
__device__ __forceinline__ int below(u32 bits, int k) { return __popc(bits & ((1u << k) - 1)); }

__device__ __forceinline__ Value sum_up_to(const Value (&segments)[REACH], int b) {
    Value sum = segments[0];
#pragma unroll
    for (int k = 1; k < REACH; ++k)
        if (k <= below(ENDS, b)) sum = sum + segments[k];
    return sum;
}

// keys: (n, height, width). steps: zero on entry; for each window in turn, (n, 3, height - r + 1, width - r + 1).
extern "C" __global__ void __launch_bounds__(256, 2)
ranklet_steps(const Key* __restrict__ keys, int n, int height, int width, int* __restrict__ steps) {
    Corner p = first_corner(blockIdx.x, height, width, 4 / LANES);
    keys += (i64)p.image * height * width;
    __shared__ Value tile[(TILE_Y + REACH) * PITCH];
    for (int i = threadIdx.y * TILE_X + threadIdx.x; i < (TILE_Y + REACH) * PITCH; i += TILE_X * TILE_Y) {
        const int y = p.y + i / PITCH, x = p.x + i % PITCH;
        Value key = Value(HUGE_KEY);
        if (y < height && x < width) {
            const Key* row = keys + (p.flip_y ? height - 1 - y : y) * width;
#if PACKED
            key = Halves(row[x], row[width - 1 - x]);
#else
            key = row[p.flip_x ? width - 1 - x : x];
#endif
        }
        tile[i] = key;
    }
    __syncthreads();
    p.y += threadIdx.y, p.x += threadIdx.x;
    if (p.y >= height || p.x >= width) return;

    const int rows = height - 1 - p.y, columns = width - 1 - p.x;
    const Value* row = tile + threadIdx.y * PITCH + threadIdx.x;
    const Value half = Value(0.5f), centre = *row + half;
    Value w[REACH + 1], e[REACH] = {}, f[REACH] = {}, along_column = {};
#pragma unroll
    for (int b = 1; b <= REACH; ++b) {
        w[b] = row[b];
        e[below(ENDS, b)] = e[below(ENDS, b)] + exceeds(centre, w[b]);
    }
#pragma unroll
    for (int k = 0; k < REACH; ++k)
        if (p.flip_y) f[k] = e[k], e[k] = Value{};

    Sums<Value> near[17][2];  // by h, until that window's far sums are there too
    int a = 0;
#pragma unroll
    for (int end = 1; end <= REACH; ++end) {
        if (!(ENDS >> end & 1)) continue;
#pragma unroll 1
        for (; a < min(end, rows); ++a) {
            row += PITCH;
            const Value v = *row + half;
            along_column = along_column + exceeds(centre, *row);
#pragma unroll
            for (int b = 1; b <= REACH; ++b) {
                e[below(ENDS, b)] = e[below(ENDS, b)] + exceeds(centre, row[b]);
                f[below(ENDS, b)] = f[below(ENDS, b)] + exceeds(v, w[b]);
            }
        }
        const auto up_to = [&](int b) {
            return signed_sums(sum_up_to(e, b), sum_up_to(f, b), along_column, a, min(b, columns));
        };
        if (is_window(2 * end)) near[end][0] = up_to(end), near[end][1] = up_to(2 * end - 1);
        if (is_window(end + 1)) {
            const int r = end + 1;
            const Sums<Value> both[2][2] = {{near[r / 2][0], near[r / 2][1]}, {up_to(r / 2), up_to(end)}};
#pragma unroll
            for (int lane = 0; lane < LANES; ++lane) {
                Sums<int> sums[2][2];
#pragma unroll
                for (int i = 0; i < 4; ++i) sums[i / 2][i % 2] = {whole(both[i / 2][i % 2].lr, lane), whole(both[i / 2][i % 2].tb, lane)};
                add_steps(steps, height, width, r, {p.image, p.y, p.x, p.flip_y, p.flip_x || lane}, sums);
            }
            steps += (i64)n * 3 * (height - end) * (width - end);
        }
    }
}
