/* exp, tanh, logistic and log1p on vectors, within 4 ulp, from arithmetic alone.
 *
 * With x = k ln 2 + r and |r| <= ln 2 / 2, exp(x) = 2^k (Q + P) / (Q - P), where P / Q is a
 * near-minimax fit of tanh(r / 2), P odd and Q even. tanh and logistic need a division anyway, so
 * the fraction costs them nothing, and it needs half the terms of a polynomial and no table.
 */
#ifndef FASTBP_VECTOR_MATH_H
#define FASTBP_VECTOR_MATH_H

#include "simd.h"

#define MANTISSA_BITS BY_PRECISION(23, 52)
#define EXPONENT_BIAS BY_PRECISION(127, 1023)
/* Adding this rounds to an integer k, and leaves k's biased exponent in the lowest bits. */
#define ROUNDER (BY_PRECISION(0x1.8p23f, 0x1.8p52) + EXPONENT_BIAS)
#define LOG2_E 1.4426950408889634
#define LN2 0.6931471805599453
/* ln 2 in two parts; the first times any exponent is exact. */
#define LN2_HIGH BY_PRECISION(0x1.62e4p-1f, 0x1.62e42feep-1)
#define LN2_LOW BY_PRECISION(1.4286068203094173e-06f, 0x1.a39ef35793c76p-33)

INLINE vec clamp(vec x, real low, real high) {
    return maximum(splat(low), minimum(splat(high), x));
}

INLINE vec power_of_two(vec rounded) { return from_bits(bits_of(rounded) << MANTISSA_BITS); }

/* Q = 1 + z (Q1 + Q2 z) and P = r (1/2 + z (P1 + P2 z)), where z = r^2. Single precision needs
 * no second term. `stretch` says that the caller's z is r^2 / stretch; it folds into the constants. */
INLINE vec even_part(vec z, double stretch) {
#ifdef FASTBP_FLOAT32
    vec slope = splat(0.09998000603704428 * stretch);
#else
    vec slope = mul_add(z, splat(0.0009917694911780448 * stretch * stretch),
                        splat(0.11110817074721861 * stretch));
#endif
    return mul_add(z, slope, splat(1));
}

INLINE vec odd_slope(vec z, double stretch, double factor) {
#ifdef FASTBP_FLOAT32
    (void)z;
    return splat(0.008323367245944024 * stretch * factor);
#else
    return mul_add(z, splat(3.304429772947963e-05 * stretch * stretch * factor),
                   splat(0.013887418706943365 * stretch * factor));
#endif
}

INLINE vec odd_part_over_r(vec z) { return mul_add(z, odd_slope(z, 1, 1), splat(0.5)); }

INLINE vec remainder_of(vec x, vec k) {
    return mul_sub(k, splat(LN2_LOW), mul_sub(k, splat(LN2_HIGH), x));
}

INLINE vec vec_exp(vec x) {
    x = clamp(x, BY_PRECISION(-105, -746), BY_PRECISION(89, 710));
    vec k = mul_add(x, splat(LOG2_E), splat(ROUNDER)) - splat(ROUNDER);
    vec r = remainder_of(x, k), z = r * r;
    vec p = r * odd_part_over_r(z);
    vec fraction = splat(1) + (p + p) / (even_part(z, 1) - p);
    /* 2^k in two factors, so that overflow and subnormal results round properly. */
    vec half = mul_add(k, splat(0.5), splat(ROUNDER));
    vec rest = (k - (half - splat(ROUNDER))) + splat(ROUNDER);
    return fraction * power_of_two(half) * power_of_two(rest);
}

/* With 2|x| = k ln 2 + r and h = (2^k - 1) / 2, tanh |x| = (h (Q + P) + P) / (h (Q + P) + Q). */
INLINE vec vec_tanh(vec x) {
    vec size = minimum(splat(BY_PRECISION(10, 20)), absolute(x));
    vec rounded = mul_add(size, splat(2 * LOG2_E), splat(ROUNDER - 1));
    /* One part of ln 2 is enough: its error grows with k more slowly than tanh flattens. */
    vec half_r = mul_sub(rounded - splat(ROUNDER - 1), splat(LN2 / 2), size), z = half_r * half_r;
    vec p = mul_add(half_r * z, odd_slope(z, 4, 2), half_r), q = even_part(z, 4);
    vec h = power_of_two(rounded) - splat(0.5), sum = q + p;
    return with_sign_of(x, moderate_quotient(mul_add(h, sum, p), mul_add(h, sum, q)));
}

/* Results below the smallest normal number may come out as zero. */
INLINE vec vec_logistic(vec x) {
    x = clamp(x, BY_PRECISION(-88.75, -709.9), 40);
    vec rounded = mul_sub(x, splat(LOG2_E), splat(ROUNDER));
    vec r = remainder_of(x, splat(ROUNDER) - rounded), z = r * r;
    vec p = odd_part_over_r(z), q = even_part(z, 1);
    vec rising = mul_add(r, p, q), falling = mul_sub(r, p, q);
    return small_quotient(rising, mul_add(power_of_two(rounded), falling, rising));
}

/* log(1 + u) for finite u >= 0, or NaN for NaN. */
INLINE vec vec_log1p(vec u) {
    vec x = splat(1) + u;
    /* x = 2^k m with m in [sqrt(1/2), sqrt(2)), and log m = 2 atanh((m - 1) / (m + 1)). */
    bits exponent = (bits_of(x) - bits_of(splat(0.7071067811865476))) >> MANTISSA_BITS;
    vec k = from_bits(bits_of(splat(ROUNDER)) + exponent) - splat(ROUNDER);
    vec f = from_bits(bits_of(x) - (exponent << MANTISSA_BITS)) - splat(1);
    vec s = f / (f + splat(2)), z = s * s, series = splat(0);
    UNROLL for (int n = BY_PRECISION(9, 21); n >= 3; n -= 2)
        series = mul_add(series, z, splat(2.0 / n));
    vec lost = mul_add(k, splat(LN2_LOW), (u - (x - splat(1))) / x);
    return mul_add(k, splat(LN2_HIGH), f + mul_sub(s, mul_sub(series, z, f), lost));
}

#endif
