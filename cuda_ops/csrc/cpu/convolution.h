// Sharing out a tiled convolution among the threads, and among their caches.
#pragma once
#include "products.h"
#include "styled.h"

// Up to here the packed weights stay in a core's own cache.
inline bool is_narrow(const Styled& a) {
    return WEIGHTS * WEIGHTS * a.inputs * a.outputs * sizeof(float) <= 1 << 20;
}

// Calls work(first, count, place) for groups of consecutive images. Small images stay with one
// thread from their first step to their last. Large ones are shared, in groups of bounded memory.
template <class Work>
void in_groups(const Styled& a, const Place& place, const Work& work) {
    constexpr int64_t MOST_BYTES = 32 << 20;
    const int64_t tiles = a.size * a.size / (TILE * TILE), few = tiles > 1 ? 3 : 12;
    const bool apart = is_narrow(a) && tiles <= 256 && a.images >= 2 * few * threads_of(place);
    const int64_t bytes = a.images * tiles * 81 * ceil_div(a.outputs, LANES) * sizeof(Vec);
    const int64_t group = apart ? few : ceil_div(a.images, ceil_div(bytes, MOST_BYTES));
    parallel(apart ? place : ALONE, ceil_div(a.images, group), [&](int64_t job) {
        work(job * group, std::min(group, a.images - job * group), apart ? ALONE : place);
    });
}

struct Position {
    int64_t image, y, x;  // in tiles
};

// Ends::read(position, block, to, stride) stores a tile's transformed inputs `stride` apart, and
// Ends::write(position, block, products) takes its products.
template <class Tile, class Ends>
struct Convolution {
    const Ends& ends;
    const Vec* weights;
    int64_t in_blocks, out_blocks, side;  // the side is in tiles, and a power of two
    int width = panel_width(out_blocks), side_bits = __builtin_ctzll(side);

    Position locate(int64_t tile) const {
        return {tile >> 2 * side_bits, tile >> side_bits & (side - 1), tile & (side - 1)};
    }

    void job(int64_t from, int64_t tiles, int64_t first_panel, int64_t end_panel) const {
        constexpr int PRODUCTS = Tile::PRODUCTS * Tile::PRODUCTS;
        static thread_local Scratch scratch[2];
        const int group = tiles_at_once(width);
        Spread in{nullptr, in_blocks, ceil_div(tiles, group) * group};
        Vec* to = in.values = scratch[0].vectors(Tile::INPUTS * Tile::INPUTS * in.plane());
        Vec* products = scratch[1].vectors(in.tiles * width * PRODUCTS);
        for (int64_t start = 0; start < in.tiles; start += group)
            for (int64_t block = 0; block < in_blocks; block++)
                for (int64_t t = start; t < start + group; t++)  // the last tile fills its group
                    ends.read(locate(from + std::min(t, tiles - 1)), block, to++, in.plane());

        auto multiply = width == 4   ? multiply_panel<Tile, 4>
                        : width == 2 ? multiply_panel<Tile, 2>
                                     : multiply_panel<Tile, 1>;
        const int64_t panel_size = WEIGHTS * WEIGHTS * in_blocks * LANES * width;
        for (int64_t panel = first_panel; panel < end_panel; panel++) {
            multiply(products, in, tiles, weights + panel * panel_size);
            for (int64_t t = 0; t < tiles; t++)
                for (int b = 0; b < width; b++)
                    ends.write(locate(from + t), panel * width + b,
                               products + (t * width + b) * PRODUCTS);
        }
    }

    void run(int64_t images, bool narrow, const Place& place) const {
        // Wide layers take many tiles at a time, for each pass over their weights.
        const int64_t most = narrow ? 12 : 96, threads = threads_of(place);
        const int64_t tiles = images * side * side, panels = out_blocks / width;
        // With few tiles the threads share out the panels, so that each reads only some weights.
        const int64_t parts = tiles <= most * threads / 2 ? std::min(threads, panels) : 1;
        const int64_t teams = ceil_div(threads, parts);
        const int64_t share = ceil_div(tiles, ceil_div(tiles, most * teams) * teams);
        const int64_t chunk = ceil_div(share, tiles_at_once(width)) * tiles_at_once(width);
        parallel(place, ceil_div(tiles, chunk) * parts, [&](int64_t number) {
            const int64_t from = number / parts * chunk, part = number % parts;
            job(from, std::min(chunk, tiles - from), panels * part / parts,
                panels * (part + 1) / parts);
        });
    }
};
