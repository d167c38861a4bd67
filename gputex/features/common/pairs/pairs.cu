// Counts pairs of levels: out[plane][k][i][j] is the number of positions at which pairing k's first rectangle
// holds i and its second holds j.
//
// A block owns a slab of rows of one pairing in one plane, and a warp owns a row at a time. With IN_SHARED
// the block counts in shared memory first. LEVEL is the planes' type.
#include "common.cuh"

// planes: (n, height, width). pairings: (kinds, 6), as in array.py. out is zero on entry.
// If `merged`, all of a plane's pairings count into one matrix.
extern "C" __global__ void __launch_bounds__(256)
count_pairs(const LEVEL* __restrict__ planes, int height, int width, const int* __restrict__ pairings, int kinds,
            int slabs, int slab_rows, int bins, int merged, u64* __restrict__ out) {
    const int matrix = blockIdx.x / slabs, top = blockIdx.x % slabs * slab_rows;
    const int* pairing = pairings + matrix % kinds * 6;
    const LEVEL* plane = planes + (i64)(matrix / kinds) * height * width;
    const LEVEL* first = plane + (i64)pairing[0] * width + pairing[1];
    const LEVEL* second = plane + (i64)pairing[2] * width + pairing[3];
    const int bottom = min(top + slab_rows, pairing[4]), columns = pairing[5];
    out += (i64)(merged ? matrix / kinds : matrix) * bins * bins;

#if IN_SHARED
    DYNAMIC_SHARED(u32, table);
    const int thread = threadIdx.y * WARP + threadIdx.x, threads = blockDim.y * WARP;
    for (int cell = thread; cell < bins * bins; cell += threads) table[cell] = 0;
    __syncthreads();
#else
    u64* table = out;
#endif

    for (int y = top + threadIdx.y; y < bottom; y += blockDim.y) {
        const i64 row = (i64)y * width;
#pragma unroll 4
        for (int x = threadIdx.x; x < columns; x += WARP) atomicAdd(table + first[row + x] * bins + second[row + x], 1u);
    }

#if IN_SHARED
    __syncthreads();
    for (int cell = thread; cell < bins * bins; cell += threads)
        if (table[cell]) atomicAdd(out + cell, (u64)table[cell]);
#endif
}
