// Enough of CUDA to run our kernels on the host. The threads of a block are coroutines that take
// turns from barrier to barrier, so a missing barrier shows every time.
#pragma once
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>

#define __global__
#define __device__
#define __host__
#define __shared__
using std::max;
using std::min;

struct dim3 {
    unsigned x;
    dim3(unsigned x = 1) : x(x) {}
};

extern dim3 threadIdx, blockIdx;
void __syncthreads();

typedef void* cudaStream_t;
enum cudaError_t { cudaSuccess, cudaErrorInvalidConfiguration };

struct cudaLaunchConfig_t {
    dim3 gridDim, blockDim;
    size_t dynamicSmemBytes;
    cudaStream_t stream;
};

inline cudaError_t cudaSetDevice(int) { return cudaSuccess; }
inline const char* cudaGetErrorString(cudaError_t) { return "invalid configuration"; }

cudaError_t run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& thread);

template <class... Parameters, class... Values>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               Values... values) {
    return run_grid(*config, [&] { kernel(values...); });
}
