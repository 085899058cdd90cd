// A whole styled convolution. The modulation is applied as tiles are read; the blur, demodulation,
// noise, bias and activation as pixels are written.
#include <cmath>

#include "convolution.h"

namespace {

enum { ENERGY = FIRST_OWN_BUFFER, NOISE };

// What is done to each pixel of one image and block. The activation's gain is in all three terms.
struct Finish {
    Vec demodulation, bias, limit;
    const float* noise;
    Vec* y;

    INLINE void operator()(int64_t pixel, Vec value) const {
        y[pixel] = clamped(leaky(value * demodulation + (bias + noise[pixel]), 0.2f), limit);
    }
};

// One layer for some consecutive images.
template <class Tile>
class Layer {
    static constexpr bool DOUBLES = Tile::OUTPUTS > TILE;
    const Styled& a;
    void* const* buffers;
    const int64_t first, count;
    const int64_t in_blocks = ceil_div(a.inputs, LANES), out_blocks = ceil_div(a.outputs, LANES);
    const int64_t side = a.size / TILE, out_size = DOUBLES ? 2 * a.size : a.size;
    Vec *styles, *demodulation, *doubled;
    friend Convolution<Tile, Layer>;

    Finish finish(int64_t image, int64_t block) const {
        const int64_t plane = (first + image) * out_blocks + block;
        return {demodulation[image * out_blocks + block], static_cast<Vec*>(buffers[BIAS])[block],
                Vec{} + float(a.clamp),
                static_cast<float*>(buffers[NOISE]) + (first + image) * a.noise_stride,
                static_cast<Vec*>(buffers[Y]) + plane * out_size * out_size};
    }

    Vec* doubled_plane(int64_t image, int64_t block) const {
        return doubled + (image * out_blocks + block) * side * side * 81;
    }

    void modulate(int64_t from, int64_t images) const {
        Vec *own = styles + from * in_blocks, *scales = demodulation + from * out_blocks;
        find_styles(own, a, buffers, first + from, images);
        const float* s = reinterpret_cast<const float*>(own);
        const int64_t stride = in_blocks * LANES;
        dense(scales, images, static_cast<Vec*>(buffers[ENERGY]), a.inputs, out_blocks,
              [=](int64_t n, int64_t k) { return s[n * stride + k] * s[n * stride + k]; });
        float* energy = reinterpret_cast<float*>(scales);
        for (int64_t i = 0; i < images * out_blocks * LANES; i++) energy[i] = 1 / std::sqrt(energy[i]);
    }

    void read(Position at, int64_t block, Vec* to, int64_t stride) const {
        static const Vec outside = {};
        const int64_t size = a.size, image = row_of(buffers[ROWS], first + at.image);
        const Vec* x = static_cast<Vec*>(buffers[X]) + (image * in_blocks + block) * size * size +
                       (at.y * size + at.x) * TILE;
        const Vec style = styles[at.image * in_blocks + block];
        const bool top = !at.y, bottom = at.y == side - 1, left = !at.x, right = at.x == side - 1;
        both_axes<Tile::READS, Tile::INPUTS, Tile::inputs>(
            [&](int row, int column) __attribute__((always_inline)) {
                row -= Tile::HALO, column -= Tile::HALO;
                const bool beyond = (row < 0 && top) | (row >= TILE && bottom) |
                                    (column < 0 && left) | (column >= TILE && right);
                return style * *(beyond ? &outside : x + row * size + column);
            },
            [&](int, int, Vec value) __attribute__((always_inline)) { *to = value, to += stride; });
    }

    void write(Position at, int64_t block, const Vec* products) const {
        auto read = [&](int row, int column) { return products[row * Tile::PRODUCTS + column]; };
        if constexpr (DOUBLES) {
            const int64_t pitch = 9 * side;
            Vec* to = doubled_plane(at.image, block) + 9 * (at.y * pitch + at.x);
            both_axes<Tile::PRODUCTS, Tile::OUTPUTS, Tile::outputs>(
                read, [&](int row, int column, Vec value) { to[row * pitch + column] = value; });
        } else {
            const Finish done = finish(at.image, block);
            const int64_t pitch = out_size, corner = TILE * (at.y * pitch + at.x);
            both_axes<Tile::PRODUCTS, Tile::OUTPUTS, Tile::outputs>(
                read, [&](int row, int column, Vec value) __attribute__((always_inline)) {
                    done(corner + row * pitch + column, value);
                });
        }
    }

