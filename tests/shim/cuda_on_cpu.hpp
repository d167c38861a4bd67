// Runs CUDA kernels on a CPU, for tests. Each CUDA thread is a fibre that runs until it meets a barrier, a
// shuffle or its end, so a missing barrier gives a wrong result every time. ThreadSanitizer is told that only
// barriers order the fibres. Blocks run one after another, in an order that the caller picks.
#pragma once
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <string>
#include <type_traits>
#include <utility>

#define SHIM extern "C" __attribute__((visibility("default")))

struct Dim {
    unsigned x, y, z;
};

// The scheduler (scheduler.cpp) is built once, without instrumentation.
SHIM Dim shim_dim(int which);
SHIM void* shim_shared();
SHIM void shim_barrier(bool whole_block);
SHIM unsigned long long shim_exchange(unsigned long long mine, int from_lane);
SHIM int shim_lane();
SHIM int shim_run(void (*body)(void**), void** args, unsigned blocks, const unsigned* threads, size_t shared, int reverse);

#ifndef SHIM_SCHEDULER
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static
#define DYNAMIC_SHARED(type, name) type* name = static_cast<type*>(shim_shared())
#define threadIdx shim_dim(0)
#define blockIdx shim_dim(1)
#define blockDim shim_dim(2)
#define gridDim shim_dim(3)

using std::exp, std::max, std::min;

inline void __syncthreads() { shim_barrier(true); }
inline void __syncwarp() { shim_barrier(false); }

template <typename T>
T __shfl_sync(unsigned lanes, T value, int from) {
    if (lanes != 0xffffffffu) abort();
    unsigned long long bits = 0;
    memcpy(&bits, &value, sizeof value);
    bits = shim_exchange(bits, from & 31);
    memcpy(&value, &bits, sizeof value);
    return value;
}
template <typename T>
T __shfl_xor_sync(unsigned lanes, T value, int flip) {
    return __shfl_sync(lanes, value, shim_lane() ^ flip);
}
template <typename T>
T __shfl_up_sync(unsigned lanes, T value, int by) {
    return __shfl_sync(lanes, value, shim_lane() >= by ? shim_lane() - by : shim_lane());
}

template <typename T>
T atomicAdd(T* address, std::type_identity_t<T> value) {
    return __atomic_fetch_add(address, value, __ATOMIC_RELAXED);
}

template <typename T>
T atomicOr(T* address, std::type_identity_t<T> value) {
    return __atomic_fetch_or(address, value, __ATOMIC_RELAXED);
}

inline int atomicMin(int* address, int value) {
    int old = __atomic_load_n(address, __ATOMIC_RELAXED);
    while (value < old && !__atomic_compare_exchange_n(address, &old, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {}
    return old;
}
#define RACING_LOAD(address) __atomic_load_n(address, __ATOMIC_RELAXED)

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline float __fsqrt_rn(float x) { return std::sqrt(x); }
inline float __saturatef(float x) { return x > 1 ? 1 : x > 0 ? x : 0; }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }

// A parameter's type in NumPy's notation, with * for a pointer.
template <typename T>
std::string shim_type() {
    using Value = std::remove_cv_t<std::remove_pointer_t<T>>;
    const char* kind = std::is_same_v<Value, bool> ? "b" : std::is_floating_point_v<Value> ? "f" : std::is_signed_v<Value> ? "i" : "u";
    return kind + std::to_string(sizeof(Value)) + (std::is_pointer_v<T> ? "* " : " ");
}
template <typename... Parameters>
std::string shim_signature(void (*)(Parameters...)) {
    return (shim_type<Parameters>() + ...);
}
template <typename... Parameters>
void shim_call(void (*kernel)(Parameters...), void** args) {
    [&]<size_t... I>(std::index_sequence<I...>) {
        kernel(*static_cast<Parameters*>(args[I])...);
    }(std::index_sequence_for<Parameters...>{});
}

#define SHIM_EXPORT(kernel)                                         \
    SHIM const char* kernel##_signature() {                         \
        static const std::string text = shim_signature(kernel);     \
        return text.c_str();                                        \
    }                                                               \
    SHIM void kernel##_body(void** args) { shim_call(kernel, args); }
#endif
