# The Gauss–Newton matrix of a task in the tile layout: JᵀJ, plus the penalty on the diagonal.

from libc.string cimport memset

cimport fastbp.engine.losses as losses
cimport fastbp.engine.tiles as tiles
from fastbp.engine.simd cimport FROM_C, LANES, Product, multiply, real, round_up, transpose, vec
from fastbp.engine.task cimport Layer, Task, count_blocks
from fastbp.engine.workspace cimport Workspace, inputs_of

cdef enum:
    STRIP = 48  # rows of the matrix that skip the lower triangle together


cdef inline Py_ssize_t jacobian_reals(const Task* task) noexcept nogil:
    return 2 * task.block_rows * round_up(task.shape.weights, LANES)


cdef inline void _fill_jacobian(const Task* task, Workspace* work, const real* weights,
                                tiles.Block block) noexcept nogil:
    """Backpropagate the output deltas, keeping each row's gradient apart."""
    cdef int level
    cdef Layer layer
    cdef Py_ssize_t unit, i, v, span = task.span
    cdef const vec* inputs
    cdef vec* column
    for level in range(task.shape.depth - 1, -1, -1):
        layer = task.shape.layers[level]
        inputs = inputs_of(work, block.data, level)
        for unit in range(layer.units):
            for i in range(layer.columns):
                column = <vec*>work.jacobian + (layer.offset + unit * layer.columns + i) * span
                for v in range(block.vecs):
                    column[v] = work.deltas[level % 2][unit * span + v] * inputs[i * span + v]
        if level:
            tiles.backward(task, work, weights, block, level)


cdef inline void _add_square(const Task* task, Workspace* work, Py_ssize_t rows,
                             real* matrix) noexcept nogil:
    cdef Py_ssize_t start = 0, n = task.shape.weights, padded = round_up(n, LANES)
    cdef real* by_row = work.jacobian + jacobian_reals(task) // 2
    cdef Product product
    transpose(work.jacobian, task.block_rows, n, rows, by_row, padded)
    while start < n:
        product = Product(
            rows=min(<Py_ssize_t>STRIP, n - start), columns=n - start, depth=rows,
            a=work.jacobian + start * task.block_rows, a_row=task.block_rows, a_step=1,
            b=by_row + start, b_row=padded, c=matrix + start * n + start, c_row=n, start=FROM_C)
        multiply(&product)
        start += STRIP


cdef inline void gauss_newton(const Task* task, void* workspace, const real* weights,
                              real* matrix) noexcept nogil:
    """Write the upper triangle of the square `matrix`."""
    cdef Workspace* work = <Workspace*>workspace
    cdef Py_ssize_t index, k, n = task.shape.weights
    cdef tiles.Block block
    cdef losses.Outputs out
    memset(matrix, 0, n * n * sizeof(real))
    for index in range(count_blocks(task, &task.training)):
        block = tiles.open_block(task, &task.training, index)
        out = tiles.forward(task, work, weights, block)
        losses.finish_outputs(&out)
        for k in range(out.units):
            losses.curvature_factor(&out, k, work.deltas[(task.shape.depth - 1) % 2])
            _fill_jacobian(task, work, weights, block)
            _add_square(task, work, block.rows, matrix)
    if task.decay != NULL:
        for k in range(n):
            matrix[k * n + k] += (<const real*>task.decay)[k]
