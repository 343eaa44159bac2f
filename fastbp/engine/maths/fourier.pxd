# The Fourier transform of two blocks of 128 real samples, for convolution.
#
# It is written here because a library's would round differently on each CPU. The samples are a
# polynomial modulo z²⁵⁶ + 1. With z¹²⁸ = i they fold into 128 complex coefficients, and each stage
# splits z²ⁿ − r² into zⁿ − r and zⁿ + r. So all 128 bins are alike, and none lies at 0 Hz. A
# product of spectra is a convolution whose overflow wraps round, negated, into the first block.
#
# A spectrum holds its real parts and then its imaginary ones, in an order of its own.

from libc.math cimport sqrt

from fastbp.engine.maths.simd cimport (
    LANES, aligned_vec, apart, load_part, mul_add, mul_sub, real, splat, store_part,
    transpose_square, vec,
)

cdef enum:
    BLOCK = 128
    BLOCK_VECS = BLOCK // LANES
    # Four stages run down the columns of a 16 × 8 matrix, and three down those of its transpose.
    NARROW = (8 + LANES - 1) // LANES  # vectors in a row
    WIDE = 16 // LANES

cdef struct Complex:
    aligned_vec re, im

cdef struct Spectrum:
    aligned_vec re[BLOCK_VECS]
    aligned_vec im[BLOCK_VECS]

cdef struct Roots:
    # The r of each split, in a binary tree from index 1. The last three stages have a tree a row.
    real first[2][16]
    real last[2][8][16]


cdef inline Complex bin_of(const Spectrum* spectrum, Py_ssize_t v) noexcept nogil:
    return Complex(spectrum.re[v], spectrum.im[v])


cdef inline void set_bin(Spectrum* spectrum, Py_ssize_t v, Complex value) noexcept nogil:
    spectrum.re[v], spectrum.im[v] = value.re, value.im


cdef inline Complex plus_product(Complex c, Complex a, Complex b) noexcept nogil:
    return Complex(mul_sub(a.im, b.im, mul_add(a.re, b.re, c.re)),
                   mul_add(a.im, b.re, mul_add(a.re, b.im, c.im)))


cdef inline Complex against(Complex a, Complex b) noexcept nogil:
    """a times the conjugate of b"""
    return Complex(mul_add(a.im, b.im, a.re * b.re), mul_sub(a.re, b.im, a.im * b.re))


cdef inline vec squared(Complex a) noexcept nogil:
    return against(a, a).re


