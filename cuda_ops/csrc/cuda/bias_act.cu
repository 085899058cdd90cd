// bias_act and its first two derivatives.
#include "common.cuh"

namespace {

constexpr int EACH = 4;  // elements a thread, so that several loads are under way at once

struct Settings {
    unsigned count, channels, inner;
    int act, order;
    float alpha, gain, clamp;
};

struct Curve {
    float value, slope, bend;
};

__device__ inline Curve exponential(float v, float above, float below) {
    if (v > 0) return {above * v, above, 0};
    const float slope = below * expf(v);
    return {below * expm1f(v), slope, slope};
}

__device__ inline Curve curve(int act, float v, float alpha) {
    if (act == LINEAR) return {v, 1, 0};
    if (act == RELU) return v <= 0 ? Curve{0, 0, 0} : Curve{v, 1, 0};
    if (act == LRELU) return v > 0 ? Curve{v, 1, 0} : Curve{alpha * v, alpha, 0};
    if (act == ELU) return exponential(v, 1, 1);
    if (act == SELU) return exponential(v, 1.0507009873554805f, 1.7580993408473766f);
    if (act == TANH) {
        const float t = tanhf(v);
        return {t, 1 - t * t, -2 * t * (1 - t * t)};
    }
    const float s = 1 / (1 + expf(-v)), ds = s * (1 - s);
    if (act == SIGMOID) return {s, ds, ds * (1 - 2 * s)};
    if (act == SOFTPLUS) return {v > 20 ? v : log1pf(expf(v)), s, ds};
    return {v * s, s + v * ds, ds * (2 + v * (1 - 2 * s))};
}

template <class T>
__global__ void apply(Settings a, const T* __restrict__ x, const float* __restrict__ bias,
                      const T* __restrict__ scale, T* __restrict__ y) {
    const unsigned first = blockIdx.x * (THREADS * EACH) + threadIdx.x;
    float inputs[EACH], scales[EACH];
#pragma unroll
    for (int k = 0; k < EACH; k++) {
        const unsigned i = first + k * THREADS;
        if (i >= a.count) break;
        inputs[k] = widened(x[i]) + (bias ? bias[i / a.inner % a.channels] : 0);
        scales[k] = a.order ? widened(scale[i]) : 1;
    }
#pragma unroll
    for (int k = 0; k < EACH; k++) {
        const unsigned i = first + k * THREADS;
        if (i >= a.count) break;
        const Curve at = curve(a.act, inputs[k], a.alpha);
        const float value = a.gain * at.value;
        const bool clamps = fabsf(value) > a.clamp;
        if (a.order == 0) put(y[i], clamps ? copysignf(a.clamp, value) : value);
        else put(y[i], clamps ? 0 : scales[k] * a.gain * (a.order == 1 ? at.slope : at.bend));
    }
}

}  // namespace

KERNEL(bias_act, BiasAct) {
    const BiasAct& a = *arguments;
    if (a.count > MOST_ELEMENTS) return "the tensor has 2^31 elements or more";
    const Settings settings = {unsigned(a.count), unsigned(a.channels), unsigned(a.inner),
                               int(a.act),        int(a.order),         float(a.alpha),
                               float(a.gain),     float(a.clamp)};
    return with_type(a.dtype, [&](auto example) {
        using T = decltype(example);
        return launch(apply<T>, *place, ceil_div(settings.count, THREADS * EACH), 0, settings,
                      static_cast<const T*>(buffers[0]), static_cast<const float*>(buffers[1]),
                      static_cast<const T*>(buffers[2]), static_cast<T*>(buffers[3]));
    });
}
