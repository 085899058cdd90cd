// The emulated grid, with the limits of a card.
#include <sanitizer/asan_interface.h>
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>
#include <iterator>

#include "cuda_runtime.h"

constexpr unsigned MOST_THREADS = 1024;
dim3 threadIdx, blockIdx;
alignas(64) float shared_floats[48 * 1024 / sizeof(float)];

namespace {

ucontext_t scheduler, threads[MOST_THREADS];
char stacks[MOST_THREADS][16 * 1024];
const std::function<void()>* body;
unsigned waiting;

void run_block(unsigned count, bool backwards) {
    for (unsigned t = 0; t < count; t++) {
        getcontext(&threads[t]);
        threads[t].uc_stack = {stacks[t], 0, sizeof stacks[t]};
        threads[t].uc_link = &scheduler;
        makecontext(&threads[t], [] { (*body)(); }, 0);
    }
    do {
        waiting = 0;
        for (unsigned t = 0; t < count; t++) {
            threadIdx = backwards ? count - 1 - t : t;
            swapcontext(&scheduler, &threads[threadIdx.x]);
        }
    } while (waiting == count);
    if (waiting) {
        std::fputs("only some threads of a block reached a barrier\n", stderr);
        std::abort();
    }
}

}  // namespace

void __syncthreads() {
    waiting++;
    swapcontext(&threads[threadIdx.x], &scheduler);
}

cudaError_t run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& thread) {
    const size_t used = config.dynamicSmemBytes;
    if (!config.gridDim.x || config.gridDim.x >> 31 || config.blockDim.x > MOST_THREADS ||
        used > sizeof shared_floats)
        return cudaErrorInvalidConfiguration;
    body = &thread;
    ASAN_UNPOISON_MEMORY_REGION(shared_floats, sizeof shared_floats);
    ASAN_POISON_MEMORY_REGION((char*)shared_floats + used, sizeof shared_floats - used);
    for (unsigned block = 0; block < config.gridDim.x; block++) {
        std::fill_n(shared_floats, used / sizeof(float), NAN);
        blockIdx = block;
        run_block(config.blockDim.x, block % 2);
    }
    return cudaSuccess;
}
