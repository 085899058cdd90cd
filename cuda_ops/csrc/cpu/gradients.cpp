// The passes over activations that the fused layers' gradients need. What remains, a few products
// of N×C matrices, is done in Python.
#include "convolution.h"

namespace {

namespace of_conv {

// `STYLES` and `DEMODULATION` are N×blocks. The last three are written.
enum { X, ROWS, Y, DY, STYLES, DEMODULATION, WEIGHT, BIAS, NOISE, DX, BY_STYLES, BY_SCALE };

template <class Tile>
class Layer {
    static constexpr bool DOUBLES = Tile::READS == 9;
    const Styled& a;
    void* const* buffers;
    const int64_t first, count;
    const int64_t in_blocks = ceil_div(a.inputs, LANES), out_blocks = ceil_div(a.outputs, LANES);
    const int64_t out_size = DOUBLES ? 2 * a.size : a.size, pitch = out_size + (DOUBLES ? 4 : 2);
    Vec* padded;  // the gradient at the convolution's output
    friend Convolution<Tile, Layer>;

    Vec* vectors(int buffer) const { return static_cast<Vec*>(buffers[buffer]); }

    // Back through the clamp, the activation and the demodulation. On the way it sums the
    // gradient in the logarithm of the demodulation.
    void before_activation(int64_t own_plane) const {
        const int64_t plane = first * out_blocks + own_plane, size = out_size, step = pitch;
        const Vec *y = vectors(Y) + plane * size * size, *dy = vectors(DY) + plane * size * size;
        const Vec scale = vectors(DEMODULATION)[plane], bias = vectors(BIAS)[plane % out_blocks];
        const float *noise = static_cast<float*>(buffers[NOISE]), limit = a.clamp;
        const int margin = DOUBLES ? 2 : 1;
        Vec *to = padded + own_plane * step * step, sum = {};
        std::fill_n(to, margin * step + margin, Vec{});
        Vec* at = to + margin * step + margin;
        for (int64_t row = 0, i = 0; row < size; row++) {
            for (int64_t x = 0; x < size; x++, i++) {
                const Vec passed = (y[i] > 0 ? y[i] : -y[i]) < limit ? dy[i] : Vec{};
                const Vec slope = y[i] > 0 ? passed : 0.2f * passed;
                sum += passed * y[i] - slope * (bias + noise[i]);
                *at++ = slope * scale;
            }
            UNROLLED for (int k = 0; k < 2 * margin; k++) *at++ = Vec{};
        }
        std::fill(at, to + step * step, Vec{});
        vectors(BY_SCALE)[plane] = sum;
        if constexpr (DOUBLES) before_blur(to);
    }

    // In place: the result starts in the plane's corner.
    void before_blur(Vec* plane) const {
        const float f0 = a.taps[0], f1 = a.taps[1], f2 = a.taps[2], f3 = a.taps[3];
        const int64_t step = pitch, size = out_size + 1;
        for (Vec* row = plane; row < plane + size * step; row += step) {
            auto column = [&](int64_t x) {
                return f3 * row[x] + f2 * row[x + step] + f1 * row[x + 2 * step] +
                       f0 * row[x + 3 * step];
            };
            Vec v0 = {}, v1 = {}, v2 = column(2);
            for (int64_t x = 0; x < size; x++) {
                const Vec v3 = column(x + 3);
                row[x] = f3 * v0 + f2 * v1 + f1 * v2 + f0 * v3;
                v0 = v1, v1 = v2, v2 = v3;
            }
        }
    }

    void read(Position at, int64_t block, Vec* to, int64_t stride) const {
        const int64_t step = pitch;
        const Vec* from = padded + (at.image * out_blocks + block) * step * step +
                          (at.y * step + at.x) * (DOUBLES ? 2 * TILE : TILE);
        both_axes<Tile::READS, Tile::INPUTS, Tile::inputs>(
            [&](int row, int column) { return from[row * step + column]; },
            [&](int, int, Vec value) { *to = value, to += stride; });
    }

