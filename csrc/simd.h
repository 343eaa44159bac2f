/* The vector type and its primitives: the only place that knows an instruction set.
 *
 * `real` is double, or float under FASTBP_FLOAT32. `vec` holds LANES of them, at the widest width
 * that the compiler's flags allow, and takes + - * / as a number does. `mask` holds one truth per
 * lane and takes & | ~. Each primitive rounds alike on every target, bar `mul_add` without FMA.
 */
#ifndef FASTBP_SIMD_H
#define FASTBP_SIMD_H

#include <float.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef FASTBP_FLOAT32
typedef float real;
typedef uint32_t real_bits;
typedef int32_t real_truth;
#define REAL_BYTES 4
#define BY_PRECISION(single, dual) single
#else
typedef double real;
typedef uint64_t real_bits;
typedef int64_t real_truth;
#define REAL_BYTES 8
#define BY_PRECISION(single, dual) dual
#endif
#define REAL_MAX BY_PRECISION(FLT_MAX, DBL_MAX)
#define REAL_TINY BY_PRECISION(FLT_MIN, DBL_MIN)
#define REAL_EPSILON BY_PRECISION(FLT_EPSILON, DBL_EPSILON)

#if defined(__GNUC__)
#define INLINE static inline __attribute__((always_inline))
#define NOINLINE static __attribute__((noinline, unused))
/* The result type of a function into which all that it calls is inlined. */
#define FLATTENED __attribute__((flatten)) void
/* And of one that is never inlined. */
#define APART __attribute__((noinline)) void
#ifdef __clang__
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 16")
#endif
#else
#define INLINE static inline
#define NOINLINE static
#define FLATTENED void
#define APART void
#ifdef __CUDA_ARCH__
#define UNROLL _Pragma("unroll")
#else
#define UNROLL
#endif
#endif

/* For a GPU; see cuda_prelude.h. */
#ifndef COMPACT_CODE
#define COMPACT_CODE 0
#endif
#ifndef read_weights_anew
#define read_weights_anew()
#endif

#if defined(FASTBP_SCALAR) || !defined(__GNUC__)
#define SIMD_SCALAR
#define VEC_BYTES REAL_BYTES
#elif defined(__AVX512F__)
#include <immintrin.h>
#define SIMD_AVX512
#define VEC_BYTES 64
#define X86(name) BY_PRECISION(_mm512_##name##_ps, _mm512_##name##_pd)
#elif defined(__AVX2__) && defined(__FMA__)
#include <immintrin.h>
#define SIMD_AVX2
#define VEC_BYTES 32
#define X86(name) BY_PRECISION(_mm256_##name##_ps, _mm256_##name##_pd)
#elif defined(__SSE2__)
#include <emmintrin.h>
#define VEC_BYTES 16
#define X86(name) BY_PRECISION(_mm_##name##_ps, _mm_##name##_pd)
#elif defined(__aarch64__)
#include <arm_neon.h>
#define SIMD_NEON
#define VEC_BYTES 16
#define NEON(name) BY_PRECISION(name##_f32, name##_f64)
#define NATIVE(v) ((BY_PRECISION(float32x4_t, float64x2_t))(v))
#else
#define SIMD_SCALAR
#define VEC_BYTES REAL_BYTES
#endif

#if defined(__FMA__) || defined(__aarch64__)
#define HAS_FMA 1
#else
#define HAS_FMA 0
#endif

/* Sums across lanes are laid out by 64-byte lines, so their order is the same at every width. */
#define LANES (VEC_BYTES / REAL_BYTES)
#define LINE_REALS (64 / REAL_BYTES)
#define LINE_VECS (64 / VEC_BYTES)

#ifdef SIMD_SCALAR
typedef real vec, aligned_vec;
typedef real_bits bits;
typedef int mask;
#else
/* Aligned to `real` only, so any real* may be read as a vec*, and Python objects may hold one. */
typedef real vec __attribute__((vector_size(VEC_BYTES), aligned(REAL_BYTES)));
/* For fields of hot structs in aligned memory, which should not straddle cache lines. */
typedef real aligned_vec __attribute__((vector_size(VEC_BYTES)));
typedef real_bits bits __attribute__((vector_size(VEC_BYTES), aligned(REAL_BYTES)));
#ifdef SIMD_AVX512
typedef BY_PRECISION(__mmask16, __mmask8) mask;
#else
typedef real_truth mask __attribute__((vector_size(VEC_BYTES)));
#endif
#endif

