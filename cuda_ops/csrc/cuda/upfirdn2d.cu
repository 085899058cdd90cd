// upfirdn2d: one kernel for any filter, and a tiled one for what StyleGAN2 does with four taps.
#include "common.cuh"

extern __shared__ float shared_floats[];

namespace {

struct Line {
    int in, out, taps, up, down, before;
};

struct Shape {
    unsigned images, channels;
    Line x, y;
    bool convolves;
    float gain;

    __device__ float tap(const float* f, int i) const {
        return gain * f[convolves ? x.taps * y.taps - 1 - i : i];
    }
};

// The first input sample at or after a place in the upsampled image, which may be negative.
__device__ inline int sample_from(int place, int up) {
    return place > 0 ? (place + up - 1) / up : place / up;
}

// A thread for each output.
template <class T>
__global__ void any_filter(Shape a, const T* __restrict__ x, const float* __restrict__ f,
                           T* __restrict__ y) {
    const unsigned i = blockIdx.x * THREADS + threadIdx.x, pixel = i / a.channels;
    const unsigned row = pixel / a.x.out, image = row / a.y.out;
    if (image >= a.images) return;
    const int left = int(pixel % a.x.out) * a.x.down - a.x.before;
    const int top = int(row % a.y.out) * a.y.down - a.y.before;
    const int first_x = max(sample_from(left, a.x.up), 0);
    const int first_y = max(sample_from(top, a.y.up), 0);
    const int end_x = min(sample_from(left + a.x.taps, a.x.up), a.x.in);
    const int end_y = min(sample_from(top + a.y.taps, a.y.up), a.y.in);
    float sum = 0;
    for (int r = first_y; r < end_y; r++)
        for (int c = first_x; c < end_x; c++)
            sum += a.tap(f, (r * a.y.up - top) * a.x.taps + c * a.x.up - left) *
                   widened(x[((image * a.y.in + r) * a.x.in + c) * a.channels + i % a.channels]);
    put(y[i], sum);
}

// A block makes SIDE × SIDE pixels of DEPTH channels, from inputs that it reads once.
template <int UP_, int DOWN_, int SIDE_, int DEPTH_>
struct Tiling {
    static constexpr int UP = UP_, DOWN = DOWN_, SIDE = SIDE_, DEPTH = DEPTH_, TAPS = 4;
    static constexpr int READ = ((SIDE - 1) * DOWN + TAPS + UP - 1) / UP;
    static constexpr int FLOATS = TAPS * TAPS + READ * READ * DEPTH;
};

template <class T, class Tile>
__global__ void four_taps(Shape a, const T* __restrict__ x, const float* __restrict__ f,
                          T* __restrict__ y) {
    constexpr int UP = Tile::UP, DOWN = Tile::DOWN, SIDE = Tile::SIDE, DEPTH = Tile::DEPTH;
    constexpr int TAPS = Tile::TAPS, READ = Tile::READ;
    float *taps = shared_floats, *tile = shared_floats + TAPS * TAPS;

    unsigned rest = blockIdx.x;
    const unsigned deep = ceil_div(a.channels, DEPTH), across = ceil_div(a.x.out, SIDE);
    const unsigned high = ceil_div(a.y.out, SIDE), first_channel = rest % deep * DEPTH;
    const int out_x = (rest /= deep) % across * SIDE, out_y = (rest /= across) % high * SIDE;
    const unsigned image = rest / high;
    const int in_x = sample_from(out_x * DOWN - a.x.before, UP);
    const int in_y = sample_from(out_y * DOWN - a.y.before, UP);

    if (threadIdx.x < TAPS * TAPS) taps[threadIdx.x] = a.tap(f, threadIdx.x);
    for (int i = threadIdx.x; i < READ * READ * DEPTH; i += THREADS) {
        const unsigned channel = first_channel + i % DEPTH;
        const int c = in_x + i / DEPTH % READ, r = in_y + i / DEPTH / READ;
        const bool inside = channel < a.channels && c >= 0 && c < a.x.in && r >= 0 && r < a.y.in;
        tile[i] = inside ? widened(x[((image * a.y.in + r) * a.x.in + c) * a.channels + channel]) : 0;
    }
    __syncthreads();

    for (int i = threadIdx.x; i < SIDE * SIDE * DEPTH; i += THREADS) {
        const unsigned channel = first_channel + i % DEPTH;
        const int column = out_x + i / DEPTH % SIDE, row = out_y + i / DEPTH / SIDE;
        if (channel >= a.channels || column >= a.x.out || row >= a.y.out) continue;
        const int left = column * DOWN - a.x.before, top = row * DOWN - a.y.before;
        const int c = sample_from(left, UP), r = sample_from(top, UP);
        const float* own = tile + ((r - in_y) * READ + c - in_x) * DEPTH + i % DEPTH;
        const float* phase = taps + (r * UP - top) * TAPS + c * UP - left;
        float sum = 0;
#pragma unroll
        for (int j = 0; j < TAPS / UP; j++)
#pragma unroll
            for (int k = 0; k < TAPS / UP; k++)
                sum += phase[(j * TAPS + k) * UP] * own[(j * READ + k) * DEPTH];
        put(y[((image * a.y.out + row) * a.x.out + column) * a.channels + channel], sum);
    }
}

template <class T>
struct Call {
    const Shape& a;
    void* const* buffers;
    const Place& place;

