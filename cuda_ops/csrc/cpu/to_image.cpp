// The styled 1×1 convolution that draws an image, added to the doubled image of the block before.
#include <utility>

#include "styled.h"

namespace {

enum { BEFORE = FIRST_OWN_BUFFER, BEFORE_ROWS };

template <int ODD, int... I>
INLINE Vec every_other(Vec a, Vec b, std::integer_sequence<int, I...>) {
#if defined(__clang__)
    return __builtin_shufflevector(a, b, (2 * I + ODD)...);
#else
    typedef int Places __attribute__((vector_size(sizeof(Vec))));
    return __builtin_shuffle(a, b, Places{(2 * I + ODD)...});
#endif
}

// Lane i of the result is the sum of all lanes of v[i].
template <int COUNT>
INLINE Vec lane_sums(const Vec* v) {
    if constexpr (COUNT == 1) {
        return v[0];
    } else {
        constexpr auto lanes = std::make_integer_sequence<int, LANES>();
        const Vec a = lane_sums<COUNT / 2>(v), b = lane_sums<COUNT / 2>(v + COUNT / 2);
        return every_other<0>(a, b, lanes) + every_other<1>(a, b, lanes);
    }
}

void add_doubled(float* __restrict y, const float* before, int64_t half, const double* taps) {
    const float f[4] = {float(taps[0]), float(taps[1]), float(taps[2]), float(taps[3])};
    static thread_local Scratch scratch;
    const int64_t size = 2 * half;
    float* __restrict wide = scratch.floats((half + 2) * size);  // with a row of zeros at each end
    std::fill_n(wide, size, 0);
    std::fill_n(wide + (half + 1) * size, size, 0);
    for (int64_t row = 0; row < half; row++, before += half) {
        float* to = wide + (row + 1) * size;
        to[0] = f[2] * before[0];
        for (int64_t x = 0; x < half - 1; x++) {
            to[2 * x + 1] = f[1] * before[x] + f[3] * before[x + 1];
            to[2 * x + 2] = f[0] * before[x] + f[2] * before[x + 1];
        }
        to[size - 1] = f[1] * before[half - 1];
    }
    for (int64_t row = 0; row < size; row++, y += size) {
        const float *upper = wide + (row + 1) / 2 * size, near = f[row % 2], far = f[row % 2 + 2];
        for (int64_t x = 0; x < size; x++) y[x] += near * upper[x] + far * upper[size + x];
    }
}

void draw(const Styled& a, void* const* buffers, int64_t image, const Vec* styles) {
    const int64_t blocks = ceil_div(a.inputs, LANES), pixels = a.size * a.size;
    const Vec* x = static_cast<Vec*>(buffers[X]) + row_of(buffers[ROWS], image) * blocks * pixels;
    float* y = static_cast<float*>(buffers[Y]) + image * a.outputs * pixels;
    const Vec limit = Vec{} + float(a.clamp);
    for (int64_t at = 0; at < pixels; at += LANES)
        for (int64_t c = 0; c < a.outputs; c++) {
            const Vec* weights = static_cast<Vec*>(buffers[WEIGHT]) + c * blocks;
            Vec sums[LANES] = {};
            for (int64_t block = 0; block < blocks; block++) {
                const Vec weight = weights[block] * styles[block];
                UNROLLED for (int i = 0; i < LANES; i++)
                    sums[i] += weight * x[block * pixels + at + i];
            }
            const Vec value = lane_sums<LANES>(sums) + static_cast<float*>(buffers[BIAS])[c];
            *reinterpret_cast<Vec*>(y + c * pixels + at) = clamped(value, limit);
        }
    for (int64_t c = 0; buffers[BEFORE] && c < a.outputs; c++) {
        const int64_t plane = row_of(buffers[BEFORE_ROWS], image) * a.outputs + c;
        add_doubled(y + c * pixels, static_cast<float*>(buffers[BEFORE]) + plane * pixels / 4,
                    a.size / 2, a.taps);
    }
}

}  // namespace

KERNEL(to_image, Styled) {
    const Styled& a = *arguments;
    const int64_t blocks = ceil_div(a.inputs, LANES);
    const int64_t group = std::min<int64_t>(ceil_div(a.images, threads_of(*place)), 4);
    return guarded([&] {
        parallel(*place, ceil_div(a.images, group), [&](int64_t job) {
            static thread_local Scratch scratch;
            const int64_t first = job * group, count = std::min(group, a.images - first);
            Vec* styles = scratch.vectors(count * blocks);
            find_styles(styles, a, buffers, first, count);
            for (int64_t n = 0; n < count; n++) draw(a, buffers, first + n, styles + n * blocks);
        });
    });
}
