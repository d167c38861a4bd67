// Centred ranks of keys that have few bits, without a sort. A bit for each key that occurs gives its number among the
// image's distinct keys, and those numbers are counted.
// A block owns a slab of SLAB pixels of one image, or in a scan all of one image's table. KEY is the keys' type.
#include "ranks.cuh"

__device__ __forceinline__ int number_of(u32 key, const int* bits, const int* before) {
    return before[key / 32] + __popc((u32)bits[key / 32] & ((1u << key % 32) - 1));
}

// Hands `emit` each place with the sum of the terms before it, and gives the sum of all.
template <typename Term, typename Emit>
__device__ __forceinline__ int scan(int length, Term term, Emit emit) {
    int carry = 0;
    for (int at = threadIdx.x; at - (int)threadIdx.x < length; at += THREADS) {
        const int own = at < length ? term(at) : 0;
        const RunningSum sum = block_running_sum(own);
        if (at < length) emit(at, carry + sum.up_to - own);
        carry += sum.all;
    }
    return carry;
}

// bits: (n, words), zero on entry. The pixels outside a mask are marked too, and later not counted.
extern "C" __global__ void __launch_bounds__(256) mark_keys(const KEY* __restrict__ images, int pixels, int words, int* bits) {
    const Slab slab(pixels);
    for (i64 at = slab.start + threadIdx.x; at < slab.stop; at += THREADS) {
        int* word = bits + slab.image * words + images[at] / 32;
        if (const int bit = (int)(1u << images[at] % 32); !(RACING_LOAD(word) & bit)) atomicOr(word, bit);
    }
}

// before: (n, words), the distinct keys below each word. distinct: (n).
extern "C" __global__ void __launch_bounds__(256)
number_keys(const int* __restrict__ bits, int words, int* __restrict__ before, int* __restrict__ distinct) {
    const i64 first = (i64)blockIdx.x * words;
    const int all = scan(words, [=](int at) { return __popc((u32)bits[first + at]); }, [=](int at, int sum) { before[first + at] = sum; });
    if (threadIdx.x == 0) distinct[blockIdx.x] = all;
}

// counts: (n, room), zero on entry.
extern "C" __global__ void __launch_bounds__(256)
count_keys(const KEY* __restrict__ images, int pixels, int words, const int* __restrict__ bits, const int* __restrict__ before,
           int room, int masked, const bool* __restrict__ mask, int* counts) {
    const Slab slab(pixels);
    for (i64 at = slab.start + threadIdx.x; at < slab.stop; at += THREADS)
        if (!masked || mask[at]) atomicAdd(counts + slab.image * room + number_of(images[at], bits + slab.image * words, before + slab.image * words), 1);
}

// Turns the counts into ranks.
extern "C" __global__ void __launch_bounds__(256) rank_keys(const int* __restrict__ distinct, int room, int* counts) {
    int* own = counts + (i64)blockIdx.x * room;
    int some = 0;
    for (int at = threadIdx.x; at < distinct[blockIdx.x]; at += THREADS) some += own[at];
    const int inside = block_running_sum(some).all;
    scan(distinct[blockIdx.x], [=](int at) { return own[at]; }, [=](int at, int below) { own[at] = centred(below, inside - below - own[at], inside); });
}

extern "C" __global__ void __launch_bounds__(256)
look_up_ranks(const KEY* __restrict__ images, int pixels, int words, const int* __restrict__ bits, const int* __restrict__ before,
              int room, const int* __restrict__ table, short* __restrict__ ranks) {
    const Slab slab(pixels);
    for (i64 at = slab.start + threadIdx.x; at < slab.stop; at += THREADS)
        ranks[at] = (short)table[slab.image * room + number_of(images[at], bits + slab.image * words, before + slab.image * words)];
}
