# Solving damped symmetric systems. Matrices are n by n, and only their upper triangles count.

from libc.math cimport sqrt
from libc.string cimport memset

from fastbp.engine.maths.simd cimport FROM_C, REAL_MAX, Product, multiply, real

cdef enum:
    PANEL = 24  # rows that share one pass over the rows above them


cdef inline void _add_products(real* factor, Py_ssize_t n, Py_ssize_t row, Py_ssize_t rows,
                               Py_ssize_t first) noexcept nogil:
    """Add to `rows` rows of U, from `row` on, what its rows `first` to `row` give to UᵀU."""
    cdef Product product = Product(
        rows=rows, columns=n - row, depth=row - first, a=factor + first * n + row, a_row=1,
        a_step=n, b=factor + first * n + row, b_row=n, c=factor + row * n + row, c_row=n,
        start=FROM_C)
    if row > first:
        multiply(&product)


cdef inline bint factorise(const real* matrix, real damping, Py_ssize_t n,
                           real* factor) noexcept nogil:
    """Find U with UᵀU = matrix + damping I, if there is one. `factor` needs a line of slack."""
    cdef Py_ssize_t i, j
    cdef real pivot
    memset(factor, 0, n * n * sizeof(real))
    for i in range(n):
        if i % PANEL == 0:
            _add_products(factor, n, i, min(<Py_ssize_t>PANEL, n - i), 0)
        _add_products(factor, n, i, 1, i - i % PANEL)
        pivot = matrix[i * n + i] + damping - factor[i * n + i]
        if not 0 < pivot <= REAL_MAX:
            return False
        pivot = <real>sqrt(pivot)
        factor[i * n + i] = pivot
        for j in range(i + 1, n):
            factor[i * n + j] = (matrix[i * n + j] - factor[i * n + j]) / pivot
    return True


cdef inline void solve(const real* factor, Py_ssize_t n, real* x) noexcept nogil:
    """Replace x by (UᵀU)⁻¹ x."""
    cdef Py_ssize_t i, j
    cdef real value
    for i in range(n):
        value = x[i] / factor[i * n + i]
        x[i] = value
        for j in range(i + 1, n):
            x[j] -= value * factor[i * n + j]
    for i in range(n - 1, -1, -1):
        value = x[i]
        for j in range(i + 1, n):
            value -= factor[i * n + j] * x[j]
        x[i] = value / factor[i * n + i]
