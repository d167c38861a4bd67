// Sums of angles over triples of pixels, as array.py defines them.
//
// With u = (a - o)/s and v = (b - o)/s, |atan u - atan v| = atan2(|u - v|, 1 + uv). A warp owns one triple of
// one image, and lane l its samples (or origins) l, l + 32, ... Differences are taken in REAL, the angle in
// float and the sums in double. PIXEL is the images' type; MASKED says whether there are masks.
#include "common.cuh"

constexpr int WARPS = 4, STRETCHES = 256;

struct Triple {
    int to_a, to_b, first, columns, width;
    u32 origins;

    __device__ int origin(u32 nth) const { return first + nth + nth / columns * (width - columns); }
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
    int at = t.origin(k * stretch), x = k * stretch % t.columns;
    for (int to_pass = nth - before[k]; (to_pass -= t.valid(mask, at)) >= 0; ++at)
        if (++x == t.columns) x = 0, at += t.width - t.columns;
    return at;
}

// images, masks: (n, pixels). table: (triples, 7). out: (n, triples, 3). samples = 0 takes every origin.
extern "C" __global__ void __launch_bounds__(128)
angle_sums(const PIXEL* __restrict__ images, const bool* __restrict__ masks, int n, int pixels, int width,
           const double* __restrict__ gains, const i64* __restrict__ table, int triples, int samples,
           double* __restrict__ out) {
    const int task = blockIdx.x * WARPS + threadIdx.y;
    if (task >= n * triples) return;
    const PIXEL* image = images + (i64)(task / triples) * pixels;
    const bool* mask = masks + (MASKED ? (i64)(task / triples) * pixels : 0);
    const i64* row = table + task % triples * 7;
    const Triple t = {(int)row[0], (int)row[1], (int)row[2], (int)row[4], width, (u32)(row[3] * row[4])};
    const REAL gain = (REAL)gains[task / triples];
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
            if (const int at = t.origin(nth); !MASKED || t.valid(mask, at)) add(at);
    } else if constexpr (MASKED) {
        __shared__ u32 before[WARPS][STRETCHES];
        const u32 stretch = (t.origins + STRETCHES * WARP - 1) / (STRETCHES * WARP) * WARP;
        const u32 count = count_valid(t, mask, stretch, before[threadIdx.y]);
        for (int i = threadIdx.x; count && i < samples; i += WARP)
            add(nth_valid(t, mask, stretch, before[threadIdx.y], draw(row[6], i, count)));
    } else {
        for (int i = threadIdx.x; i < samples; i += WARP) add(t.origin(draw(row[6], i, t.origins)));
    }

    angles = warp_sum(angles), gaps = warp_sum(gaps), terms = warp_sum(terms);
    if (threadIdx.x < 3) out[3LL * task + threadIdx.x] = threadIdx.x == 0 ? angles * 57.29577951308232 : threadIdx.x == 1 ? gaps : terms;
}
