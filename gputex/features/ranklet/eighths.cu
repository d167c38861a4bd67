// The ranklet transform of volumes without sorting, as docs/methods.md derives it. R is the window.
#include "common.cuh"

constexpr int SIDE = 2 * R - 1;

// Adds the balances of one voxel to the eighths of its crops, of which a thread owns those that start `down` rows
// above it. The slices from the voxel's own on, and those before it, are summed outwards and added apart.
// The balances are all too large by the same R^3, and an eighth by R^6 / 8.
// keys: (margin + voxels + margin). eighths: (8, margin + voxels), zero on entry.
extern "C" __global__ void __launch_bounds__(128, 4)
sum_eighths(int first_block, const float* __restrict__ keys, int margin, int voxels, int row, int plane, int* __restrict__ eighths) {
    const int block = first_block + blockIdx.x, down = block % R, at = margin + block / R * 128 + threadIdx.x;
    if (at >= margin + voxels) return;
    const float centre = 0.5f * keys[at] + 0.5f;
#pragma unroll 1
    for (int before = 0; before < 2; ++before) {
        float columns[SIDE] = {};  // each term is (1 + sgn(p - q)) / 2, exactly
#pragma unroll 1
        for (int slices = before; slices < R; ++slices) {
            const float* other = keys + at + (before ? -slices : slices) * plane - down * row - (R - 1);
#pragma unroll 1
            for (int y = 0; y < R; ++y, other += row) {
#pragma unroll
                for (int x = 0; x < SIDE; ++x) columns[x] += __saturatef(fmaf(other[x], -0.5f, centre));
            }
            const int deep = before ? slices : R - 1 - slices;
            int* crop = eighths + (i64)(4 * (2 * deep >= R) + 2 * (2 * down >= R)) * (margin + voxels);
            crop += at - deep * plane - down * row - (R - 1);
            float sum = 0;
#pragma unroll
            for (int x = 0; x < R - 1; ++x) sum += columns[x];
#pragma unroll
            for (int x = 0; x < R; ++x) {
                sum += columns[x + R - 1];
                atomicAdd(crop + x + (2 * x < R ? margin + voxels : 0), (int)(2 * sum));
                sum -= columns[x];
            }
        }
    }
}

// Hands each orientation's count of the crop that starts at `at` to `emit`. An eighth has `length` places.
template <typename Emit>
__device__ __forceinline__ void combine(const int* eighths, int length, int at, Emit emit) {
    int sums[8];
#pragma unroll
    for (int part = 0; part < 8; ++part) sums[part] = eighths[(i64)part * length + at] - R * R * R * R * R * R / 8;
#pragma unroll
    for (int k = 1; k < 8; ++k) {
        int count = 0;
#pragma unroll
        for (int part = 0; part < 8; ++part) count += __popc(part & k) % 2 ? 0 : sums[part];
        emit(k - 1, count);
    }
}

// A thread owns one crop. out: (n, 7, depth - R + 1, height - R + 1, width - R + 1), with `crops` in each orientation.
extern "C" __global__ void __launch_bounds__(256)
eighths_to_counts(const int* __restrict__ eighths, int margin, int n, int depth, int height, int width, int* __restrict__ out) {
    const int columns = width - R + 1, rows = height - R + 1, crops = (depth - R + 1) * rows * columns;
    const int thread = blockIdx.x * 256 + threadIdx.x, volume = thread / crops, crop = thread % crops;
    if (volume >= n) return;
    const int at = ((volume * depth + crop / columns / rows) * height + crop / columns % rows) * width + crop % columns;
    combine(eighths, margin + n * depth * height * width, margin + at, [=](int k, int count) { out[((i64)volume * 7 + k) * crops + crop] = count; });
}

// The same as levels, with one more row and column. Those are OUTSIDE, as is a crop that leaves the mask.
// sides: (n, depth, height, width), if masked: the largest whole square that starts at each voxel.
extern "C" __global__ void __launch_bounds__(256)
eighths_to_levels(const int* __restrict__ eighths, int margin, int n, int depth, int height, int width, int masked,
                  const u16* __restrict__ sides, u8* __restrict__ out) {
    constexpr i64 TOTAL = (i64)R * R * R * R * R * R / 4;
    constexpr u8 OUTSIDE = 21;
    const int columns = width - R + 2, rows = height - R + 2, crops = (depth - R + 1) * rows * columns;
    const int thread = blockIdx.x * 256 + threadIdx.x, volume = thread / crops, crop = thread % crops;
    if (volume >= n) return;
    const int y = crop / columns % rows, x = crop % columns, at = ((volume * depth + crop / columns / rows) * height + y) * width + x;
    bool whole = y < rows - 1 && x < columns - 1;
    for (int z = 0; masked && whole && z < R; ++z) whole = sides[at + z * height * width] >= R;
    combine(eighths, margin + n * depth * height * width, margin + at, [=](int k, int count) {
        const int away = (int)((20 * (i64)abs(count) + TOTAL) / (2 * TOTAL));
        out[((i64)volume * 7 + k) * crops + crop] = whole ? (u8)(count < 0 ? 10 - away : 10 + away) : OUTSIDE;
    });
}
