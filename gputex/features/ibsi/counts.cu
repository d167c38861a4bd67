// The counts of array_counts.py. All arrays of voxels are one row of framed items, `each` voxels to an item.
#include "common.cuh"

constexpr int NEIGHBOURS = 32, SLAB = 2048, SHORT_RUNS = 4;

// A zone is a tree, in which each voxel has the distance to an earlier one, or 0. These only ever decrease, so any
// that is read is still valid.
__device__ __forceinline__ int first_of_zone(int* zones, int at) {
    for (int next; (next = at + RACING_LOAD(zones + at)) != at;) {
        const int further = next + RACING_LOAD(zones + next);
        if (further != next) atomicMin(zones + at, further - at);
        at = further;
    }
    return at;
}

__device__ __forceinline__ void join_zones(int* zones, int a, int b) {
    while ((a = first_of_zone(zones, a)) != (b = first_of_zone(zones, b))) {
        const int later = max(a, b), earlier = min(a, b);
        a = later + atomicMin(zones + later, earlier - later), b = earlier;  // if another thread came first, go on from its choice
    }
}

// A block owns a slab of one item, and a thread a voxel at a time: its neighbours, its links to those before it, and
// the runs that it begins. The levels below `held` are counted in shared memory first, but for their long runs.
// runs: (items, matrices, rows, longest). dependence, tones: (items, rows, NEIGHBOURS). These and zones are zero on entry.
// distances gets `longest` inside the region, and 0 outside.
extern "C" __global__ void __launch_bounds__(256, 2)
visit_voxels(int first_block, const u16* __restrict__ levels, const u16* __restrict__ region, int each, const int* __restrict__ offsets,
             int directions, int matrices, int rows, int longest, int held, u64* runs, u64* dependence, u64* tones, int* zones,
             int* __restrict__ distances) {
    const int slabs = (each - 1) / SLAB + 1, item = (first_block + blockIdx.x) / slabs, first = (first_block + blockIdx.x) % slabs * SLAB;
    const int pitch = 2 * NEIGHBOURS + matrices * SHORT_RUNS;
    const auto global_cell = [&](int level, int cell) {
        if (cell < 2 * NEIGHBOURS) return (cell < NEIGHBOURS ? dependence : tones) + ((i64)item * rows + level) * NEIGHBOURS + cell % NEIGHBOURS;
        return runs + (((i64)item * matrices + (cell - 2 * NEIGHBOURS) / SHORT_RUNS) * rows + level) * longest + cell % SHORT_RUNS;
    };
    DYNAMIC_SHARED(u32, table);
    const auto add = [&](int level, int cell, u32 amount) {
        if (level < held) atomicAdd(table + level * pitch + cell, amount);
        else atomicAdd(global_cell(level, cell), (u64)amount);
    };
    for (int cell = threadIdx.x; cell < held * pitch; cell += blockDim.x) table[cell] = 0;
    __syncthreads();

    for (int place = threadIdx.x; place < min(SLAB, each - first); place += blockDim.x) {
        const int at = item * each + first + place, own = levels[at];
        distances[at] = region[at] ? longest : 0;
        if (!own) continue;
        int same = 0, present = 0, total = 0;
        for (int k = 0; k < directions; ++k) {
            const int offset = offsets[k], before = levels[at - offset], after = levels[at + offset], matrix = matrices > 1 ? k : 0;
            same += (before == own) + (after == own), present += (before > 0) + (after > 0), total += before + after;
            if (before == own) {
                join_zones(zones, at, at - offset);
                continue;
            }
            int further = 0;
            for (int next = at + offset; levels[next] == own; next += offset) ++further;
            if (further < SHORT_RUNS) add(own, 2 * NEIGHBOURS + matrix * SHORT_RUNS + further, 1);
            else atomicAdd(global_cell(own, 2 * NEIGHBOURS + matrix * SHORT_RUNS) + further, 1ULL);
        }
        add(own, same, 1);
        add(own, NEIGHBOURS + present, abs(own * present - total) + (present == 0));
    }
    __syncthreads();
    for (int cell = threadIdx.x; cell < held * pitch; cell += blockDim.x)
        if (table[cell]) atomicAdd(global_cell(cell / pitch, cell % pitch), (u64)table[cell]);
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

// A thread adds its voxel to the size and the distance at its zone's first voxel. sizes is zero on entry.
extern "C" __global__ void __launch_bounds__(256)
gather_zones(const u16* __restrict__ levels, int voxels, int* zones, int* distances, int* sizes) {
    const i64 at = (i64)blockIdx.x * 256 + threadIdx.x;
    if (at >= voxels || !levels[at]) return;
    const int first = first_of_zone(zones, (int)at);
    atomicAdd(sizes + first, 1);
    if (first != at) atomicMin(distances + first, distances[at]);
}

// Sets occurs[item][size] to 1 for each zone. It is zero on entry.
extern "C" __global__ void __launch_bounds__(256) mark_sizes(const int* __restrict__ sizes, int voxels, int each, int* occurs) {
    const i64 at = (i64)blockIdx.x * 256 + threadIdx.x;
    if (at >= voxels || !sizes[at]) return;
    int* mark = occurs + at / each * each + sizes[at];
    if (!RACING_LOAD(mark)) atomicOr(mark, 1);
}

// The zones' matrices, zero on entry. by_size: (items, rows, columns) has a column for each size that occurs, which
// goes into stood_for: (items, columns). up_to is the running sum of `occurs`. by_distance: (items, rows, longest).
extern "C" __global__ void __launch_bounds__(256)
count_zones(const u16* __restrict__ levels, const int* __restrict__ sizes, const int* __restrict__ distances, const int* __restrict__ up_to,
            int voxels, int each, int rows, int columns, int longest, u64* by_size, int* __restrict__ stood_for, u64* by_distance) {
    const i64 at = (i64)blockIdx.x * 256 + threadIdx.x, item = at / each;
    if (at >= voxels) return;
    const int* numbers = up_to + item * each;
    const int place = (int)(at - item * each);
    if (place && numbers[place] != numbers[place - 1]) stood_for[item * columns + numbers[place] - numbers[0] - 1] = place;
    if (!sizes[at]) return;
    const i64 row = item * rows + levels[at];
    atomicAdd(by_size + row * columns + numbers[sizes[at]] - numbers[0] - 1, 1ULL);
    atomicAdd(by_distance + row * longest + distances[at] - 1, 1ULL);
}
