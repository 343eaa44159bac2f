/* Which targets this CPU and its operating system can run. */
#ifndef FASTBP_CPU_H
#define FASTBP_CPU_H

#if defined(__GNUC__) && defined(__x86_64__)
static inline int cpu_runs_avx2(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}
static inline int cpu_runs_avx512(void) {
    return cpu_runs_avx2() && __builtin_cpu_supports("avx512f") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}
#else
static inline int cpu_runs_avx2(void) { return 0; }
static inline int cpu_runs_avx512(void) { return 0; }
#endif

#endif