    void write(Position at, int64_t block, const Vec* products) const {
        const int64_t size = a.size, plane = (first + at.image) * in_blocks + block;
        Vec* to = vectors(DX) + plane * size * size + (at.y * size + at.x) * TILE;
        both_axes<Tile::PRODUCTS, Tile::OUTPUTS, Tile::outputs>(
            [&](int row, int column) { return products[row * Tile::PRODUCTS + column]; },
            [&](int row, int column, Vec value) { to[row * size + column] = value; });
    }

    void before_modulation(int64_t own_plane) const {
        const int64_t plane = first * in_blocks + own_plane, pixels = a.size * a.size;
        const int64_t image = row_of(buffers[ROWS], plane / in_blocks);
        const Vec* x = vectors(X) + (image * in_blocks + plane % in_blocks) * pixels;
        Vec *dx = vectors(DX) + plane * pixels, style = vectors(STYLES)[plane], sum = {};
        for (int64_t i = 0; i < pixels; i++) {
            sum += dx[i] * x[i];
            dx[i] *= style;
        }
        vectors(BY_STYLES)[plane] = sum;
    }

  public:
    Layer(const Styled& a, void* const* buffers, int64_t first, int64_t count)
        : a(a), buffers(buffers), first(first), count(count) {
        static thread_local Scratch scratch;
        padded = scratch.vectors(count * out_blocks * pitch * pitch);
    }

    void run(const Place& place) const {
        parallel(place, count * out_blocks, [&](int64_t plane) { before_activation(plane); });
        Convolution<Tile, Layer>{*this, vectors(WEIGHT), out_blocks, in_blocks, a.size / TILE}
            .run(count, is_narrow(a), place);
        parallel(place, count * in_blocks, [&](int64_t plane) { before_modulation(plane); });
    }
};

template <class Tile>
void run(const Styled& a, void* const* buffers, const Place& place) {
    in_groups(a, place, [&](int64_t first, int64_t count, const Place& own) {
        Layer<Tile>(a, buffers, first, count).run(own);
    });
}

}  // namespace of_conv

namespace of_image {

// It adds to `DX`, and writes `BY_STYLES`.
enum { X, DY, STYLES, WEIGHT, DX, BY_STYLES };

void run(const Styled& a, void* const* buffers, int64_t plane) {
    const int64_t blocks = ceil_div(a.inputs, LANES), pixels = a.size * a.size;
    const Vec* x = static_cast<Vec*>(buffers[X]) + plane * pixels;
    const Vec style = static_cast<Vec*>(buffers[STYLES])[plane];
    Vec *dx = static_cast<Vec*>(buffers[DX]) + plane * pixels, total = {};
    for (int64_t c = 0; c < a.outputs; c++) {
        const float* dy = static_cast<float*>(buffers[DY]) + (plane / blocks * a.outputs + c) * pixels;
        const Vec weight = static_cast<Vec*>(buffers[WEIGHT])[c * blocks + plane % blocks];
        Vec sum = {};
        for (int64_t i = 0; i < pixels; i++) {
            sum += dy[i] * x[i];
            dx[i] += dy[i] * (weight * style);
        }
        total += sum * weight;
    }
    static_cast<Vec*>(buffers[BY_STYLES])[plane] = total;
}

}  // namespace of_image

}  // namespace

KERNEL(styled_conv_gradient, Styled) {
    auto chosen = arguments->doubles ? of_conv::run<Halving> : of_conv::run<Same>;
    return guarded([&] { chosen(*arguments, buffers, *place); });
}

KERNEL(to_image_gradient, Styled) {
    parallel(*place, arguments->images * ceil_div(arguments->inputs, LANES),
             [&](int64_t plane) { of_image::run(*arguments, buffers, plane); });
    return nullptr;
}
