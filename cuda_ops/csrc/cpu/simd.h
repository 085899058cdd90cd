// Vectors as wide as the compiler's target has them, and the types that tensors are stored in.
#pragma once
#include <cstdint>
#include <cstring>

#if defined(__AVX512F__)
constexpr int LANES = 16, REGISTERS = 32;
#elif defined(__AVX2__)
constexpr int LANES = 8, REGISTERS = 16;
#elif defined(__aarch64__)
constexpr int LANES = 4, REGISTERS = 32;
#else
constexpr int LANES = 4, REGISTERS = 16;
#endif

typedef float Vec __attribute__((vector_size(4 * LANES), may_alias));

#define INLINE inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

INLINE int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

// These two keep a NaN, as torch does.
template <class V>
INLINE V clamped(V v, V limit) {
    v = v > limit ? limit : v;
    return v < -limit ? -limit : v;
}

template <class V>
INLINE V leaky(V v, float slope) {
    return v > 0 ? v : v * slope;
}

struct BFloat16 {
    uint16_t bits;
};

INLINE float widened(float value) { return value; }

INLINE float widened(BFloat16 value) {
    uint32_t bits = uint32_t(value.bits) << 16;
    float wide;
    std::memcpy(&wide, &bits, 4);
    return wide;
}

INLINE void put(float& place, float value) { place = value; }

INLINE void put(BFloat16& place, float value) {
    uint32_t bits;
    std::memcpy(&bits, &value, 4);
    place.bits = value == value ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16 : 0x7fc0;  // to even
}
