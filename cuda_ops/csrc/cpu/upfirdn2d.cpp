// upfirdn2d, a row at a time: down the columns into a line, then along that line.
// A row of W×C values is one flat array to both steps, so any number of channels fills the vectors.
#include <cmath>
#include <type_traits>
#include <vector>

#include "threads.h"

namespace {

constexpr int64_t JOB = 16384;  // elements

template <class T>
struct Term {
    const T* row;
    float weight;
};

template <int TERMS, bool ADDS, class T>
INLINE void add_some(float* __restrict sum, const Term<T>* terms, int64_t count) {
    Term<T> own[TERMS];
    std::copy_n(terms, TERMS, own);
    for (int64_t i = 0; i < count; i++) {
        float value = own[0].weight * widened(own[0].row[i]);
        UNROLLED for (int k = 1; k < TERMS; k++) value += own[k].weight * widened(own[k].row[i]);
        sum[i] = ADDS ? sum[i] + value : value;
    }
}

// sum = Σ weight · row, or sum += that.
template <class T>
void combine(float* sum, const Term<T>* terms, int64_t left, int64_t count, bool adds) {
    if (!adds && left >= 4) add_some<4, false>(sum, terms, count), terms += 4, left -= 4;
    else if (!adds && left >= 2) add_some<2, false>(sum, terms, count), terms += 2, left -= 2;
    else if (!adds) std::fill_n(sum, count, 0);
    for (; left >= 4; terms += 4, left -= 4) add_some<4, true>(sum, terms, count);
    for (; left; terms++, left--) add_some<1, true>(sum, terms, count);
}

// Copies `count` pixels, stepping through both arrays by whole pixels.
template <class T>
void copy_pixels(T* __restrict to, int64_t to_step, const float* from, int64_t from_step,
                 int64_t count, int64_t channels) {
    if (to_step == 1 && from_step == 1) channels *= count, count = 1;
    if (channels == 1) {
        for (int64_t i = 0; i < count; i++) put(to[i * to_step], from[i * from_step]);
        return;
    }
    for (int64_t i = 0; i < count; i++, to += to_step * channels, from += from_step * channels)
        for (int64_t c = 0; c < channels; c++) put(to[c], from[c]);
}

struct Outer {
    std::vector<float> column, row;
};

// The filter as a sum of outer products: one if it is separable, or else one for each row.
std::vector<Outer> split(const float* f, int64_t height, int64_t width) {
    auto smaller = [](float a, float b) { return std::fabs(a) < std::fabs(b); };
    const int64_t top = std::max_element(f, f + height * width, smaller) - f;
    const float* row = f + top - top % width;
    Outer only{std::vector<float>(height), {row, row + width}};
    bool separable = true;
    for (int64_t y = 0; y < height; y++) {
        only.column[y] = f[y * width + top % width] / f[top];
        for (int64_t x = 0; x < width; x++) {
            float tap = f[y * width + x];
            separable &= std::fabs(only.column[y] * row[x] - tap) <= 4e-7f * std::fabs(tap);
        }
    }
    if (separable) return {only};
    std::vector<Outer> parts;
    for (int64_t y = 0; y < height; y++) {
        parts.push_back({std::vector<float>(height), {f + y * width, f + (y + 1) * width}});
        parts.back().column[y] = 1;
    }
    return parts;
}

typedef float Loose __attribute__((vector_size(sizeof(Vec)), may_alias, aligned(4)));

// The generator's case: four separable taps, and channels that fill whole vectors. Two output rows
// at a time share their reads, and both steps are taken in one pass.
template <int DOWN>
void four_taps(const UpFirDn& a, const Outer& f, void* const* buffers, int64_t image, int64_t y) {
    constexpr int READS = 4 + DOWN;
    const int64_t blocks = a.channels / LANES, width = a.x.in;
    const float r0 = f.row[0], r1 = f.row[1], r2 = f.row[2], r3 = f.row[3];
    const float c0 = f.column[0], c1 = f.column[1], c2 = f.column[2], c3 = f.column[3];
    const Loose* rows[READS];
    UNROLLED for (int k = 0; k < READS; k++) {
        const int64_t r = y * DOWN - a.y.before + k;
        const Loose* x = static_cast<Loose*>(buffers[0]);
        rows[k] = r < 0 || r >= a.y.in ? nullptr : x + (image * a.y.in + r) * width * blocks;
    }
    Loose* upper = static_cast<Loose*>(buffers[2]) + (image * a.y.out + y) * a.x.out * blocks;
    Loose* lower = y + 1 < a.y.out ? upper + a.x.out * blocks : upper;

    // For each block and both rows, the sums down the last four columns.
    static thread_local Scratch scratch;
    Vec* const ring = scratch.vectors(8 * blocks);
    for (int64_t step = 0, steps = (a.x.out - 1) * DOWN + 4; step < steps; step++) {
        const int64_t column = step - a.x.before;
        const bool inside = column >= 0 && column < width, emits = step >= 3 && (step - 3) % DOWN == 0;
        Vec *newest = ring + step % 4 * 2, *k0 = ring + (step + 1) % 4 * 2;
        Vec *k1 = ring + (step + 2) % 4 * 2, *k2 = ring + (step + 3) % 4 * 2;
        for (int64_t block = 0, i = 0; block < blocks; block++, i += 8) {
            Vec v[READS];
            UNROLLED for (int k = 0; k < READS; k++)
                v[k] = inside && rows[k] ? Vec(rows[k][column * blocks + block]) : Vec{};
            const Vec u = c0 * v[0] + c1 * v[1] + c2 * v[2] + c3 * v[3];
            const Vec l = c0 * v[DOWN] + c1 * v[DOWN + 1] + c2 * v[DOWN + 2] + c3 * v[DOWN + 3];
            newest[i] = u, newest[i + 1] = l;
            if (!emits) continue;
            *lower++ = r0 * k0[i + 1] + r1 * k1[i + 1] + r2 * k2[i + 1] + r3 * l;
            *upper++ = r0 * k0[i] + r1 * k1[i] + r2 * k2[i] + r3 * u;
        }
    }
}

template <class T>
void run(const UpFirDn& a, void* const* buffers, const Place& place) {
    const float* given = static_cast<float*>(buffers[1]);
    std::vector<float> f(given, given + a.y.taps * a.x.taps);
    if (a.convolves) std::reverse(f.begin(), f.end());
    for (float& tap : f) tap *= float(a.gain);
    const auto parts = split(f.data(), a.y.taps, a.x.taps);
    if (std::is_same_v<T, float> && parts.size() == 1 && a.channels % LANES == 0 && a.x.taps == 4 &&
        a.y.taps == 4 && a.x.up * a.y.up == 1 && a.x.down == a.y.down && a.x.down <= 2) {
        const int64_t pairs = ceil_div(a.y.out, 2);
        auto pair = a.x.down == 1 ? four_taps<1> : four_taps<2>;
        return parallel(place, a.images * pairs, [&](int64_t job) {
            pair(a, parts[0], buffers, job / pairs, job % pairs * 2);
        });
    }
    const int64_t channels = a.channels, filtered = (a.x.out - 1) * a.x.down + 1;
    const int64_t padded = filtered + a.x.taps - 1;
    // The input columns that land on the padded line, and where the first does.
    const int64_t first = a.x.before < 0 ? ceil_div(-a.x.before, a.x.up) : 0;
    const int64_t landing = first * a.x.up + a.x.before;
    const int64_t room = landing < padded ? ceil_div(padded - landing, a.x.up) : 0;
    const int64_t columns = std::min(a.x.in - first, room);
    const int64_t rows = a.images * a.y.out, rows_a_job = ceil_div(JOB, a.x.out * channels);

    parallel(place, ceil_div(rows, rows_a_job), [&](int64_t job) {
        static thread_local Scratch scratch[3];
        float* line = scratch[0].floats(padded * channels);
        float* narrow = scratch[1].floats(a.x.in * channels);
        float* wide = scratch[2].floats(filtered * channels);
        std::fill_n(line, padded * channels, 0);
        std::vector<Term<T>> down(a.y.taps);
        std::vector<Term<float>> along(a.x.taps);

        int64_t at = job * rows_a_job, image = at / a.y.out, y = at % a.y.out;
        for (; at < std::min((job + 1) * rows_a_job, rows); at++) {
            const T* x = static_cast<const T*>(buffers[0]) + image * a.y.in * a.x.in * channels;
            T* out = static_cast<T*>(buffers[2]) + at * a.x.out * channels;
            const bool direct = std::is_same_v<T, float> && a.x.down == 1;
            float* sum = direct ? reinterpret_cast<float*>(out) : wide;
            const int64_t top = y * a.y.down - a.y.before;
            const int64_t highest = top <= 0 ? 0 : a.y.up == 1 ? top : ceil_div(top, a.y.up);
            for (const Outer& part : parts) {
                int64_t terms = 0;
                for (int64_t r = highest; r < a.y.in && r * a.y.up - top < a.y.taps; r++)
                    if (float weight = part.column[r * a.y.up - top]; weight != 0 && columns > 0)
                        down[terms++] = {x + (r * a.x.in + first) * channels, weight};
                if (columns > 0) {
                    float* start = line + landing * channels;
                    combine(a.x.up == 1 ? start : narrow, down.data(), terms, columns * channels,
                            false);
                    if (a.x.up > 1) copy_pixels(start, a.x.up, narrow, 1, columns, channels);
                }
                for (int64_t k = 0; k < a.x.taps; k++) along[k] = {line + k * channels, part.row[k]};
                combine(sum, along.data(), a.x.taps, filtered * channels, &part != &parts[0]);
            }
            if (!direct) copy_pixels(out, 1, sum, a.x.down, a.x.out, channels);
            if (++y == a.y.out) y = 0, image++;
        }
    });
}

}  // namespace

KERNEL(upfirdn2d, UpFirDn) {
    if (arguments->dtype == FLOAT16) return "there is no such kernel";
    auto chosen = arguments->dtype == FLOAT32 ? run<float> : run<BFloat16>;
    return guarded([&] { chosen(*arguments, buffers, *place); });
}
