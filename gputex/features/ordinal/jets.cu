// The sizes and codes of array.py at all four scales, their histograms, and the features.
//
// TAPS_0 to TAPS_3 list each scale's three filters from their centres on. All of it is in integers, but for correctly
// rounded square roots and quotients.
#include "common.cuh"

constexpr int TILE_X = 32, TILE_Y = 8, SCALES = 4, SHIFT = 18, WIDEST = TILE_X + 2 * 9;
constexpr int PAIRS = 144, FORMS = 120, HEIGHTS = 48, BINS = PAIRS + FORMS + HEIGHTS;

// A pixel's jet is 16 bits each of slope, bend and energy, and then its codes; or NOTHING.
constexpr i64 NOTHING = -1;
constexpr int SHAPE_3 = 48, SHAPE_4 = 50, FORM_15 = 52, HEIGHT_12 = 56;

__device__ __forceinline__ int field(i64 jet, int first_bit, int bits) { return (int)(jet >> first_bit) & ((1 << bits) - 1); }

// Filter F is even for F = 0 and 2, and odd for F = 1, so each pair of taps is folded.
template <int F, typename T, int TAPS>
__device__ __forceinline__ int filter(const T* centre, int step, const int (&taps)[TAPS]) {
    constexpr int EACH = TAPS / 3;
    int sum = *centre * taps[F * EACH];
#pragma unroll
    for (int k = 1; k < EACH; ++k) sum += (centre[k * step] + (F == 1 ? -1 : 1) * centre[-k * step]) * taps[F * EACH + k];
    return sum;
}

__device__ __forceinline__ int root(int square) { return (int)__fsqrt_rn((float)square); }

struct Derivatives {
    int level, x, y, xx, xy, yy;
};

// A warp filters down, for its 32 columns and the radius on each side, into shared memory; then each thread across.
template <int TAPS>
__device__ __forceinline__ Derivatives derive(const short* row, int width, int left, int (&down)[3][WIDEST], const int (&taps)[TAPS]) {
    constexpr int RADIUS = TAPS / 3 - 1, UNIT = 1 << SHIFT;
    for (int i = threadIdx.x; i < TILE_X + 2 * RADIUS; i += TILE_X) {
        const short* centre = row + min(max(left + i - RADIUS, 0), width - 1);
        down[0][i] = filter<0>(centre, width, taps), down[1][i] = filter<1>(centre, width, taps), down[2][i] = filter<2>(centre, width, taps);
    }
    __syncwarp();
    const int at = threadIdx.x + RADIUS;
    const int *smooth = down[0] + at, *first = down[1] + at, *second = down[2] + at;
    return {filter<0>(smooth, 1, taps) / UNIT, filter<1>(smooth, 1, taps) / UNIT, filter<0>(first, 1, taps) / UNIT,
            filter<2>(smooth, 1, taps) / UNIT, filter<1>(first, 1, taps) / UNIT,  filter<0>(second, 1, taps) / UNIT};
}

__device__ __forceinline__ i64 classify(const Derivatives& d) {
    const int laplacian = d.xx + d.yy, split = d.xx - d.yy, twist = 2 * d.xy;
    const int slope_squared = d.x * d.x + d.y * d.y, bend_squared = split * split + twist * twist;
    const int slope = root(slope_squared), bend = root(bend_squared), energy = root(slope_squared + (bend_squared + laplacian * laplacian) / 2);
    const i64 along = 2 * ((i64)split * (d.x * d.x - d.y * d.y) + (i64)twist * (2 * d.x * d.y)), both = (i64)bend * slope_squared;
    const int ratio = (40 * bend > 13 * slope) + (11 * bend > 8 * slope) + (8 * bend > 11 * slope) + (13 * bend > 40 * slope);
    const i64 shape_3 = (26 * laplacian > -15 * bend) + (26 * laplacian > 15 * bend);
    const i64 shape_4 = (laplacian > -bend) + (laplacian > 0) + (laplacian > bend);
    const i64 form = 3 * ratio + (along > -both) + (along > both);
    const i64 height = 3 * ((d.level > -1638) + (d.level > 0) + (d.level > 1638)) + (slope > 369) + (slope > 819);
    return slope | bend << 16 | (i64)energy << 32 | shape_3 << SHAPE_3 | shape_4 << SHAPE_4 | form << FORM_15 | height << HEIGHT_12;
}

