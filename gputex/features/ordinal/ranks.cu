// Centred ranks, as array.py defines them. Bytes are counted, and wide keys are looked up in a sorted copy.
// A block owns a slab of SLAB pixels of one image. images, mask and ranks are (n, pixels).
#include "ranks.cuh"

#if BYTES
// counts: (n, 256), zero on entry.
extern "C" __global__ void __launch_bounds__(256)
count_bytes(const u8* __restrict__ images, int masked, const bool* __restrict__ mask, int pixels, int* __restrict__ counts) {
    const Slab slab(pixels);
    __shared__ int own[THREADS];
    own[threadIdx.x] = 0;
    __syncthreads();
    for (i64 at = slab.start + threadIdx.x; at < slab.stop; at += THREADS)
        if (!masked || mask[at]) atomicAdd(own + images[at], 1);
    __syncthreads();
    atomicAdd(counts + slab.image * THREADS + threadIdx.x, own[threadIdx.x]);
}

extern "C" __global__ void __launch_bounds__(256)
rank_bytes(const u8* __restrict__ images, int pixels, const int* __restrict__ counts, short* __restrict__ ranks) {
    const Slab slab(pixels);
    __shared__ short table[THREADS];
    const int count = counts[slab.image * THREADS + threadIdx.x];
    const RunningSum sum = block_running_sum(count);
    table[threadIdx.x] = centred(sum.up_to - count, sum.all - sum.up_to, sum.all);
    __syncthreads();
    for (i64 at = slab.start + threadIdx.x; at < slab.stop; at += THREADS) ranks[at] = table[images[at]];
}
#else
// sorted: (n, pixels), which starts with the `inside` keys that the mask leaves.
extern "C" __global__ void __launch_bounds__(256)
rank_sorted(const KEY* __restrict__ images, int pixels, const KEY* __restrict__ sorted, const i64* __restrict__ inside, short* __restrict__ ranks) {
    const Slab slab(pixels);
    const int count = (int)inside[slab.image];
    sorted += slab.image * pixels;
    for (i64 at = slab.start + threadIdx.x; at < slab.stop; at += THREADS) {
        const KEY key = images[at];
        int below = 0, up_to = 0;
        for (int left = count; left > 0; left /= 2) {
            const int half = (left + 1) / 2;
            if (sorted[below + half - 1] < key) below += half;
            if (sorted[up_to + half - 1] <= key) up_to += half;
        }
        ranks[at] = centred(below, count - up_to, count);
    }
}
#endif
