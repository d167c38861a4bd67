// The difference image of the ranklet counts; docs/methods.md derives it.
//
// A thread owns one pixel p of the image, or of one of its three mirror images, and looks right and down there. It is
// a corner of the rectangles with the opposite corner o = p + (a, b), and the other two v = p + (a, 0) and
// w = p + (0, b). With e = sgn(p - o) and f = sgn(v - w), such a rectangle has LR = e + f and TB = e - f, whose signs
// the mirrors turn. The thread sums these, and adds them where p leaves a crop, crosses its middle and enters it.
// A prefix sum down and across then gives the counts.
#pragma once
#include "common.cuh"

constexpr int TILE_X = 32, TILE_Y = 8;

// saturate(x - y), which for whole keys x - 1/2 and y is (1 + sgn) / 2. That and its sums are exact for keys below 2^22.
// The compiler makes two instructions of the plain form, and one of this.
__device__ __forceinline__ float exceeds(float x, float y) {
#ifdef __CUDA_ARCH__
    float result;
    asm("sub.ftz.sat.f32 %0, %1, %2;" : "=f"(result) : "f"(x), "f"(y));
    return result;
#else
    return __saturatef(x - y);
#endif
}

// Sums of LR and TB over the rectangles up to some a and b.
template <typename T>
struct Sums {
    T lr, tb;
};

// From the sums of `exceeds` for e and f and along p's column, of which `rows` by `columns` were inside the image.
// A rectangle with a = 0 or b = 0 is a single pair. Those with a = 0 have no TB, but count as an e, or under flip_y as
// an f: what that adds to TB cancels. No partial sum passes (rows + 1) * columns.
template <typename T>
__device__ __forceinline__ Sums<T> signed_sums(T e, T f, T along_column, int rows, int columns) {
    const T lr = (e - T(0.5f * (rows * columns))) + (f - T(0.5f * ((rows + 1) * columns)));
    const T tb = (e - f) + (along_column - T(0.5f * rows));
    return {lr + lr, tb + tb};
}

struct Corner {
    int image, y, x;        // in the mirror image
    bool flip_y, flip_x;
};

// sums[a][b]: index 0 reaches as far as h, and 1 as far as r - 1. steps: (n, 3, height - r + 1, width - r + 1).
__device__ __forceinline__ void add_steps(int* steps, int height, int width, int r, Corner p, const Sums<int> (&sums)[2][2]) {
    const int rows = height - r + 1, columns = width - r + 1, plane = rows * columns;
    const int y = p.flip_y ? height - p.y : p.y + 1, x = p.flip_x ? width - p.x : p.x + 1;
    // Steps before the first crop act on it; steps after the last act on none.
    const int middle_y = max(y - r / 2, 0), outer_y = p.flip_y ? max(y - r, 0) : y;
    const int middle_x = max(x - r / 2, 0), outer_x = p.flip_x ? max(x - r, 0) : x;
    steps += (i64)p.image * 3 * plane;
    const auto add = [&](int orientation, int row, int column, int value) {
        if (row < rows && column < columns) atomicAdd(steps + (orientation * plane + row * columns + column), value);
    };
    const int sy = p.flip_y ? -1 : 1, sx = p.flip_x ? -1 : 1;
    const Sums<int> near = sums[0][0];
    const int far_lr = sums[0][1].lr - near.lr, far_tb = sums[1][0].tb - near.tb;
    add(0, outer_y, middle_x, -sy * sums[1][0].lr);
    add(0, outer_y, outer_x, sy * (sums[1][1].lr - sums[1][0].lr));
    add(1, middle_y, outer_x, -sx * sums[0][1].tb);
    add(1, outer_y, outer_x, sx * (sums[1][1].tb - sums[0][1].tb));
    add(2, middle_y, middle_x, near.lr + near.tb);
    add(2, middle_y, outer_x, -far_lr - near.tb);
    add(2, outer_y, middle_x, -near.lr - far_tb);
    add(2, outer_y, outer_x, far_lr + far_tb);
}

// The first pixel of a block's tile. Blocks go through the images, then `mirrors` of them, then the tiles.
__device__ __forceinline__ Corner first_corner(int block, int height, int width, int mirrors) {
    const int across = (width + TILE_X - 1) / TILE_X, down = (height + TILE_Y - 1) / TILE_Y;
    const int plane = block / (across * down), mirror = plane % mirrors;
    return {plane / mirrors, block / across % down * TILE_Y, block % across * TILE_X, (mirror & 1) != 0, mirror > 1};
}
