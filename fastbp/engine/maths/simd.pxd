# The headers of csrc/, which document each name. The typedefs are stand-ins: the build sets them.
# Compare vectors with `less` and its kin, never with `<`, and wrap constants in `splat`.

cdef extern from "simd.h" nogil:
    ctypedef double real
    ctypedef double vec
    ctypedef vec aligned_vec
    ctypedef long mask
    ctypedef void flattened "FLATTENED"
    ctypedef void apart "APART"

    enum:
        LANES
        LINE_REALS
        LINE_VECS
        HAS_FMA
        COMPACT_CODE
    const real REAL_MAX
    const real REAL_TINY
    const real REAL_EPSILON

    vec splat(real x) noexcept
    vec absolute(vec v) noexcept
    vec with_sign_of(vec v, vec size) noexcept
    vec mul_add(vec a, vec b, vec c) noexcept
    vec mul_sub(vec a, vec b, vec c) noexcept
    vec square_root(vec v) noexcept
    vec minimum(vec a, vec b) noexcept
    vec maximum(vec a, vec b) noexcept
    mask less(vec a, vec b) noexcept
    mask at_most(vec a, vec b) noexcept
    mask equal(vec a, vec b) noexcept
    vec where(mask m, vec yes, vec no) noexcept
    unsigned lanes_of(mask m) noexcept
    real lane_of(vec v, int lane) noexcept
    vec load_part(const real* source, int count) noexcept
    void store_part(real* to, vec v, int count) noexcept
    vec sum_lanes(vec v) noexcept
    void prefetch(const vec* line) noexcept
    void read_weights_anew() noexcept

cdef extern from "vector_math.h" nogil:
    vec clamp(vec x, real low, real high) noexcept
    vec vec_exp(vec x) noexcept
    vec vec_tanh(vec x) noexcept
    vec vec_logistic(vec x) noexcept
    vec vec_log1p(vec u) noexcept

cdef extern from "tile.h" nogil:
    ctypedef enum Start:
        FROM_ZERO, FROM_C, FROM_BIAS

    ctypedef struct Product:
        Py_ssize_t rows, columns, depth
        const real* a
        Py_ssize_t a_row, a_step
        const real* b
        Py_ssize_t b_row
        real* c
        Py_ssize_t c_row
        Start start

    void multiply(const Product* product) noexcept
    void multiply_pairs(const vec* a, Py_ssize_t rows, const vec* b, Py_ssize_t columns,
                        Py_ssize_t stride, Py_ssize_t vecs, vec* sums) noexcept
    void transpose_square(const real* source, Py_ssize_t source_row, Py_ssize_t rows, real* to,
                          Py_ssize_t to_row) noexcept
    void transpose(const real* source, Py_ssize_t source_row, Py_ssize_t rows, Py_ssize_t columns,
                   real* to, Py_ssize_t to_row) noexcept


cdef inline mask is_finite(vec v) noexcept nogil:
    return at_most(absolute(v), splat(REAL_MAX))


cdef inline mask no_lanes() noexcept nogil:
    return less(splat(0), splat(0))


cdef inline int lowest_lane(unsigned lanes) noexcept nogil:
    """The first of these `lanes_of`, found without a branch."""
    cdef unsigned bit = lanes & (0u - lanes) & ((1u << LANES) - 1)
    return (((bit & 0xAAAAu) != 0) + 2 * ((bit & 0xCCCCu) != 0) + 4 * ((bit & 0xF0F0u) != 0)
            + 8 * ((bit & 0xFF00u) != 0))


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t multiple) noexcept nogil:
    return (count + multiple - 1) // multiple * multiple
