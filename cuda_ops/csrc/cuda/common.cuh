// Launching, and the types that tensors are stored in. All arithmetic is in float32.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include "../interface.h"

constexpr int THREADS = 256;
constexpr int64_t MOST_ELEMENTS = INT32_MAX;  // indices have 32 bits, which divide faster

__device__ inline float widened(float value) { return value; }
__device__ inline float widened(__half value) { return __half2float(value); }
__device__ inline float widened(__nv_bfloat16 value) { return __bfloat162float(value); }

__device__ inline void put(float& place, float value) { place = value; }
__device__ inline void put(__half& place, float value) { place = __float2half(value); }
__device__ inline void put(__nv_bfloat16& place, float value) { place = __float2bfloat16(value); }

__host__ __device__ inline unsigned ceil_div(unsigned a, unsigned b) { return (a + b - 1) / b; }

template <class... Parameters, class... Values>
const char* launch(void (*kernel)(Parameters...), const Place& place, unsigned blocks,
                   size_t shared_bytes, Values... values) {
    cudaLaunchConfig_t config = {};
    config.gridDim = dim3(blocks);
    config.blockDim = dim3(THREADS);
    config.dynamicSmemBytes = shared_bytes;
    config.stream = static_cast<cudaStream_t>(place.handle);
    cudaError_t error = cudaSetDevice(int(place.number));
    if (error == cudaSuccess) error = cudaLaunchKernelEx(&config, kernel, values...);
    return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}

// Calls work(T()) for the type T that `dtype` names.
template <class Work>
const char* with_type(int64_t dtype, Work work) {
    if (dtype == FLOAT16) return work(__half());
    if (dtype == BFLOAT16) return work(__nv_bfloat16());
    return work(float());
}