INLINE bits bits_of(vec v) { bits b; memcpy(&b, &v, sizeof b); return b; }
INLINE vec from_bits(bits b) { vec v; memcpy(&v, &b, sizeof v); return v; }
INLINE vec splat(real x) { vec zero = {0}; return x - zero; }

#define SIGN_BIT ((real_bits)1 << (8 * REAL_BYTES - 1))
INLINE vec absolute(vec v) { return from_bits(bits_of(v) & ~SIGN_BIT); }
/* Needs size >= 0. */
INLINE vec with_sign_of(vec v, vec size) {
    return from_bits(bits_of(size) | (bits_of(v) & SIGN_BIT));
}

/* a * b + c */
INLINE vec mul_add(vec a, vec b, vec c) {
#if !HAS_FMA
    return a * b + c;
#elif defined(X86)
    return X86(fmadd)(a, b, c);
#elif defined(SIMD_NEON)
    return (vec)NEON(vfmaq)(NATIVE(c), NATIVE(a), NATIVE(b));
#else
    return BY_PRECISION(fmaf, fma)(a, b, c);
#endif
}

/* c - a * b */
INLINE vec mul_sub(vec a, vec b, vec c) {
#if HAS_FMA && defined(X86)
    return X86(fnmadd)(a, b, c);
#else
    return mul_add(-a, b, c);
#endif
}

/* Two ways to write a / b for operands of a known range. Both round as `/` does.
 *
 * A card divides by Newton's method, and then branches to mend the results of extreme operands.
 * That branch keeps neighbouring divisions from overlapping, so these take its steps without it.
 */
#ifdef __CUDA_ARCH__
/* For a normal 1 / b, and an `a` that is at least 2^-60 unless b is 1. */
INLINE vec moderate_quotient(vec a, vec b) {
    real inverse;
#ifdef FASTBP_FLOAT32
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(b));
#else
    asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(inverse) : "d"(b));
    inverse = __hiloint2double(__double2hiint(inverse), 1);
    real error = fma(-b, inverse, 1.0);
    inverse = fma(inverse, fma(error, error, error), inverse);
#endif
    inverse = fma(inverse, fma(-b, inverse, (real)1), inverse);
    real estimate = a * inverse;
    return fma(inverse, fma(-b, estimate, a), estimate);
}

/* For an `a` near 1, and any b from there to infinity. */
INLINE vec small_quotient(vec a, vec b) {
    real eighth = 0.125; /* keeps the inverse normal */
    real quotient = moderate_quotient(a * eighth, b * eighth);
    return b > REAL_MAX ? 0 : quotient;
}
#else
INLINE vec moderate_quotient(vec a, vec b) { return a / b; }
INLINE vec small_quotient(vec a, vec b) { return a / b; }
#endif

INLINE vec square_root(vec v) {
#if defined(X86)
    return X86(sqrt)(v);
#elif defined(SIMD_NEON)
    return (vec)NEON(vsqrtq)(NATIVE(v));
#else
    return BY_PRECISION(sqrtf, sqrt)(v);
#endif
}

/* Comparisons with NaN are false. `lanes_of` has bit i set where lane i is true. */
#if defined(SIMD_AVX512)
#define COMPARE(a, b, op, code) BY_PRECISION(_mm512_cmp_ps_mask, _mm512_cmp_pd_mask)(a, b, code)
INLINE vec where(mask m, vec yes, vec no) { return X86(mask_blend)(m, no, yes); }
INLINE unsigned lanes_of(mask m) { return m; }
#elif defined(SIMD_SCALAR)
#define COMPARE(a, b, op, code) (-(a op b))
INLINE vec where(mask m, vec yes, vec no) { return m ? yes : no; }
INLINE unsigned lanes_of(mask m) { return m & 1; }
#else
#define COMPARE(a, b, op, code) ((mask)(a op b))
INLINE vec where(mask m, vec yes, vec no) {
#ifdef SIMD_AVX2
    return X86(blendv)(no, yes, (vec)m);
#else
    return (vec)((m & (mask)yes) | (~m & (mask)no));
#endif
}
INLINE unsigned lanes_of(mask m) {
#ifdef X86
    return X86(movemask)((vec)m);
#else
    unsigned lanes = 0;
    UNROLL for (int i = 0; i < LANES; i++) lanes |= (unsigned)(m[i] & 1) << i;
    return lanes;
#endif
}
#endif
INLINE mask less(vec a, vec b) { return COMPARE(a, b, <, _CMP_LT_OQ); }
INLINE mask at_most(vec a, vec b) { return COMPARE(a, b, <=, _CMP_LE_OQ); }
INLINE mask equal(vec a, vec b) { return COMPARE(a, b, ==, _CMP_EQ_OQ); }