// A block owns 8 rows of 32 pixels at one scale, of the `rows` from `top` on.
// ranks and, if masked, sides: (n, height, width). jets: (n, SCALES, rows, width).
// totals: (n, SCALES, 4), which gains the three sizes and the number of pixels.
extern "C" __global__ void __launch_bounds__(256, 3)
ordinal_jets(const short* __restrict__ ranks, int masked, const u16* __restrict__ sides, int height, int width, int top, int rows,
             i64* __restrict__ jets, u64* __restrict__ totals) {
    constexpr int taps_0[] = {TAPS_0}, taps_1[] = {TAPS_1}, taps_2[] = {TAPS_2}, taps_3[] = {TAPS_3};
    const u32 across = (width + TILE_X - 1) / TILE_X, downwards = (rows + TILE_Y - 1) / TILE_Y;
    const u32 line = blockIdx.x / across, plane = line / downwards, scale = plane % SCALES;
    const int left = (blockIdx.x - line * across) * TILE_X, row = (line - plane * downwards) * TILE_Y + threadIdx.y;
    const int x = left + threadIdx.x, y = top + row;
    const int radius = (int)(scale == 0 ? sizeof taps_0 : scale == 1 ? sizeof taps_1 : scale == 2 ? sizeof taps_2 : sizeof taps_3) / 12 - 1;
    __shared__ int down[TILE_Y][3][WIDEST];
    if (row >= rows) return;

    i64 jet = NOTHING;
    if (y >= radius && y < height - radius) {
        const i64 start = ((i64)(plane / SCALES) * height + y) * width;
        const short* own = ranks + start;
        auto& held = down[threadIdx.y];
        const Derivatives found = scale == 0   ? derive(own, width, left, held, taps_0)
                                  : scale == 1 ? derive(own, width, left, held, taps_1)
                                  : scale == 2 ? derive(own, width, left, held, taps_2)
                                               : derive(own, width, left, held, taps_3);
        if (x >= radius && x < width - radius && (!masked || sides[start - radius * (width + 1) + x] > 2 * radius)) jet = classify(found);
        // A warp's sum of a size needs 19 bits.
        const u64 terms = field(jet, 0, 16) | (u64)field(jet, 16, 16) << 19 | (u64)field(jet, 32, 16) << 38 | 1ULL << 57;
        const u64 sums = warp_sum(jet == NOTHING ? 0 : terms);
        if (threadIdx.x < 4) atomicAdd(totals + 4 * (i64)plane + threadIdx.x, sums >> 19 * threadIdx.x & 0x7ffff);
    }
    if (x < width) jets[((i64)plane * rows + row) * width + x] = jet;
}

// A block owns a slab of SLAB pixels at one scale but the last. jets: (n, SCALES, pixels). counts: (n, SCALES - 1, BINS).
extern "C" __global__ void __launch_bounds__(256)
ordinal_counts(const i64* __restrict__ jets, int pixels, const u64* __restrict__ totals, u64* __restrict__ counts) {
    const int slabs = (pixels + SLAB - 1) / SLAB, histogram = blockIdx.x / slabs, first = blockIdx.x % slabs * SLAB;
    const i64 plane = histogram + histogram / (SCALES - 1);
    __shared__ int table[BINS], means[8];
    for (int bin = threadIdx.x; bin < BINS; bin += blockDim.x) table[bin] = 0;
    if (threadIdx.x < 8) means[threadIdx.x] = (int)(totals[4 * plane + threadIdx.x] / max(totals[4 * plane + (threadIdx.x | 3)], 1ULL));
    __syncthreads();

    const auto kind = [&](i64 jet, const int* mean) { return field(jet, SHAPE_3, 2) + 3 * (field(jet, 16, 16) > mean[1]) + 6 * (field(jet, 0, 16) > mean[0]); };
    jets += plane * pixels;
    for (int at = first + threadIdx.x; at < min(first + SLAB, pixels); at += blockDim.x) {
        const i64 jet = jets[at], coarser = jets[(i64)pixels + at];
        if (jet == NOTHING) continue;
        const int shape = field(jet, SHAPE_4, 2);
        if (coarser != NOTHING) atomicAdd(table + 12 * kind(jet, means) + kind(coarser, means + 4), 1);
        atomicAdd(table + PAIRS + 8 * field(jet, FORM_15, 4) + 2 * shape + (field(jet, 32, 16) > means[2]), 1);
        atomicAdd(table + PAIRS + FORMS + 4 * field(jet, HEIGHT_12, 4) + shape, 1);
    }
    __syncthreads();
    for (int bin = threadIdx.x; bin < BINS; bin += blockDim.x) atomicAdd(counts + (i64)histogram * BINS + bin, (u64)table[bin]);
}

// A block owns one scale of one image, and a thread one bin. out: (n, SCALES - 1, BINS).
extern "C" __global__ void __launch_bounds__(320)
ordinal_shares(const u64* __restrict__ counts, const u64* __restrict__ totals, double* __restrict__ out) {
    constexpr double weights[] = {WEIGHTS};
    const int scale = blockIdx.x % (SCALES - 1);
    const i64 plane = blockIdx.x + blockIdx.x / (SCALES - 1), at = (i64)blockIdx.x * BINS + threadIdx.x;
    const u64 total = totals[4 * (plane + (threadIdx.x < PAIRS)) + 3];
    const double weight = scale == 0 ? weights[0] : scale == 1 ? weights[1] : weights[2];
    out[at] = total ? sqrt((double)counts[at] / (double)total) * weight : not_a_number();
}