    const char* start(void (*kernel)(Shape, const T*, const float*, T*), unsigned blocks,
                      size_t shared_bytes) const {
        return launch(kernel, place, blocks, shared_bytes, a, static_cast<const T*>(buffers[0]),
                      static_cast<const float*>(buffers[1]), static_cast<T*>(buffers[2]));
    }

    template <class Tile>
    const char* tiled() const {
        const unsigned tiles = ceil_div(a.x.out, Tile::SIDE) * ceil_div(a.y.out, Tile::SIDE);
        return start(four_taps<T, Tile>, a.images * tiles * ceil_div(a.channels, Tile::DEPTH),
                     Tile::FLOATS * sizeof(float));
    }

    template <int UP, int DOWN>
    bool is() const {
        return a.x.taps == 4 && a.y.taps == 4 && a.x.up == UP && a.y.up == UP &&
               a.x.down == DOWN && a.y.down == DOWN;
    }

    template <int UP, int DOWN>
    const char* tiled_by_layout() const {
        return a.channels == 1 ? tiled<Tiling<UP, DOWN, 32, 1>>() : tiled<Tiling<UP, DOWN, 8, 32>>();
    }

    const char* run() const {
        // Small planes, and few channels, would leave most of a tile empty.
        if (a.channels == 1 ? a.x.out >= 16 : a.channels >= 16) {
            if (is<1, 1>()) return tiled_by_layout<1, 1>();
            if (is<2, 1>()) return tiled_by_layout<2, 1>();
            if (is<1, 2>()) return tiled_by_layout<1, 2>();
        }
        const unsigned count = a.images * a.y.out * a.x.out * a.channels;
        return start(any_filter<T>, ceil_div(count, THREADS), 0);
    }
};

bool fits(const Axis& a) {
    const int64_t margin = a.before < 0 ? -a.before : a.before;
    return (a.in + 64) * a.up + (a.out + 64) * a.down + a.taps + margin <= MOST_ELEMENTS;
}

Line narrowed(const Axis& a) {
    return {int(a.in), int(a.out), int(a.taps), int(a.up), int(a.down), int(a.before)};
}

}  // namespace

KERNEL(upfirdn2d, UpFirDn) {
    const UpFirDn& a = *arguments;
    const int64_t planes = a.images * a.channels;
    if (planes * a.y.in * a.x.in > MOST_ELEMENTS || planes * a.y.out * a.x.out > MOST_ELEMENTS ||
        !fits(a.x) || !fits(a.y))
        return "the tensor has 2^31 elements or more";
    const Shape shape = {unsigned(a.images), unsigned(a.channels), narrowed(a.x),
                         narrowed(a.y),      a.convolves != 0,     float(a.gain)};
    return with_type(a.dtype, [&](auto example) {
        return Call<decltype(example)>{shape, buffers, *place}.run();
    });
}
