/* What the engine's C takes from the standard headers and from Cython. NVRTC has neither. */

typedef signed char int8_t;
typedef int int32_t;
typedef unsigned uint32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t;
/* A card counts faster in 32 bits. Offsets into the arrays of all trials are int64_t. */
typedef int Py_ssize_t;

#define NULL 0
#define restrict __restrict__
#define PY_LONG_LONG long long
#define CYTHON_UNUSED
#define CYTHON_FALLTHROUGH
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fc00000)
#define FLT_MAX 0x1.fffffep127f
#define FLT_MIN 0x1p-126f
#define FLT_EPSILON 0x1p-23f
#define DBL_MAX 0x1.fffffffffffffp1023
#define DBL_MIN 0x1p-1022
#define DBL_EPSILON 0x1p-52

/* A thread is one lane. */
#define FASTBP_SCALAR

/* An array stays in registers only if all that reads it is inlined and unrolled. */
#define inline __forceinline__
#if UNROLLED
#define UNROLL_LOOP _Pragma("unroll")
#else
#define UNROLL_LOOP
#endif
#define KEEP_LOOP _Pragma("unroll 1")
/* Philox is long, and runs once a trial. It is unrolled only where all else fits in registers. */
#if WEIGHTS <= 32
#define DRAWING_LOOP UNROLL_LOOP
#else
#define DRAWING_LOOP KEEP_LOOP
#endif

/* A larger network's unrolled loops fill the cache of instructions, so each stands once. */
#define COMPACT_CODE (WEIGHTS > 32)
/* Or the compiler would copy what is in shared memory to registers, and from there spill it. */
#if SHARED_VECS
#define read_weights_anew() asm volatile("" ::: "memory")
#endif

/* A pointer that converts to any other, as a pointer to void does in C. */
struct any_pointer {
    void *address;
    inline void operator=(void *other) { address = other; }
    template <typename T> inline operator T *() const { return (T *)address; }
};

static inline int64_t fetch_add(int64_t *counter, int64_t amount) {
    return (int64_t)atomicAdd((unsigned long long *)counter, (unsigned long long)amount);
}
