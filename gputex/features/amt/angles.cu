// Sums of angles over triples of pixels, as array.py defines them.
//
// With u = (a - o)/s and v = (b - o)/s, |atan u - atan v| = atan2(|u - v|, 1 + uv). A warp owns one slab of one triple of
// one image: up to SLAB of its origins, or of its samples if no mask bears on those. Lane l has numbers l, l + 32, ...
// Differences are taken in REAL, the angle in
// float and the sums in double. PIXEL is the images' type; MASKED says whether there are masks, and STACKED
// whether the rows of origins have gaps, as those of a volume do.
#include "common.cuh"

constexpr int WARPS = 4, STRETCHES = 256, FIELDS = 9;

struct Triple {
    int to_a, to_b, first, columns, width, period, gap;
    u32 skipped, origins;  // before the slab, and in it

    __device__ int origin(u32 nth) const {
        const u32 row = (skipped + nth) / columns;
        return first + (skipped + nth) + row * (width - columns) + (STACKED ? row / period * gap * width : 0);
    }
    __device__ bool valid(const bool* mask, int at) const { return mask[at] & mask[at + to_a] & mask[at + to_b]; }
};

__device__ __forceinline__ u32 draw(u64 key, int number, u32 count) {
    u64 z = key + (u64)(number + 1) * 0x9E3779B97F4A7C15ULL;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9ULL;
    z = (z ^ z >> 27) * 0x94D049BB133111EBULL;
    return (u32)(((z ^ z >> 31) >> 32) * count >> 32);
}

// Cuts the origins into stretches, notes how many valid ones come before each, and returns the number in all.
__device__ __forceinline__ u32 count_valid(const Triple& t, const bool* mask, u32 stretch, u32* before) {
    u32 count = 0;
    for (u32 start = 0, k = 0; start < t.origins; start += stretch, ++k) {
        if (threadIdx.x == 0) before[k] = count;
        u32 mine = 0;
        for (u32 nth = start + threadIdx.x; nth < min(start + stretch, t.origins); nth += WARP)
            mine += t.valid(mask, t.origin(nth));
        count += warp_sum(mine);
    }
    __syncwarp();
    return count;
}

__device__ __forceinline__ int nth_valid(const Triple& t, const bool* mask, u32 stretch, const u32* before, u32 nth) {
    u32 k = 0;
    for (u32 candidates = (t.origins + stretch - 1) / stretch; candidates > 1; candidates -= candidates / 2)
        if (before[k + candidates / 2] <= nth) k += candidates / 2;
    int at = t.origin(k * stretch), x = (t.skipped + k * stretch) % t.columns;
    for (int to_pass = nth - before[k], next = k * stretch + 1; (to_pass -= t.valid(mask, at)) >= 0; ++at, ++next)
        if (++x == t.columns) x = 0, at = STACKED ? t.origin(next) - 1 : at + t.width - t.columns;
    return at;
}

struct Task {
    int image, triple, slab;
    i64 number;
};

__device__ __forceinline__ Task own_task(int first_block, int triples, int slabs) {
    const i64 number = (i64)(first_block + blockIdx.x) * WARPS + threadIdx.y;
    const u32 line = (u32)number / slabs;
    return {(int)(line / triples), (int)(line % triples), (int)((u32)number - line * slabs), number};
}

__device__ __forceinline__ Triple slab_of(const i64* row, int width, int slab) {
    const u32 origins = (u32)(row[3] * row[4]), skipped = min(origins, (u32)slab * SLAB);
    return {(int)row[0], (int)row[1], (int)row[2], (int)row[4], width, (int)row[7], (int)row[8], skipped, min(origins - skipped, (u32)SLAB)};
}

