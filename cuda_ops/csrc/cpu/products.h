// The matrix products between a tile's two transforms, and the layout of their weights.
#pragma once
#include "tiles.h"

// Output blocks are computed in panels, as wide as the registers allow.
inline int panel_width(int64_t blocks) {
    return REGISTERS == 32 && blocks % 4 == 0 ? 4 : blocks % 2 == 0 ? 2 : 1;
}

constexpr int tiles_at_once(int width) { return width * 12 < REGISTERS ? 12 : 6; }

// out[tile][block] = Σ over channels of in[channel block][tile][lane] · weights[channel][block].
// Meanwhile it fetches a line from `ahead` for each channel.
template <int WIDTH, int64_t OUT_STRIDE>
INLINE void multiply(Vec* out, const Vec* in, int64_t in_stride, const Vec* weights,
                     int64_t in_blocks, const char* ahead, int64_t ahead_step) {
    constexpr int TILES = tiles_at_once(WIDTH);
    Vec sums[TILES][WIDTH];
    UNROLLED for (int t = 0; t < TILES; t++)
        UNROLLED for (int b = 0; b < WIDTH; b++) sums[t][b] = Vec{};
    do {
        const float* values = reinterpret_cast<const float*>(in);
        in += in_stride;
        _Pragma("GCC unroll 2") for (int lane = 0; lane < LANES; lane++, weights += WIDTH) {
            if constexpr (WIDTH > 1) {
                __builtin_prefetch(ahead, 0, 2);
                ahead += ahead_step;
            }
            Vec own[WIDTH];
            UNROLLED for (int b = 0; b < WIDTH; b++) own[b] = weights[b];
            UNROLLED for (int t = 0; t < TILES; t++)
                UNROLLED for (int b = 0; b < WIDTH; b++)
                    sums[t][b] += values[t * LANES + lane] * own[b];
        }
    } while (--in_blocks);
    UNROLLED for (int t = 0; t < TILES; t++)
        UNROLLED for (int b = 0; b < WIDTH; b++) out[(t * WIDTH + b) * OUT_STRIDE] = sums[t][b];
}

// Transformed inputs: [point][group of `tiles_at_once`][channel block][tile].
struct Spread {
    Vec* values;
    int64_t blocks, tiles;

    // The spare vector keeps a tile's points out of one cache set.
    int64_t plane() const { return blocks * tiles + 1; }
};

// One panel for `tiles` tiles: out[tile][block][product], from weights[point][channel][block].
template <class Tile, int WIDTH>
void multiply_panel(Vec* out, const Spread& in, int64_t tiles, const Vec* weights) {
    constexpr int SIDE = Tile::PRODUCTS, TILES = tiles_at_once(WIDTH);
    const int64_t matrix = in.blocks * LANES * WIDTH, passes = ceil_div(tiles, TILES);
    const int64_t share = matrix * sizeof(Vec) / passes;
    for (int i = 0; i < SIDE; i++)
        for (int j = 0; j < SIDE; j++) {
            const Vec* own = weights + (Tile::WEIGHT_OF[i] * WEIGHTS + Tile::WEIGHT_OF[j]) * matrix;
            const int point = Tile::INPUT_OF[i] * Tile::INPUTS + Tile::INPUT_OF[j];
            const Vec* values = in.values + point * in.plane();
            // Wide layers' weights come from main memory, so each pass fetches its share of the next.
            const char* ahead = reinterpret_cast<const char*>(own + matrix);
            for (int64_t pass = 0; pass < passes; pass++)
                multiply<WIDTH, SIDE * SIDE>(out + pass * TILES * WIDTH * SIDE * SIDE + i * SIDE + j,
                                             values + pass * in.blocks * TILES, TILES, own,
                                             in.blocks, ahead + pass * share,
                                             share / (in.blocks * LANES));
        }
}
