/* Philox4x64-10, a counter-based generator (Salmon, Moraes, Dror and Shaw, 2011). */
#ifndef FASTBP_PHILOX_H
#define FASTBP_PHILOX_H

#include <stdint.h>

static inline uint64_t high_product(uint64_t a, uint64_t b) {
#ifdef __SIZEOF_INT128__
    return (uint64_t)(((__uint128_t)a * b) >> 64);
#else
    uint64_t a_low = (uint32_t)a, a_high = a >> 32, b_low = (uint32_t)b, b_high = b >> 32;
    uint64_t cross = a_high * b_low + (a_low * b_low >> 32);
    return a_high * b_high + (cross >> 32) + ((a_low * b_high + (uint32_t)cross) >> 32);
#endif
}

/* Replaces the four words of a counter by four random words. */
static inline void philox(uint64_t seed, uint64_t words[4]) {
    const uint64_t first = 0xD2E7470EE14C6C93u, second = 0xCA5A826395121157u;
    uint64_t a = words[0], b = words[1], c = words[2], d = words[3], key[2] = {seed, 0};
    for (int round = 0; round < 10; round++) {
        uint64_t next_a = high_product(second, c) ^ b ^ key[0];
        uint64_t next_c = high_product(first, a) ^ d ^ key[1];
        b = second * c;
        d = first * a;
        a = next_a;
        c = next_c;
        key[0] += 0x9E3779B97F4A7C15u;
        key[1] += 0xBB67AE8584CAA73Bu;
    }
    words[0] = a, words[1] = b, words[2] = c, words[3] = d;
}

#endif
