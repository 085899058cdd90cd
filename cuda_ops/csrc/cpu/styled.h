// What the fused layers of the generator share.
//
// Activations are [image][block of LANES channels][y][x][lane], with zeros in any spare lanes.
// Each image's arithmetic is fixed by the layer's shape, whatever the batch and the threads.
#pragma once
#include "threads.h"

typedef struct {
    int64_t images, size, inputs, outputs;  // the size is the input's; channels are not padded
    int64_t w_dim, w_stride;
    int64_t doubles, noise_stride;  // the stride is 0 if all images have the same noise
    double clamp, taps[4];          // of the separable filter, with its gain
} Styled;

// `ROWS` says which image of `X` each output is made from. If it is null, they are in order.
enum { X, ROWS, W, AFFINE, WEIGHT, BIAS, Y, FIRST_OWN_BUFFER };

inline int64_t row_of(const void* rows, int64_t image) {
    return rows ? static_cast<const int64_t*>(rows)[image] : image;
}

// out[n] = Σ of(n, k) · matrix[k] + matrix[terms] for `count` rows n of `blocks` vectors.
// The matrix is [block][k], so that each block's part is read from end to end.
template <class Of>
void dense(Vec* out, int64_t count, const Vec* matrix, int64_t terms, int64_t blocks, Of of) {
    constexpr int AT_ONCE = 4;
    for (int64_t block = 0; block < blocks; block++, matrix += terms + 1)
        for (int64_t first = 0; first < count; first += AT_ONCE) {
            Vec sums[AT_ONCE];
            int64_t n[AT_ONCE];
            UNROLLED for (int i = 0; i < AT_ONCE; i++) {
                n[i] = std::min(first + i, count - 1);
                sums[i] = matrix[terms];
            }
            for (int64_t k = 0; k < terms; k++)
                UNROLLED for (int i = 0; i < AT_ONCE; i++) sums[i] += of(n[i], k) * matrix[k];
            UNROLLED for (int i = 0; i < AT_ONCE; i++) out[n[i] * blocks + block] = sums[i];
        }
}

inline void find_styles(Vec* styles, const Styled& a, void* const* buffers, int64_t first,
                        int64_t count) {
    const float* w = static_cast<const float*>(buffers[W]) + first * a.w_stride;
    dense(styles, count, static_cast<const Vec*>(buffers[AFFINE]), a.w_dim,
          ceil_div(a.inputs, LANES), [&](int64_t n, int64_t k) { return w[n * a.w_stride + k]; });
}