    // The eight output rows of one row of tiles. They draw on the row before, and two after.
    void blur(int64_t image, int64_t block, int64_t band) const {
        constexpr int ROWS_READ = 11;
        const float f0 = a.taps[0], f1 = a.taps[1], f2 = a.taps[2], f3 = a.taps[3];
        const int64_t pitch = 9 * side;
        const Vec* tiles = doubled_plane(image, block) + 9 * band * pitch;
        const bool above = band > 0, below = band < side - 1;
        static thread_local Scratch scratch;
        const int64_t length = out_size + 3;
        Vec* lines = scratch.vectors(8 * length);  // filtered down the columns, and padded
        UNROLLED for (int r = 0; r < 8; r++) lines[r * length] = lines[(r + 1) * length - 1] = Vec{};

        for (int64_t tile = 0; tile < side; tile++)
            for (int column = 0; column < 9; column++) {
                const Vec* z = tiles + 9 * tile + column;
                Vec v[ROWS_READ] = {};
                UNROLLED for (int r = 0; r < 9; r++) v[r + 1] = z[r * pitch];
                if (above) v[0] = z[-2 * pitch], v[1] += z[-pitch];
                if (below) v[9] += z[9 * pitch], v[10] = z[10 * pitch];
                Vec* to = lines + 1 + 8 * tile + column;
                const bool overlaps = tile && !column;
                UNROLLED for (int r = 0; r < 8; r++) {
                    const Vec sum = f0 * v[r] + f1 * v[r + 1] + f2 * v[r + 2] + f3 * v[r + 3];
                    to[r * length] = overlaps ? to[r * length] + sum : sum;
                }
            }
        const Finish done = finish(image, block);
        const int64_t size = out_size;
        for (int r = 0; r < 8; r++) {
            const Vec* v = lines + r * length;
            Vec v0 = v[0], v1 = v[1], v2 = v[2];
            _Pragma("GCC unroll 4") for (int64_t x = 0; x < size; x++) {
                const Vec v3 = v[x + 3];
                done((8 * band + r) * size + x, f0 * v0 + f1 * v1 + f2 * v2 + f3 * v3);
                v0 = v1, v1 = v2, v2 = v3;
            }
        }
    }

  public:
    Layer(const Styled& a, void* const* buffers, int64_t first, int64_t count)
        : a(a), buffers(buffers), first(first), count(count) {
        static thread_local Scratch scratch[3];
        styles = scratch[0].vectors(count * in_blocks);
        demodulation = scratch[1].vectors(count * out_blocks);
        doubled = DOUBLES ? scratch[2].vectors(count * out_blocks * side * side * 81) : nullptr;
    }

    void run(const Place& place) const {
        const int64_t images = ceil_div(count, threads_of(place));
        parallel(place, ceil_div(count, images), [&](int64_t job) {
            modulate(job * images, std::min(images, count - job * images));
        });
        const Vec* weights = static_cast<Vec*>(buffers[WEIGHT]);
        Convolution<Tile, Layer>{*this, weights, in_blocks, out_blocks, side}
            .run(count, is_narrow(a), place);
        if constexpr (DOUBLES)
            parallel(place, count * out_blocks * side, [&](int64_t job) {
                blur(job / side / out_blocks, job / side % out_blocks, job % side);
            });
    }
};

template <class Tile>
void run(const Styled& a, void* const* buffers, const Place& place) {
    in_groups(a, place, [&](int64_t first, int64_t count, const Place& own) {
        Layer<Tile>(a, buffers, first, count).run(own);
    });
}

}  // namespace

KERNEL(styled_conv, Styled) {
    auto chosen = arguments->doubles ? run<Doubling> : run<Same>;
    return guarded([&] { chosen(*arguments, buffers, *place); });
}
