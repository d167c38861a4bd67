// The steps of steps.cuh for one window of any size, whose keys are read through the cache.
#include "steps.cuh"

// keys: (n, height, width). steps: (n, 3, height - r + 1, width - r + 1), zero on entry.
extern "C" __global__ void __launch_bounds__(256, 2)
ranklet_large_steps(int first_block, const float* __restrict__ keys, int height, int width, int r, int* __restrict__ steps) {
    Corner p = first_corner(first_block + blockIdx.x, height, width, 4);
    p.y += threadIdx.y, p.x += threadIdx.x;
    if (p.y >= height || p.x >= width) return;
    const int down = p.flip_y ? -width : width, right = p.flip_x ? -1 : 1;
    const float* own = keys + ((i64)p.image * height + (p.flip_y ? height - 1 - p.y : p.y)) * width + (p.flip_x ? width - 1 - p.x : p.x);
    const int rows[] = {min(r / 2, height - 1 - p.y), min(r - 1, height - 1 - p.y)};
    const int columns[] = {min(r / 2, width - 1 - p.x), min(r - 1, width - 1 - p.x)};
    const float centre = *own + 0.5f;

    float e[2] = {}, f[2] = {}, along_column = 0;
#pragma unroll
    for (int far_b = 0, b = 1; far_b < 2; ++far_b)
        for (; b <= columns[far_b]; ++b) e[far_b] += exceeds(centre, own[b * right]);
    if (p.flip_y) f[0] = e[0], f[1] = e[1], e[0] = e[1] = 0;

    Sums<int> sums[2][2];
    const float* row = own;
#pragma unroll
    for (int far_a = 0, a = 1; far_a < 2; ++far_a) {
        for (; a <= rows[far_a]; ++a) {
            row += down;
            const float v = *row + 0.5f;
            along_column += exceeds(centre, *row);
#pragma unroll
            for (int far_b = 0, b = 1; far_b < 2; ++far_b) {
#pragma unroll 4
                for (; b <= columns[far_b]; ++b) {
                    e[far_b] += exceeds(centre, row[b * right]);
                    f[far_b] += exceeds(v, own[b * right]);
                }
            }
        }
        const Sums<float> near = signed_sums(e[0], f[0], along_column, rows[far_a], columns[0]);
        const Sums<float> all = signed_sums(e[0] + e[1], f[0] + f[1], along_column, rows[far_a], columns[1]);
        sums[far_a][0] = {(int)near.lr, (int)near.tb};
        sums[far_a][1] = {(int)all.lr, (int)all.tb};
    }
    add_steps(steps, height, width, r, p, sums);
}