#if MASKED
// out: (n, triples, slabs), the valid origins of each.
extern "C" __global__ void __launch_bounds__(128)
valid_origins(int first_block, const bool* __restrict__ masks, int n, int pixels, int width, const i64* __restrict__ table,
              int triples, int slabs, i64* __restrict__ out) {
    const Task task = own_task(first_block, triples, slabs);
    if (task.image >= n) return;
    const Triple t = slab_of(table + task.triple * FIELDS, width, task.slab);
    int count = 0;
    for (u32 nth = threadIdx.x; nth < t.origins; nth += WARP) count += t.valid(masks + (i64)task.image * pixels, t.origin(nth));
    count = warp_sum(count);
    if (threadIdx.x == 0) out[task.number] = count;
}
#endif

// images, masks: (n, pixels). whole: (n), whether a mask leaves everything. table: (triples, FIELDS). valid_up_to: the running
// sums of valid_origins, which only masked samples in several slabs need. out: (n, triples, slabs, 3).
// samples = 0 takes every origin.
extern "C" __global__ void __launch_bounds__(128, 6)
angle_sums(int first_block, const PIXEL* __restrict__ images, const bool* __restrict__ masks, const bool* __restrict__ whole, int n,
           int pixels, int width, const double* __restrict__ gains, const i64* __restrict__ table, int triples, int slabs,
           int samples, const i64* __restrict__ valid_up_to, double* __restrict__ out) {
    const Task task = own_task(first_block, triples, slabs);
    if (task.image >= n) return;
    const PIXEL* image = images + (i64)task.image * pixels;
    const bool* mask = masks + (MASKED ? (i64)task.image * pixels : 0);
    const bool masked = MASKED && !whole[task.image];
    const i64* row = table + task.triple * FIELDS;
    const Triple t = slab_of(row, width, samples && !masked ? 0 : task.slab);
    const REAL gain = (REAL)gains[task.image];
    const float per_scale = 1.0f / (float)row[5];

    double angles = 0, gaps = 0;
    int terms = 0;
    const auto add = [&](int at) {
        constexpr float LIMIT = 1e18f;  // slopes beyond it are upright anyway, and its square is finite
        const REAL o = image[at], a = image[at + t.to_a], b = image[at + t.to_b];
        const float u = fminf(fmaxf((float)((a - o) * gain) * per_scale, -LIMIT), LIMIT);
        const float v = fminf(fmaxf((float)((b - o) * gain) * per_scale, -LIMIT), LIMIT);
        const float gap = fabsf((float)((a - b) * gain));
        angles += atan2f(fminf(gap * per_scale, LIMIT), fmaf(u, v, 1.0f));
        gaps += gap;
        ++terms;
    };

    if (samples == 0) {
        for (u32 nth = threadIdx.x; nth < t.origins; nth += WARP)
            if (const int at = t.origin(nth); !masked || t.valid(mask, at)) add(at);
    } else if (masked) {
        __shared__ u32 before[WARPS][STRETCHES];
        const u32 stretch = (t.origins + STRETCHES * WARP - 1) / (STRETCHES * WARP) * WARP;
        const u32 count = count_valid(t, mask, stretch, before[threadIdx.y]);
        const u32 earlier = slabs > 1 ? (u32)valid_up_to[task.number] - count : 0;
        const u32 all = slabs > 1 ? (u32)valid_up_to[task.number - task.slab + slabs - 1] : count;
        for (int i = threadIdx.x; count && i < samples; i += WARP)
            if (const u32 nth = draw(row[6], i, all) - earlier; nth < count) add(nth_valid(t, mask, stretch, before[threadIdx.y], nth));
    } else {
        const int first = task.slab * SLAB;
        for (int i = first + threadIdx.x; i < min(first + SLAB, samples); i += WARP) add(t.origin(draw(row[6], i, (u32)(row[3] * row[4]))));
    }

    angles = warp_sum(angles), gaps = warp_sum(gaps), terms = warp_sum(terms);
    if (threadIdx.x < 3) out[3 * task.number + threadIdx.x] = threadIdx.x == 0 ? angles * 57.29577951308232 : threadIdx.x == 1 ? gaps : terms;
}
