// Maps of statistics, from matrices of pair counts that slide along a row of the map.
//
// A block is one warp. It owns a run of positions in one row of the map, for one group of KINDS matrices. It
// counts the first tile whole, and then only the strips that leave and enter. The counts are in shared memory if
// IN_SHARED, or else in the block's own part of `spare`. LEVEL is the planes' type.
//
// The method's own summary.cuh gives KINDS, STATISTICS and summarise_tile(counts, bins, lane, table, out).
#include "summary.cuh"

constexpr int FIELDS = 9;

// Adds `sign` for the pairs in `columns` columns of a pairing's boxes, from `corner` on.
__device__ __forceinline__ void count_strip(const LEVEL* corner, int height, int width, const int* pairing, int columns, int bins, int* matrix, int sign) {
    const LEVEL* first = corner + (pairing[0] * height + pairing[1]) * width + pairing[2];
    const LEVEL* second = corner + (pairing[3] * height + pairing[4]) * width + pairing[5];
    for (int i = threadIdx.x; i < pairing[6] * pairing[7] * columns; i += WARP) {
        const int line = i / columns, slice = pairing[6] > 1 ? line / pairing[7] : 0;
        const int at = (line + slice * (height - pairing[7])) * width + i - line * columns;
        atomicAdd(matrix + first[at] * bins + second[at], sign);
    }
}

// With several KINDS, planes: (groups, depth, height, width) and pairings: (KINDS, FIELDS), as in array.py.
// With one, planes: (depth, height, width) and pairings: (groups, FIELDS). A flat image has the depth 1.
// A launch takes the runs from first_run to stop_run. out: (slices, rows, columns, groups, STATISTICS).
extern "C" __global__ void __launch_bounds__(32, 8)
slide(int first_run, int stop_run, const LEVEL* __restrict__ planes, int depth, int height, int width, const int* __restrict__ pairings,
      int groups, int bins, int stride, int rows, int columns, int run, const double* __restrict__ table, int* spare, double* __restrict__ out) {
    const int lane = threadIdx.x, cells = KINDS * bins * bins, runs = (columns + run - 1) / run;
#if IN_SHARED
    DYNAMIC_SHARED(int, counts);
#else
    int* counts = spare + (i64)blockIdx.x * cells;
#endif
    for (int task = first_run + blockIdx.x; task < stop_run; task += gridDim.x) {
        const int group = task % groups, row = task / groups / runs, start = task / groups % runs * run;
        const LEVEL* plane = planes + (KINDS > 1 ? (i64)group * depth * height * width : 0);
        const int* own = pairings + (KINDS > 1 ? 0 : FIELDS * group);
        for (int cell = lane; cell < cells; cell += WARP) counts[cell] = 0;
        __syncwarp();
        for (int column = start; column < min(start + run, columns); ++column) {
            const LEVEL* corner = plane + (((i64)(row / rows) * height + row % rows) * width + column) * stride;
#pragma unroll 1
            for (int k = 0; k < KINDS; ++k) {
                const int wide = own[FIELDS * k + 8], moved = column == start ? wide : min(stride, wide);
                int* matrix = counts + k * bins * bins;
                if (column != start) count_strip(corner - stride, height, width, own + FIELDS * k, moved, bins, matrix, -1);
                count_strip(corner + wide - moved, height, width, own + FIELDS * k, moved, bins, matrix, 1);
            }
            __syncwarp();
            double* values = out + (((i64)row * columns + column) * groups + group) * STATISTICS;
            summarise_tile(counts, bins, lane, table, values);
            __syncwarp();
        }
    }
}