cdef inline void find_roots(Roots* roots) noexcept nogil:
    cdef double re[BLOCK]
    cdef double im[BLOCK]
    cdef double c, s, larger
    cdef int node, row, size = 1
    re[0], im[0] = 0, -1
    for node in range(1, BLOCK):
        c, s = re[node // 2], im[node // 2]
        if node & 1:
            c, s = -c, -s
        larger = sqrt((1 + max(c, -c)) / 2)
        re[node], im[node] = larger, s / (2 * larger)
        if c < 0:
            re[node], im[node] = im[node], re[node]
        if node < 16:
            roots.first[0][node], roots.first[1][node] = <real>re[node], <real>im[node]
        else:
            size *= 2 if node == 32 * size else 1
            row = node // size - 16
            roots.last[0][size + node % size][row] = <real>re[node]
            roots.last[1][size + node % size][row] = <real>im[node]


cdef inline void _butterfly(Complex* a, Complex* b, Complex root, bint back) noexcept nogil:
    cdef Complex first = a[0]
    if back:
        a[0] = Complex(first.re + b.re, first.im + b.im)
        b[0] = against(Complex(first.re - b.re, first.im - b.im), root)
    else:
        a[0] = plus_product(first, root, b[0])
        b[0] = Complex(mul_add(splat(2), first.re, -a.re), mul_add(splat(2), first.im, -a.im))


cdef inline void _stage(Complex* column, int rows, int splits, const Complex* roots,
                        bint back) noexcept nogil:
    cdef int j, split, half = rows // (2 * splits)
    for j in range(rows // 2):
        split = j // half
        _butterfly(column + split * half + j, column + (split + 1) * half + j,
                   roots[splits + split], back)


cdef inline void _three_stages(Complex* column, const Complex* roots, bint back) noexcept nogil:
    _stage(column, 8, 4 if back else 1, roots, back)
    _stage(column, 8, 2, roots, back)
    _stage(column, 8, 1 if back else 4, roots, back)


cdef inline void _first_stages(const Roots* roots, Complex* column, bint back) noexcept nogil:
    cdef Complex tree[8]
    cdef int half, node, size
    if not back:
        tree[1] = Complex(splat(roots.first[0][1]), splat(roots.first[1][1]))
        _stage(column, 16, 1, tree, back)
    for half in range(2):
        for node in range(1, 8):
            size = 4 if node >= 4 else 2 if node >= 2 else 1
            tree[node] = Complex(splat(roots.first[0][node + (1 + half) * size]),
                                 splat(roots.first[1][node + (1 + half) * size]))
        _three_stages(column + 8 * half, tree, back)
    if back:
        tree[1] = Complex(splat(roots.first[0][1]), splat(roots.first[1][1]))
        _stage(column, 16, 1, tree, back)


cdef inline void _last_stages(const Roots* roots, Py_ssize_t v, Complex* column,
                              bint back) noexcept nogil:
    cdef Complex tree[8]
    cdef int node
    for node in range(1, 8):
        tree[node] = Complex((<const vec*>roots.last[0][node])[v],
                             (<const vec*>roots.last[1][node])[v])
    _three_stages(column, tree, back)


cdef inline vec _load(const real* block, int row, Py_ssize_t v) noexcept nogil:
    if block == NULL:
        return splat(0)
    return load_part(block + 8 * row, 8) if LANES > 8 else (<const vec*>(block + 8 * row))[v]


cdef inline void _store(real* block, int row, Py_ssize_t v, vec value) noexcept nogil:
    if LANES > 8:
        store_part(block + 8 * row, value, 8)
    else:
        (<vec*>(block + 8 * row))[v] = value


cdef inline void _transpose(const vec* source, int rows, int vecs, vec* to,
                            int to_vecs) noexcept nogil:
    cdef int i, j
    for i in range(to_vecs):
        for j in range(vecs):
            transpose_square(<const real*>(source + i * LANES * vecs + j), vecs * LANES, rows,
                             <real*>(to + j * LANES * to_vecs + i), to_vecs * LANES)


cdef inline apart transform(const Roots* roots, const real* first, const real* second,
                            Spectrum* spectrum) noexcept nogil:
    """A block that is NULL holds zeros."""
    cdef aligned_vec tall[2][16 * NARROW]
    cdef aligned_vec wide[2][16 * WIDE]
    cdef Complex column[16]
    cdef Py_ssize_t v
    cdef int row
    for v in range(NARROW):
        for row in range(16):
            column[row] = Complex(_load(first, row, v), _load(second, row, v))
        _first_stages(roots, column, False)
        for row in range(16):
            tall[0][row * NARROW + v], tall[1][row * NARROW + v] = column[row].re, column[row].im
    for v in range(2):
        _transpose(tall[v], 16, NARROW, wide[v], WIDE)
    for v in range(WIDE):
        for row in range(8):
            column[row] = Complex(wide[0][row * WIDE + v], wide[1][row * WIDE + v])
        _last_stages(roots, v, column, False)
        for row in range(8):
            set_bin(spectrum, row * WIDE + v, column[row])


cdef inline apart transform_back(const Roots* roots, const Spectrum* spectrum, bint second,
                                 real* block) noexcept nogil:
    """Find the first block, or the second."""
    cdef aligned_vec tall[2][16 * NARROW]
    cdef aligned_vec wide[2][16 * WIDE]
    cdef Complex column[16]
    cdef Py_ssize_t v
    cdef int row
    for v in range(WIDE):
        for row in range(8):
            column[row] = bin_of(spectrum, row * WIDE + v)
        _last_stages(roots, v, column, True)
        for row in range(8):
            wide[0][row * WIDE + v], wide[1][row * WIDE + v] = column[row].re, column[row].im
    for v in range(2):
        _transpose(wide[v], 8, WIDE, tall[v], NARROW)
    for v in range(NARROW):
        for row in range(16):
            column[row] = Complex(tall[0][row * NARROW + v], tall[1][row * NARROW + v])
        _first_stages(roots, column, True)
        for row in range(16):
            _store(block, row, v,
                   splat(<real>1 / <real>BLOCK) * (column[row].im if second else column[row].re))
