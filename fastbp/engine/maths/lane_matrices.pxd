# Symmetric systems with one trial in each lane.
#
# A matrix has `size` rows of `size` vectors, a multiple of three, and only its lower triangle
# counts. The work goes in squares of three by three, whose sums stay in registers.

from fastbp.engine.maths.simd cimport (
    REAL_MAX, at_most, less, mask, mul_add, mul_sub, no_lanes, splat, vec,
)

cdef enum:
    SIDE = 3


cdef inline void _add_products(const vec* a, Py_ssize_t a_row, const vec* b, Py_ssize_t b_row,
                               Py_ssize_t depth, vec* square) noexcept nogil:
    """Add the products of three rows of `a` with three of `b`."""
    cdef vec across[SIDE]
    cdef vec down
    cdef Py_ssize_t t, i, j
    for t in range(depth):
        for j in range(SIDE):
            across[j] = b[j * b_row + t]
        for i in range(SIDE):
            down = a[i * a_row + t]
            for j in range(SIDE):
                square[i * SIDE + j] = mul_add(down, across[j], square[i * SIDE + j])


cdef inline void square_of(const vec* rows, Py_ssize_t size, Py_ssize_t depth, Py_ssize_t stride,
                           bint add, vec* matrix) noexcept nogil:
    """The products of `size` rows with one another. If `add`, they are added to the matrix."""
    cdef vec square[SIDE * SIDE]
    cdef vec* to
    cdef Py_ssize_t row, column, i, j
    for row from 0 <= row < size by SIDE:
        for column from 0 <= column <= row by SIDE:
            for i in range(SIDE * SIDE):
                square[i] = splat(0)
            _add_products(rows + row * stride, stride, rows + column * stride, stride, depth,
                          square)
            for i in range(SIDE):
                to = matrix + (row + i) * size + column
                for j in range(SIDE):
                    to[j] = to[j] + square[i * SIDE + j] if add else square[i * SIDE + j]


cdef inline Py_ssize_t factor_vecs(Py_ssize_t size) noexcept nogil:
    """L, then D, its inverse, and three rows of -LD."""
    return (size + 2 + SIDE) * size


cdef inline void _remainder(const vec* matrix, const vec* factor, Py_ssize_t size, Py_ssize_t row,
                            Py_ssize_t column, vec* square) noexcept nogil:
    """A square of the matrix, less what the earlier columns of LDLᵀ give it."""
    cdef Py_ssize_t i, j
    for i in range(SIDE):
        for j in range(SIDE):
            square[i * SIDE + j] = matrix[(row + i) * size + column + j]
    _add_products(factor + row * size, size, factor + (size + 2) * size, size, column, square)


cdef inline mask factorise_columns(const vec* matrix, vec damping, Py_ssize_t size,
                                   Py_ssize_t column, vec* factor) noexcept nogil:
    """Three more columns of LDLᵀ = matrix + damping I. Says where their pivots are positive."""
    cdef vec* d = factor + size * size
    cdef vec* inverse = d + size
    cdef vec* scaled = inverse + size
    cdef vec* to = factor + column * size + column
    cdef vec s[SIDE * SIDE]
    cdef vec first, second, third, l10, l20, l21, x, y
    cdef Py_ssize_t row, i, t
    cdef mask positive = ~no_lanes()
    for t in range(column):
        for i in range(SIDE):
            scaled[i * size + t] = -d[t] * factor[(column + i) * size + t]

    _remainder(matrix, factor, size, column, column, s)
    d[column] = s[0] + damping
    inverse[column] = first = splat(1) / d[column]
    to[size] = l10 = s[3] * first
    to[2 * size] = l20 = s[6] * first
    d[column + 1] = mul_sub(l10, s[3], s[4] + damping)
    inverse[column + 1] = second = splat(1) / d[column + 1]
    y = mul_sub(l10, s[6], s[7])
    to[2 * size + 1] = l21 = y * second
    d[column + 2] = mul_sub(l21, y, mul_sub(l20, s[6], s[8] + damping))
    inverse[column + 2] = third = splat(1) / d[column + 2]
    for i in range(SIDE):
        positive = positive & less(splat(0), d[column + i]) & at_most(d[column + i],
                                                                      splat(REAL_MAX))

    for row from column + SIDE <= row < size by SIDE:
        _remainder(matrix, factor, size, row, column, s)
        for i in range(SIDE):
            to, x = factor + (row + i) * size + column, s[i * SIDE]
            y = mul_sub(l10, x, s[i * SIDE + 1])
            to[0], to[1] = x * first, y * second
            to[2] = mul_sub(l21, y, mul_sub(l20, x, s[i * SIDE + 2])) * third
    return positive


cdef inline void substitute_down(const vec* factor, Py_ssize_t size, Py_ssize_t row,
                                 vec* x) noexcept nogil:
    """Three more entries of L⁻¹x, from the top."""
    cdef const vec* rows = factor + row * size
    cdef vec a = x[row], b = x[row + 1], c = x[row + 2]
    cdef Py_ssize_t t
    for t in range(row):
        a = mul_sub(rows[t], x[t], a)
        b = mul_sub(rows[size + t], x[t], b)
        c = mul_sub(rows[2 * size + t], x[t], c)
    x[row] = a
    x[row + 1] = b = mul_sub(rows[size + row], a, b)
    x[row + 2] = mul_sub(rows[2 * size + row + 1], b, mul_sub(rows[2 * size + row], a, c))


cdef inline void substitute_up(const vec* factor, Py_ssize_t size, Py_ssize_t row,
                               vec* x) noexcept nogil:
    """Three more entries of (DLᵀ)⁻¹x, from the bottom."""
    cdef const vec* inverse = factor + (size + 1) * size + row
    cdef const vec* columns = factor + row
    cdef vec a = x[row] * inverse[0], b = x[row + 1] * inverse[1], c = x[row + 2] * inverse[2]
    cdef Py_ssize_t t
    for t in range(size - 1, row + 2, -1):
        a = mul_sub(columns[t * size], x[t], a)
        b = mul_sub(columns[t * size + 1], x[t], b)
        c = mul_sub(columns[t * size + 2], x[t], c)
    columns += (row + 1) * size
    x[row + 2] = c
    x[row + 1] = b = mul_sub(columns[size + 1], c, b)
    x[row] = mul_sub(columns[0], b, mul_sub(columns[size], c, a))
