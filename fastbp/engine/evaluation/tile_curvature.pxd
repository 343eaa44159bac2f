# The Gauss–Newton matrix in the tile layout: JᵀJ, plus the penalty on the diagonal.

from libc.string cimport memset

cimport fastbp.engine.evaluation.tiles as tiles
cimport fastbp.engine.network.loss as losses
from fastbp.engine.evaluation.problem cimport Problem
from fastbp.engine.evaluation.workspace cimport Workspace, inputs_of
from fastbp.engine.maths.simd cimport (
    FROM_C, LANES, Product, multiply, real, round_up, transpose, vec,
)
from fastbp.engine.network.outputs cimport Outputs, finish
from fastbp.engine.network.shape cimport Layer

cdef enum:
    STRIP = 48  # rows of the matrix that skip the lower triangle together


cdef inline Py_ssize_t jacobian_reals(const Problem* problem) noexcept nogil:
    return 2 * problem.block_rows * round_up(problem.shape.weights, LANES)


cdef inline void _fill_jacobian(const Problem* problem, Workspace* work, const real* weights,
                                tiles.Block block, real* jacobian) noexcept nogil:
    """Backpropagate the output deltas, keeping each row's gradient apart."""
    cdef int level
    cdef Layer layer
    cdef Py_ssize_t unit, i, v, span = problem.span
    cdef const vec* inputs
    cdef vec* column
    for level in range(problem.shape.depth - 1, -1, -1):
        layer = problem.shape.layers[level]
        inputs = inputs_of(work, block.data, level)
        for unit in range(layer.units):
            for i in range(layer.columns):
                column = <vec*>jacobian + (layer.offset + unit * layer.columns + i) * span
                for v in range(block.vecs):
                    column[v] = work.deltas[level % 2][unit * span + v] * inputs[i * span + v]
        if level:
            tiles.backward(problem, work, weights, block, level)


cdef inline void _add_square(const Problem* problem, Py_ssize_t rows,
                             real* jacobian, real* matrix) noexcept nogil:
    cdef Py_ssize_t start = 0, n = problem.shape.weights, padded = round_up(n, LANES)
    cdef real* by_row = jacobian + jacobian_reals(problem) // 2
    cdef Product product
    transpose(jacobian, problem.block_rows, n, rows, by_row, padded)
    while start < n:
        product = Product(
            rows=min(<Py_ssize_t>STRIP, n - start), columns=n - start, depth=rows,
            a=jacobian + start * problem.block_rows, a_row=problem.block_rows, a_step=1,
            b=by_row + start, b_row=padded, c=matrix + start * n + start, c_row=n, start=FROM_C)
        multiply(&product)
        start += STRIP


cdef inline void gauss_newton(const Problem* problem, Workspace* work, const real* weights,
                              real* jacobian, real* matrix) noexcept nogil:
    """Write the upper triangle of the square `matrix`. `jacobian` has `jacobian_reals`."""
    cdef Py_ssize_t index, k, n = problem.shape.weights
    cdef tiles.Block block
    cdef Outputs out
    memset(matrix, 0, n * n * sizeof(real))
    for index in range(problem.training.count):
        block = tiles.open_block(problem, &problem.training, index)
        out = tiles.forward(problem, work, weights, block)
        finish(&out)
        for k in range(out.units):
            losses.curvature_factor(problem.loss, &out, k,
                                    work.deltas[(problem.shape.depth - 1) % 2])
            _fill_jacobian(problem, work, weights, block, jacobian)
            _add_square(problem, block.rows, jacobian, matrix)
    if problem.decay != NULL:
        for k in range(n):
            matrix[k * n + k] += (<const real*>problem.decay)[k]
