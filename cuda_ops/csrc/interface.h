// All that Python knows of the kernels. It is plain C, so a build outlasts upgrades of torch.
// The structures stand again, field for field, beside the Python code that fills them in.
#pragma once
#include <stdint.h>

enum { FLOAT32, FLOAT16, BFLOAT16 };
enum { LINEAR, RELU, LRELU, TANH, SIGMOID, ELU, SELU, SOFTPLUS, SWISH };

// On a CPU: torch's GOMP_parallel, or null, and its thread count. On a GPU: its stream and device.
typedef struct {
    void* handle;
    int64_t number;
} Place;

// Buffers: x, bias (float32, or null), scale (null at order 0), y.
// y = scale · the order-th derivative of clamp(gain · act(x + bias)).
typedef struct {
    int64_t dtype, count, channels, inner;  // element i has channel (i / inner) % channels
    int64_t act, order;
    double alpha, gain, clamp;
} BiasAct;

typedef struct {
    int64_t in, out, taps, up, down, before;
} Axis;

// Buffers: x, filter (float32), y.
// Images are N×H×W×C. Contiguous N×C×H×W ones count as N·C images of one channel.
typedef struct {
    int64_t dtype, images, channels;
    Axis x, y;
    int64_t convolves;  // or else it correlates
    double gain;
} UpFirDn;

// A kernel returns null, or why it failed.
#define KERNEL(name, Arguments)                                       \
    extern "C" __attribute__((visibility("default"))) const char* name( \
        const Arguments* arguments, void* const* buffers, const Place* place)
