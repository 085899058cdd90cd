// A layer of the mapping network, with lrelu. It is here so that w does not depend on the batch.
#include "styled.h"

// Uses the buffers W, AFFINE and Y, as a styled layer would for `inputs` styles.
KERNEL(dense_layer, Styled) {
    constexpr int64_t GROUP = 32;
    const Styled& a = *arguments;
    const int64_t blocks = ceil_div(a.inputs, LANES);
    parallel(*place, ceil_div(a.images, GROUP), [&](int64_t job) {
        const int64_t count = std::min(GROUP, a.images - job * GROUP);
        Vec* y = static_cast<Vec*>(buffers[Y]) + job * GROUP * blocks;
        find_styles(y, a, buffers, job * GROUP, count);
        for (int64_t i = 0; i < count * blocks; i++) y[i] = leaky(y[i], 0.2f);
    });
    return nullptr;
}
