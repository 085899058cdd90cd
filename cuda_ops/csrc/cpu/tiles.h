// Convolutions of a 4×4 tile in few multiplications (Toom-Cook; Lavin and Gray, arXiv 1509.09308).
//
// Along each axis, pixels and taps are read as polynomials and evaluated at a few points. The
// values are multiplied, summed over the input channels, and interpolated back to pixels.
#pragma once
#include "simd.h"

constexpr int TILE = 4, WEIGHTS = 6;

// A 3×3 correlation that keeps the size: 36 products for 144.
struct Same {
    static constexpr int HALO = 1, READS = 6, INPUTS = 6, PRODUCTS = 6, OUTPUTS = 4;
    static constexpr int INPUT_OF[PRODUCTS] = {0, 1, 2, 3, 4, 5};
    static constexpr int WEIGHT_OF[PRODUCTS] = {0, 1, 2, 3, 4, 5};
    // The points are 0, ±A, ±B and ∞. These round less than the usual 1 and 2.
    static constexpr float A = 0.625f, B = 1.5f, AA = A * A, BB = B * B;

    static INLINE void weights(const Vec* g, Vec* u) {
        const Vec even_a = g[0] + AA * g[2], even_b = g[0] + BB * g[2];
        u[0] = g[0] / (AA * BB);
        u[1] = (even_a + A * g[1]) / (2 * AA * (AA - BB));
        u[2] = (even_a - A * g[1]) / (2 * AA * (AA - BB));
        u[3] = (even_b + B * g[1]) / (2 * BB * (BB - AA));
        u[4] = (even_b - B * g[1]) / (2 * BB * (BB - AA));
        u[5] = g[2];
    }

    static INLINE void inputs(const Vec* d, Vec* v) {
        const Vec even_a = d[4] - BB * d[2], odd_a = d[3] - BB * d[1];
        const Vec even_b = d[4] - AA * d[2], odd_b = d[3] - AA * d[1];
        v[0] = d[4] - (AA + BB) * d[2] + AA * BB * d[0];
        v[1] = even_a + A * odd_a;
        v[2] = even_a - A * odd_a;
        v[3] = even_b + B * odd_b;
        v[4] = even_b - B * odd_b;
        v[5] = d[5] - (AA + BB) * d[3] + AA * BB * d[1];
    }

    static INLINE void outputs(const Vec* m, Vec* y) {
        const Vec even_a = m[1] + m[2], odd_a = m[1] - m[2];
        const Vec even_b = m[3] + m[4], odd_b = m[3] - m[4];
        y[0] = m[0] + even_a + even_b;
        y[1] = A * odd_a + B * odd_b;
        y[2] = AA * even_a + BB * even_b;
        y[3] = m[5] + A * AA * odd_a + B * BB * odd_b;
    }
};

// A 3×3 transposed convolution of stride 2: 81 products for 144. A tile gives 9×9 pixels, of which
// the last row and column are to be added to the next tile's first.
//
// The odd pixels are the input times the middle tap. The even ones are its product with the outer
// two, a polynomial of degree four, known at 0, ∞, 1, −1 and 2.
struct Doubling {
    static constexpr int HALO = 0, READS = 4, INPUTS = 7, PRODUCTS = 9, OUTPUTS = 9;
    static constexpr int INPUT_OF[PRODUCTS] = {0, 3, 4, 5, 6, 0, 1, 2, 3};
    static constexpr int WEIGHT_OF[PRODUCTS] = {0, 1, 2, 3, 4, 5, 5, 5, 5};

    static INLINE void weights(const Vec* g, Vec* u) {
        u[0] = g[0];
        u[1] = g[2];
        u[2] = (g[0] + g[2]) / 2;
        u[3] = (g[0] - g[2]) / 2;
        u[4] = g[0] / 2 + g[2];
        u[5] = g[1];
    }

    static INLINE void inputs(const Vec* d, Vec* v) {
        UNROLLED for (int i = 0; i < 4; i++) v[i] = d[i];
        v[4] = (d[0] + d[2]) + (d[1] + d[3]);
        v[5] = (d[0] + d[2]) - (d[1] + d[3]);
        v[6] = d[0] + 2 * (d[1] + 2 * (d[2] + 2 * d[3]));
    }

    static INLINE void outputs(const Vec* m, Vec* y) {
        const Vec odd = m[2] - m[3];
        y[0] = m[0];
        y[8] = m[1];
        y[4] = (m[2] + m[3]) - (m[0] + m[1]);
        y[6] = (m[4] - 0.5f * m[0] - 8 * m[1] - odd - 2 * y[4]) * (1.0f / 3);
        y[2] = odd - y[6];
        UNROLLED for (int i = 0; i < 4; i++) y[2 * i + 1] = m[5 + i];
    }
};

// The transpose of `Doubling`, for gradients: from 9×9 pixels to 4×4, with the same weights.
struct Halving {
    static constexpr int READS = 9, INPUTS = 9, PRODUCTS = 9, OUTPUTS = 4;
    static constexpr int INPUT_OF[PRODUCTS] = {0, 1, 2, 3, 4, 5, 6, 7, 8};
    static constexpr const int* WEIGHT_OF = Doubling::WEIGHT_OF;

    static INLINE void inputs(const Vec* d, Vec* v) {
        v[4] = (d[6] - d[2]) * (1.0f / 3);
        const Vec even = d[4] - 2 * v[4], odd = d[2] - v[4];
        v[0] = d[0] - 0.5f * v[4] - even;
        v[1] = d[8] - 8 * v[4] - even;
        v[2] = even + odd;
        v[3] = even - odd;
        UNROLLED for (int i = 0; i < 4; i++) v[5 + i] = d[2 * i + 1];
    }

    static INLINE void outputs(const Vec* m, Vec* y) {
        const Vec even = m[2] + m[3], odd = m[2] - m[3];
        y[0] = m[5] + even + m[4] + m[0];
        y[1] = m[6] + odd + 2 * m[4];
        y[2] = m[7] + even + 4 * m[4];
        y[3] = m[8] + odd + 8 * m[4] + m[1];
    }
};

// Applies a step along both axes: from read(row, column) to write(row, column, value).
template <int FROM, int TO, void (*STEP)(const Vec*, Vec*), class Read, class Write>
INLINE void both_axes(const Read& read, const Write& write) {
    Vec half[TO][FROM];
    UNROLLED for (int column = 0; column < FROM; column++) {
        Vec from[FROM], to[TO];
        UNROLLED for (int row = 0; row < FROM; row++) from[row] = read(row, column);
        STEP(from, to);
        UNROLLED for (int row = 0; row < TO; row++) half[row][column] = to[row];
    }
    UNROLLED for (int row = 0; row < TO; row++) {
        Vec to[TO];
        STEP(half[row], to);
        UNROLLED for (int column = 0; column < TO; column++) write(row, column, to[column]);
    }
}