/* Both give b where either is NaN. */
#ifdef X86
INLINE vec minimum(vec a, vec b) { return X86(min)(a, b); }
INLINE vec maximum(vec a, vec b) { return X86(max)(a, b); }
#else
INLINE vec minimum(vec a, vec b) { return where(less(a, b), a, b); }
INLINE vec maximum(vec a, vec b) { return where(less(b, a), a, b); }
#endif

INLINE real lane_of(vec v, int lane) {
#ifdef SIMD_SCALAR
    (void)lane;
    return v;
#else
    return v[lane];
#endif
}

/* The first `count` lanes from or to memory, 0 < count <= LANES; the others load as zero. */
#ifdef SIMD_AVX2
INLINE __m256i first_lanes(int count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(count * (REAL_BYTES / 4)),
                              _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}
#endif
INLINE vec load_part(const real *from, int count) {
#if defined(SIMD_AVX512)
    return X86(maskz_loadu)((mask)((1u << count) - 1), from);
#elif defined(SIMD_AVX2)
    return X86(maskload)(from, first_lanes(count));
#else
    real lanes[LANES];
    UNROLL for (int i = 0; i < LANES; i++) lanes[i] = i < count ? from[i] : 0;
    return *(vec *)lanes;
#endif
}
INLINE void store_part(real *to, vec v, int count) {
#if defined(SIMD_AVX512)
    X86(mask_storeu)(to, (mask)((1u << count) - 1), v);
#elif defined(SIMD_AVX2)
    X86(maskstore)(to, first_lanes(count), v);
#else
    UNROLL for (int i = 0; i < LANES; i++) if (i < count) to[i] = lane_of(v, i);
#endif
}

/* A hint that this line will be read soon. */
INLINE void prefetch(const vec *line) {
#ifdef __GNUC__
    __builtin_prefetch(line, 0, 2);
    __asm__ volatile(""); /* or GCC drops a loop of nothing but hints */
#else
    (void)line;
#endif
}

/* SHUFFLE(a, b, PICK, x): lane i of the result is lane PICK(i, x) of a followed by b. */
#if LANES == 2
#define EACH_LANE(F, x) F(0, x), F(1, x)
#elif LANES == 4
#define EACH_LANE(F, x) F(0, x), F(1, x), F(2, x), F(3, x)
#elif LANES == 8
#define EACH_LANE(F, x) F(0, x), F(1, x), F(2, x), F(3, x), F(4, x), F(5, x), F(6, x), F(7, x)
#elif LANES == 16
#define EACH_LANE(F, x)                                                              \
    F(0, x), F(1, x), F(2, x), F(3, x), F(4, x), F(5, x), F(6, x), F(7, x), F(8, x), \
        F(9, x), F(10, x), F(11, x), F(12, x), F(13, x), F(14, x), F(15, x)
#endif
#ifdef __clang__
#define SHUFFLE(a, b, PICK, x) __builtin_shufflevector(a, b, EACH_LANE(PICK, x))
#else
#define SHUFFLE(a, b, PICK, x) __builtin_shuffle(a, b, (bits){EACH_LANE(PICK, x)})
#endif
#define ACROSS(i, distance) ((i) ^ (distance))

/* The sum of all lanes, in every lane: the upper half is added to the lower until one is left. */
INLINE vec sum_lanes(vec v) {
#if LANES > 8
    v += SHUFFLE(v, v, ACROSS, 8);
#endif
#if LANES > 4
    v += SHUFFLE(v, v, ACROSS, 4);
#endif
#if LANES > 2
    v += SHUFFLE(v, v, ACROSS, 2);
#endif
#if LANES > 1
    v += SHUFFLE(v, v, ACROSS, 1);
#endif
    return v;
}

#endif
