// Switches between the fibres of one block. WITH_TSAN or WITH_ASAN adds the sanitizer's annotations.
#define SHIM_SCHEDULER
#include <sys/mman.h>
#include <ucontext.h>

#include "cuda_on_cpu.hpp"

#ifdef WITH_TSAN
#include <sanitizer/tsan_interface.h>
#define TSAN(...) __VA_ARGS__
#else
#define TSAN(...)
#endif
#ifdef WITH_ASAN
#include <sanitizer/common_interface_defs.h>
#define ASAN(...) __VA_ARGS__
#else
#define ASAN(...)
#endif

namespace {

enum State { READY, AT_WARP_BARRIER, AT_BLOCK_BARRIER, DONE };
constexpr size_t STACK = 128 << 10;

struct Fibre {
    void* resume[5];
    char* stack;
    void* sanitizer;
    State state;
    unsigned exchanges, warp_barriers, block_barriers;
    unsigned long long offered[2];
};

Fibre fibres[1024], home;
int current;
Dim dims[4];
void* shared;
void (*body)(void**);
void** arguments;
const void* home_stack;
size_t home_size;
// ThreadSanitizer keys its orderings on addresses. Two in turn keep successive barriers apart.
char launched, finished, block_order[2], warp_order[32][2];

[[noreturn]] __attribute__((noipa)) void jump(Fibre& to) { __builtin_longjmp(to.resume, 1); }

void announce(Fibre& to) {
    TSAN(__tsan_switch_to_fiber(to.sanitizer, __tsan_switch_to_fiber_no_sync));
    ASAN(&to == &home ? __sanitizer_start_switch_fiber(nullptr, home_stack, home_size)
                      : __sanitizer_start_switch_fiber(nullptr, to.stack, STACK));
}

void arrive(Fibre& at) {
    ASAN(&at == &home ? __sanitizer_finish_switch_fiber(nullptr, nullptr, nullptr)
                      : __sanitizer_finish_switch_fiber(nullptr, &home_stack, &home_size));
}

// swapcontext makes a system call each time, so it only starts a fibre; these builtins switch.
__attribute__((noipa)) void switch_to(Fibre& from, Fibre& to) {
    if (!__builtin_setjmp(from.resume)) {
        announce(to);
        jump(to);
    }
    arrive(from);
}

void wait(State state) {
    fibres[current].state = state;
    switch_to(fibres[current], home);
}

void fibre_main() {
    arrive(fibres[current]);
    for (;;) {
        wait(DONE);
        TSAN(__tsan_acquire(&launched));
        body(arguments);
        TSAN(__tsan_release(&finished));
    }
}

__attribute__((noipa)) void create(Fibre& fibre) {
    fibre.stack = static_cast<char*>(mmap(nullptr, STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    TSAN(fibre.sanitizer = __tsan_create_fiber(0));
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {fibre.stack, 0, STACK};
    makecontext(&context, fibre_main, 0);
    if (!__builtin_setjmp(home.resume)) {
        announce(fibre);
        setcontext(&context);
    }
    arrive(home);
}

// Runs a warp until all its lanes are done or at a block barrier; false if they part at a warp's barrier.
bool run_warp(int first, int lanes, bool reverse) {
    for (;;) {
        int waiting = 0;
        for (int i = 0; i < lanes; ++i) {
            current = first + (reverse ? lanes - 1 - i : i);
            dims[0] = {current % dims[2].x, current / dims[2].x % dims[2].y, current / (dims[2].x * dims[2].y)};
            if (fibres[current].state == READY) switch_to(home, fibres[current]);
            waiting += fibres[current].state == AT_WARP_BARRIER;
        }
        if (waiting != 32) return waiting == 0;
        for (int i = 0; i < lanes; ++i) fibres[first + i].state = READY;
    }
}

bool run_block(int threads, bool reverse) {
    for (int i = 0; i < threads; ++i) fibres[i].exchanges = fibres[i].warp_barriers = fibres[i].block_barriers = 0;
    for (const int warps = (threads + 31) / 32;;) {
        for (int i = 0; i < threads; ++i) fibres[i].state = READY;
        for (int w = 0; w < warps; ++w) {
            const int first = 32 * (reverse ? warps - 1 - w : w);
            if (!run_warp(first, std::min(32, threads - first), reverse)) return false;
        }
        const int done = std::count_if(fibres, fibres + threads, [](Fibre& f) { return f.state == DONE; });
        if (done) return done == threads;
    }
}

}  // namespace

Dim shim_dim(int which) { return dims[which]; }
void* shim_shared() { return shared; }
int shim_lane() { return current % 32; }

void shim_barrier(bool whole_block) {
    Fibre& me = fibres[current];
    [[maybe_unused]] char* order = whole_block ? block_order + me.block_barriers++ % 2 : warp_order[current / 32] + me.warp_barriers++ % 2;
    TSAN(__tsan_release(order));
    wait(whole_block ? AT_BLOCK_BARRIER : AT_WARP_BARRIER);
    TSAN(__tsan_acquire(order));
}

// A shuffle orders no memory accesses.
unsigned long long shim_exchange(unsigned long long mine, int from_lane) {
    const int turn = fibres[current].exchanges++ % 2;
    fibres[current].offered[turn] = mine;
    wait(AT_WARP_BARRIER);
    return fibres[current / 32 * 32 + from_lane].offered[turn];
}

// Returns 0, or 1 if some threads of a block or warp missed a barrier that the others reached.
int shim_run(void (*kernel)(void**), void** args, unsigned blocks, const unsigned* shape, size_t bytes, int reverse) {
    const int threads = shape[0] * shape[1] * shape[2];
    TSAN(home.sanitizer = __tsan_get_current_fiber());
    for (current = 0; current < threads; ++current)
        if (!fibres[current].stack) create(fibres[current]);
    body = kernel, arguments = args, dims[2] = {shape[0], shape[1], shape[2]}, dims[3] = {blocks, 1, 1};
    bool right = true;
    for (unsigned i = 0; i < blocks && right; ++i) {
        dims[1] = {reverse ? blocks - 1 - i : i, 0, 0};
        shared = memset(malloc(bytes), 0xA5, bytes);
        TSAN(__tsan_release(&launched));
        right = run_block(threads, reverse);
        TSAN(__tsan_acquire(&finished));
        free(shared);
    }
    if (!right)
        for (Fibre& fibre : fibres) fibre.stack = nullptr;  // stuck inside the kernel: start anew next time
    return !right;
}
