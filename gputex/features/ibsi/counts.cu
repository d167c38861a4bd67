// The counts of array_counts.py. All arrays of voxels are one row of framed items, `each` voxels to an item.
#include "common.cuh"

constexpr int NEIGHBOURS = 32;

// A zone is a tree whose links lead to earlier voxels. They only ever decrease, so any that is read is still valid.
__device__ __forceinline__ int first_of_zone(int* zones, int at) {
    for (int next; (next = RACING_LOAD(zones + at)) != at;) {
        const int further = RACING_LOAD(zones + next);
        if (further != next) atomicMin(zones + at, further);
        at = further;
    }
    return at;
}

__device__ __forceinline__ void join_zones(int* zones, int a, int b) {
    while ((a = first_of_zone(zones, a)) != (b = first_of_zone(zones, b))) {
        const int later = max(a, b), earlier = min(a, b);
        a = atomicMin(zones + later, earlier), b = earlier;  // if another thread came first, go on from its choice
    }
}

// A thread owns a voxel: its neighbours, its links to those before it, and the runs that it begins.
// runs: (items, matrices, rows, longest). dependence, tones: (items, rows, NEIGHBOURS). All are zero on entry.
// zones has each voxel's own place on entry.
extern "C" __global__ void __launch_bounds__(256)
visit_voxels(int first_block, const u16* __restrict__ levels, int voxels, int each, const int* __restrict__ offsets, int directions,
             int matrices, int rows, int longest, u64* runs, u64* dependence, u64* tones, int* zones) {
    const i64 thread = (i64)(first_block + blockIdx.x) * 256 + threadIdx.x;
    if (thread >= voxels || !levels[thread]) return;
    const int at = (int)thread, own = levels[at], item = at / each;
    int same = 0, present = 0, total = 0;
    for (int k = 0; k < directions; ++k) {
        const int offset = offsets[k], before = levels[at - offset], after = levels[at + offset];
        same += (before == own) + (after == own), present += (before > 0) + (after > 0), total += before + after;
        if (before == own) {
            join_zones(zones, at, at - offset);
            continue;
        }
        int further = 0;
        for (int next = at + offset; levels[next] == own; next += offset) ++further;
        atomicAdd(runs + (((i64)item * matrices + k % matrices) * rows + own) * longest + further, 1ULL);
    }
    const i64 row = ((i64)item * rows + own) * NEIGHBOURS;
    atomicAdd(dependence + row + same, 1ULL);
    atomicAdd(tones + row + present, (u64)(abs(own * present - total) + (present == 0)));
}

// Shortens the distances by the ways along one axis. A thread owns a line, whose ends are the frame.
extern "C" __global__ void __launch_bounds__(256) edge_distances(int* distances, int lines, int length, int step) {
    const i64 line = (i64)blockIdx.x * 256 + threadIdx.x;
    if (line >= lines) return;
    int* own = distances + line / step * length * step + line % step;
    int distance = 0;
    for (int k = 1; k < length; ++k) own[k * step] = distance = min(distance + 1, own[k * step]);
    for (int k = length - 2; k > 0; --k) own[k * step] = distance = min(distance + 1, own[k * step]);
}

// A thread adds its voxel to its zone's size and distance. sizes is zero on entry, and nearest a copy of distances.
extern "C" __global__ void __launch_bounds__(256)
gather_zones(const u16* __restrict__ levels, int voxels, int* zones, const int* __restrict__ distances, int* sizes, int* nearest) {
    const i64 at = (i64)blockIdx.x * 256 + threadIdx.x;
    if (at >= voxels || !levels[at]) return;
    const int first = first_of_zone(zones, (int)at);
    atomicAdd(sizes + first, 1);
    atomicMin(nearest + first, distances[at]);
}
