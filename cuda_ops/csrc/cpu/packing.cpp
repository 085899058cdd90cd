// Work on a layer's weights that is done once.
#include "products.h"
#include "styled.h"

namespace {

// From [out][in][3][3] to [panel][point][in][block], which `multiply_panel` reads.
template <class Tile>
void pack(const Styled& a, const float* from, Vec* to, const Place& place) {
    const int64_t inputs = ceil_div(a.inputs, LANES) * LANES, blocks = ceil_div(a.outputs, LANES);
    const int width = panel_width(blocks);
    parallel(place, blocks / width, [&](int64_t panel) {
        for (int64_t in = 0; in < inputs; in++)
            for (int b = 0; b < width; b++) {
                const int64_t first = (panel * width + b) * LANES;
                Vec taps[9] = {};
                for (int lane = 0; in < a.inputs && lane < LANES && first + lane < a.outputs; lane++)
                    for (int k = 0; k < 9; k++)
                        taps[k][lane] = from[((first + lane) * a.inputs + in) * 9 + k];
                Vec* own = to + (panel * WEIGHTS * WEIGHTS * inputs + in) * width + b;
                both_axes<3, WEIGHTS, Tile::weights>(
                    [&](int y, int x) { return taps[y * 3 + x]; },
                    [&](int y, int x, Vec v) { own[(y * WEIGHTS + x) * inputs * width] = v; });
            }
    });
}

}  // namespace

// Buffers: the weights, and their packed form.
KERNEL(pack_weights, Styled) {
    auto chosen = arguments->doubles ? pack<Doubling> : pack<Same>;
    chosen(*arguments, static_cast<float*>(buffers[0]), static_cast<Vec*>(buffers[1]), *place);
    return nullptr;
}

// Tells whether packed weights are stale. Buffers: `*arguments` arrays, their lengths in 32-bit
// words, and a 64-bit sum of them all, in which every word counts by its place.
KERNEL(fingerprint, int64_t) {
    constexpr int64_t PIECE = 1 << 14, PARTS = 16;
    const int64_t arrays = *arguments, *lengths = static_cast<const int64_t*>(buffers[arrays]);
    std::atomic<uint64_t> total{0};
    parallel(*place, PARTS, [&](int64_t part) {
        uint64_t pieces = 0, own = 0;
        for (int64_t array = 0; array < arrays; array++)
            for (int64_t at = 0; at < lengths[array]; at += PIECE) {
                if (++pieces % PARTS != uint64_t(part)) continue;
                const uint32_t* words = static_cast<const uint32_t*>(buffers[array]) + at;
                const uint32_t count = std::min(PIECE, lengths[array] - at);
                uint32_t plain = 0, mixed = 0;
                for (uint32_t i = 0; i < count; i++) {
                    const uint32_t word = (words[i] ^ words[i] >> 15) * (2 * i + 0x9e3779b1u);
                    plain += word;
                    mixed += (word ^ word >> 13) * 0x85ebca6bu;
                }
                own += (uint64_t(mixed) << 32 | plain) * (2 * pieces + 0x9e3779b97f4a7c15u);
            }
        total += own;
    });
    *static_cast<uint64_t*>(buffers[arrays + 1]) = total;
    return nullptr;
}
