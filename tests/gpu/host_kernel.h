/* What CUDA gives a kernel, for a C++ compiler of the host. The shipped source follows this. */

#undef __GNUC__ /* as under NVRTC */
#define __global__
#define __device__
#define __shared__ static
#define __forceinline__ __inline__
#define __launch_bounds__(threads)
#define __trap __builtin_trap
#define isfinite __builtin_isfinite
#define isnan __builtin_isnan
#define fma __builtin_fma
#define fmaf __builtin_fmaf
#define fmod __builtin_fmod
#define fmodf __builtin_fmodf
#define sqrt __builtin_sqrt
#define sqrtf __builtin_sqrtf
#define memcpy __builtin_memcpy
#define memset __builtin_memset

typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;

static struct { unsigned x; } blockIdx, threadIdx;

static float __int_as_float(int bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static unsigned long long atomicAdd(unsigned long long *counter, unsigned long long amount) {
    *counter += amount;
    return *counter - amount;
}

/* Runs the threads one after another, from the last, since a card keeps to no order. */
#define DEFINE_LAUNCH                                                                \
    extern "C" void launch(unsigned blocks, unsigned threads, void **arguments) {    \
        for (blockIdx.x = blocks; blockIdx.x--;)                                     \
            for (threadIdx.x = threads; threadIdx.x--;)                              \
                run_trials(*(Job *)arguments[0], *(const real **)arguments[1]);      \
    }
