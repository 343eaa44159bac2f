/* Counts the inputs that it tries, and those whose results differ from a plain division's.
 *
 * Launched on 2^20 threads, it tries every float, or 2^32 doubles of each of three kinds.
 */

static bool differs(vec a, vec b) { return bits_of(a) != bits_of(b) && (a == a || b == b); }

static int differences(vec x) {
    return differs(vec_tanh(x), plain::vec_tanh(x)) +
           differs(vec_logistic(x), plain::vec_logistic(x));
}

extern "C" __global__ void run_trials(uint64_t unused, uint64_t *counts) {
    uint64_t thread = blockIdx.x * blockDim.x + threadIdx.x, tried = 0, different = 0;
    for (uint64_t k = thread << 12; k < (thread + 1) << 12; k++, tried++) {
#ifdef FASTBP_FLOAT32
        different += differences(from_bits(k));
#else
        uint64_t any_bits = k * 0x9E3779B97F4A7C15ULL;
        double fraction = (int64_t)any_bits * 0x1p-63;
        different += differences(from_bits(any_bits));
        different += differences(25 * fraction);
        different += differences(-709 + fraction); /* where the logistic function is subnormal */
#endif
    }
    atomicAdd(counts, tried);
    atomicAdd(counts + 1, different);
}
