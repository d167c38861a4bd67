// Two half-precision numbers in one register, on which each operation takes one instruction.
#pragma once
#include "steps.cuh"

#ifdef __CUDA_ARCH__
struct Halves {
    u32 bits;

    Halves() = default;
    __device__ explicit Halves(float both) : Halves(both, both) {}
    __device__ Halves(float low, float high) {
        asm("{ .reg .b16 a, b; cvt.rn.f16.f32 a, %1; cvt.rn.f16.f32 b, %2; mov.b32 %0, {a, b}; }" : "=r"(bits) : "f"(low), "f"(high));
    }
};

#define HALVES_OPERATION(name, instruction)                                            \
    __device__ __forceinline__ Halves name(Halves x, Halves y) {                       \
        Halves result;                                                                 \
        asm(instruction " %0, %1, %2;" : "=r"(result.bits) : "r"(x.bits), "r"(y.bits)); \
        return result;                                                                 \
    }
HALVES_OPERATION(operator+, "add.f16x2")
HALVES_OPERATION(operator-, "sub.f16x2")
HALVES_OPERATION(exceeds, "sub.sat.f16x2")

__device__ __forceinline__ int whole(Halves value, int lane) {
    int result;
    asm("cvt.rzi.s32.f16 %0, %1;" : "=r"(result) : "h"((u16)(value.bits >> 16 * lane)));
    return result;
}
#else
// For a compiler that knows no PTX.
struct Halves {
    float lanes[2];

    Halves() = default;
    explicit Halves(float both) : lanes{both, both} {}
    Halves(float low, float high) : lanes{low, high} {}
};

inline Halves operator+(Halves x, Halves y) { return {x.lanes[0] + y.lanes[0], x.lanes[1] + y.lanes[1]}; }
inline Halves operator-(Halves x, Halves y) { return {x.lanes[0] - y.lanes[0], x.lanes[1] - y.lanes[1]}; }
inline Halves exceeds(Halves x, Halves y) { return {exceeds(x.lanes[0], y.lanes[0]), exceeds(x.lanes[1], y.lanes[1])}; }
inline int whole(Halves value, int lane) { return (int)value.lanes[lane]; }
#endif
