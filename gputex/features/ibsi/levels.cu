// The framed levels of array_counts.py. images and, if masked, kept: (n, pixels).
#include "common.cuh"

constexpr int SLAB = 2048;

struct Extremes {
    double low = __longlong_as_double(0x7ff0000000000000LL), high = -low;

    __device__ void add(double lower, double higher) { low = fmin(low, lower), high = fmax(high, higher); }
    __device__ void join_lanes() {
        for (int distance = WARP / 2; distance > 0; distance /= 2)
            add(__shfl_xor_sync(ALL_LANES, low, distance), __shfl_xor_sync(ALL_LANES, high, distance));
    }
};

// A warp owns one of an image's parts. out: (n, parts, 2).
extern "C" __global__ void __launch_bounds__(32)
find_extremes(const double* __restrict__ images, int masked, const bool* __restrict__ kept, int pixels, int parts, double* __restrict__ out) {
    const i64 first = (i64)(blockIdx.x / parts) * pixels;
    Extremes found;
    for (i64 at = first + blockIdx.x % parts * WARP + threadIdx.x; at < first + pixels; at += parts * WARP)
        if (!masked || kept[at]) found.add(images[at], images[at]);
    found.join_lanes();
    if (threadIdx.x < 2) out[2 * (i64)blockIdx.x + threadIdx.x] = threadIdx.x ? found.high : found.low;
}

// A block owns a slab of one image. out: (n, depth + 2 deep, height + 2, width + 2), zero on entry.
// It makes `count` levels between the extremes; or if that is 0, levels of a `step` from `low`, up to `most` + 1.
extern "C" __global__ void __launch_bounds__(256)
frame_levels(const double* __restrict__ images, int masked, const bool* __restrict__ kept, int depth, int height, int width, int deep,
             const double* __restrict__ extremes, int parts, int count, double low, double step, int most, u16* __restrict__ out) {
    const int pixels = depth * height * width, slabs = (pixels - 1) / SLAB + 1, first = blockIdx.x % slabs * SLAB;
    const i64 image = blockIdx.x / slabs;
    Extremes ends;
    for (int part = threadIdx.x % WARP; count && part < parts; part += WARP)
        ends.add(extremes[2 * (image * parts + part)], extremes[2 * (image * parts + part) + 1]);
    ends.join_lanes();
    for (int k = threadIdx.x; k < min(SLAB, pixels - first); k += blockDim.x) {
        const int at = first + k, line = at / width;
        if (masked && !kept[image * pixels + at]) continue;
        const double value = images[image * pixels + at];
        const double level = !count             ? fmin((value - low) / step, (double)most)
                             : value < ends.high ? fmin(count * (value - ends.low) / (ends.high - ends.low), count - 1.0)
                                                 : count - 1.0;
        const i64 slice = image * (depth + 2 * deep) + line / height + deep;
        out[(slice * (height + 2) + line % height + 1) * (width + 2) + at % width + 1] = (u16)((int)level + 1);
    }
}
