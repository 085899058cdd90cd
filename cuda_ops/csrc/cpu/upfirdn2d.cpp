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

template <class T>
void run(const UpFirDn& a, void* const* buffers, const Place& place) {
    const auto parts = split(static_cast<const float*>(buffers[1]), a.y.taps, a.x.taps);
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
