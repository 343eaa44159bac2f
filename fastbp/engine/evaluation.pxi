# A problem in the engine, and a thread's means to evaluate it.

cimport cython
from libc.math cimport isfinite
from libc.stdint cimport uint64_t

cimport fastbp.engine.initial as initial
cimport fastbp.engine.objective as objective
from fastbp.engine.algebra cimport dot, make_space, read_trial, write_trial
from fastbp.engine.simd cimport LANES, LINE_VECS, lane_of, real, round_up, splat, transpose, vec
from fastbp.engine.task cimport LANE_ROWS, Data, Layer, Task, count_blocks
from fastbp.engine.workspace cimport INTERLEAVED, Point, Workspace


@cython.final
cdef class Objective:
    """Immutable, so threads may share it. `plan` is a `fastbp._layout.Plan`."""

    cdef Task task
    cdef const double* recipe
    cdef Arena arena
    cdef object borrowed
    cdef readonly int trials_per_vector

    def __cinit__(self, network, plan, training, validation, bint cross_entropy, double penalty,
                  recipe):
        cdef Task* task = &self.task
        self.arena = Arena()
        self.borrowed = (recipe, bytes(plan.paired))
        task.shape = read_shape(network, self.arena)
        task.space = make_space(task.shape.weights, plan.tiled)
        task.block_rows = plan.block_rows if plan.tiled else LANE_ROWS
        task.span = task.block_rows // LANES if plan.tiled else LANE_ROWS
        task.shards = plan.shards
        task.paired = <const char*>address(self.borrowed[1], task.shape.depth, 1)
        task.cross_entropy = cross_entropy
        self.recipe = <const double*>address(recipe, initial.recipe_length(&task.shape), 8)
        self.trials_per_vector = task.space.trials
        self.pack(&task.training, training)
        if plan.tiled and not plan.paired[0] and count_blocks(task, &task.training) == 1:
            self.transpose_inputs()
        if validation is not None:
            self.pack(&task.validation, validation)
        if penalty:
            self.set_decay(penalty)

    cdef inline void put(self, vec* to, Py_ssize_t index, double value) noexcept:
        """Set a number that all trials share."""
        if self.task.space.tiled:
            (<real*>to)[index] = <real>value
        else:
            to[index] = splat(<real>value)

    cdef pack(self, Data* data, tuple arrays):
        cdef Py_ssize_t inputs = self.task.shape.inputs, outputs = self.task.shape.outputs
        cdef Py_ssize_t row, j, at, height = self.task.block_rows, width = inputs + outputs + 2
        cdef const double* weights
        data.rows = borrow(arrays[2], 8, False, <void**>&weights)
        cdef const double* x = <const double*>address(arrays[0], data.rows * inputs, 8)
        cdef const double* y = <const double*>address(arrays[1], data.rows * outputs, 8)
        cdef vec* blocks = self.arena.vecs(count_blocks(&self.task, data) * width * self.task.span)
        data.blocks = blocks
        for row in range(data.rows):
            at = row // height * height * width + row % height
            for j in range(inputs):
                self.put(blocks, at + j * height, x[row * inputs + j])
            self.put(blocks, at + inputs * height, 1)
            for j in range(outputs):
                self.put(blocks, at + (inputs + 1 + j) * height, y[row * outputs + j])
            self.put(blocks, at + (width - 1) * height, weights[row])

    cdef transpose_inputs(self):
        cdef Task* task = &self.task
        cdef Py_ssize_t columns = task.shape.layers[0].columns, padded = round_up(columns, LANES)
        cdef real* by_rows = <real*>self.arena.vecs(padded * task.span)
        transpose(<const real*>task.training.blocks, task.block_rows, columns, task.training.rows,
                  by_rows, padded)
        task.inputs_by_rows = by_rows

    cdef set_decay(self, double penalty):
        cdef vec* decay = self.arena.vecs(self.task.space.vecs)
        cdef Py_ssize_t level, unit, i
        cdef Layer layer
        for level in range(self.task.shape.depth):
            layer = self.task.shape.layers[level]
            for unit in range(layer.units):
                for i in range(layer.inputs):
                    self.put(decay, layer.offset + unit * layer.columns + i, penalty)
        self.task.decay = decay

    def draw(self, uint64_t seed, uint64_t trial, uint64_t restart, weights):
        initial.draw(&self.task.shape, self.recipe, seed, trial, restart,
                     <double*>address(weights, self.task.shape.weights, 8, True))


@cython.final
cdef class Evaluator:
    """Scratch memory for an objective. One thread at a time may use it."""

    cdef Objective problem
    cdef Arena arena
    cdef Workspace work
    cdef vec* weights
    cdef vec* gradient

    def __cinit__(self, Objective problem not None):
        cdef const Task* task = &problem.task
        cdef Workspace* work = &self.work
        cdef Arena arena = Arena()
        cdef Py_ssize_t level, v, units = 0, transposed = 0
        cdef int together = 1 if task.space.tiled else INTERLEAVED
        cdef Layer layer
        self.problem, self.arena = problem, arena
        work.outputs = <vec**>arena.take(task.shape.depth, sizeof(vec*))
        work.pair_sums = <vec**>arena.take(task.shape.depth, sizeof(vec*))
        for level in range(task.shape.depth):
            layer = task.shape.layers[level]
            units = max(units, layer.units)
            work.outputs[level] = arena.vecs((layer.units + 1) * task.span * together)
            for v in range(task.span):
                work.outputs[level][layer.units * task.span + v] = splat(1)
            if task.paired[level]:
                work.pair_sums[level] = arena.vecs(layer.units * layer.columns * LINE_VECS)
            elif task.space.tiled:
                transposed = max(transposed, round_up(layer.columns, LANES) * task.span)
        work.transposed = <real*>arena.vecs(transposed)
        work.deltas[0] = arena.vecs(units * task.span)
        work.deltas[1] = arena.vecs(units * task.span)
        work.row_losses = arena.vecs(task.span)
        work.spare = arena.vecs(task.space.vecs)

    def evaluate(self, weights, errors, gradients):
        cdef const Task* task = &self.problem.task
        cdef double* error_out
        cdef Py_ssize_t count = borrow(errors, 8, True, <void**>&error_out)
        cdef Py_ssize_t first = 0, n = task.shape.weights
        cdef const double* weights_in = <const double*>address(weights, count * n, 8)
        cdef double* gradient_out = <double*>address(gradients, count * n, 8, True)
        cdef int lane, lanes
        cdef Point point
        cdef vec check
        cdef bint finite = True
        if self.weights == NULL:
            self.gradient = self.arena.vecs(task.space.vecs)
            self.weights = self.arena.vecs(task.space.vecs)
        point.weights, point.gradient = self.weights, self.gradient
        with nogil:
            while first < count:
                lanes = <int>min(task.space.trials, count - first)
                for lane in range(lanes):
                    write_trial(&task.space, weights_in + (first + lane) * n, lane, self.weights)
                objective.evaluate(task, &self.work, &point, 1)
                check = point.error + dot(&task.space, self.weights, self.gradient)
                for lane in range(lanes):
                    error_out[first + lane] = lane_of(point.error, lane)
                    finite = finite and isfinite(lane_of(check, lane))
                    read_trial(&task.space, self.gradient, lane, gradient_out + (first + lane) * n)
                first += lanes
        return finite
