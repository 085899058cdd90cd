// bias_act for linear, relu and lrelu. The smooth activations stay with PyTorch.
#include "threads.h"

namespace {

constexpr int64_t JOB = 16384;  // elements

template <class T, bool DERIVED, class Bias>
INLINE void span(const BiasAct& a, const T* x, const T* scale, T* __restrict y, int64_t from,
                 int64_t count, Bias bias) {
    const float slope = a.act == LRELU ? a.alpha : a.act == LINEAR, gain = a.gain, limit = a.clamp;
    const float floor = a.act == RELU ? 0 : -__builtin_inff();  // or −∞ · 0 would be NaN
    for (int64_t i = 0; i < count; i++) {
        float v = widened(x[from + i]) + bias(i);
        float value = gain * leaky(v < floor ? floor : v, slope);
        if constexpr (DERIVED) {
            float passed = widened(scale[from + i]) * (v > 0 ? gain : gain * slope);
            put(y[from + i], __builtin_fabsf(value) > limit ? 0 : passed);
        } else {
            put(y[from + i], clamped(value, limit));
        }
    }
}

template <class T, bool DERIVED>
void run(const BiasAct& a, void* const* buffers, const Place& place) {
    auto x = static_cast<const T*>(buffers[0]), scale = static_cast<const T*>(buffers[2]);
    auto bias = static_cast<const float*>(buffers[1]);
    auto y = static_cast<T*>(buffers[3]);

    // Where the channel changes quickly, the biases are written out as a pattern that repeats.
    const bool patterned = bias && a.inner < 4 * LANES;
    const int64_t cycle = a.channels * a.inner;
    const int64_t period = patterned ? cycle * ceil_div(1024, cycle) : bias ? a.inner : JOB;
    static thread_local Scratch scratch;
    float* pattern = patterned ? scratch.floats(period) : nullptr;
    for (int64_t i = 0; patterned && i < period; i++)
        pattern[i] = i < cycle ? bias[a.inner == 1 ? i : i / a.inner] : pattern[i - cycle];

    parallel(place, ceil_div(a.count, JOB), [&](int64_t job) {
        const int64_t end = std::min((job + 1) * JOB, a.count);
        for (int64_t at = job * JOB, count; at < end; at += count) {
            count = std::min(end - at, period - at % period);
            if (patterned) {
                const float* own = pattern + at % period;
                span<T, DERIVED>(a, x, scale, y, at, count, [=](int64_t i) { return own[i]; });
            } else {
                const float own = bias ? bias[at / a.inner % a.channels] : 0;
                span<T, DERIVED>(a, x, scale, y, at, count, [=](int64_t) { return own; });
            }
        }
    });
}

}  // namespace

KERNEL(bias_act, BiasAct) {
    const BiasAct& a = *arguments;
    if (a.act > LRELU || a.order > 1 || a.dtype == FLOAT16) return "there is no such kernel";
    auto chosen = a.dtype == FLOAT32 ? (a.order ? run<float, true> : run<float, false>)
                                     : (a.order ? run<BFloat16, true> : run<BFloat16, false>);
    return guarded([&] { chosen(a, buffers, *place); });
}
