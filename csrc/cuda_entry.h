/* The function that a card launches. */

static_assert(sizeof(Scalars) <= SAVED_SCALARS * sizeof(vec), "job.pxd has too few SAVED_SCALARS");

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)
    run_trials(const Job job, const real *__restrict__ common_rows) {
    /* With an odd length, neighbouring threads use different banks. */
    __shared__ vec shared[BLOCK_THREADS][SHARED_VECS | 1];
    int64_t thread = (int64_t)blockIdx.x * BLOCK_THREADS + threadIdx.x;
    if (thread < job.threads) run_thread(&job, common_rows, shared[threadIdx.x], thread);
}
