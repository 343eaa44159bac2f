# A problem in the engine, and a thread's means to evaluate it.

cimport cython
from libc.math cimport isfinite
from libc.stdint cimport uint64_t

cimport fastbp.engine.evaluation.objective as evaluation
cimport fastbp.engine.network.initial as initial
from fastbp.engine.evaluation.packing cimport (
    EVERY_LANE, Table, divide_rows, pack_penalty, pack_rows, transpose_inputs, transposed_vecs,
)
from fastbp.engine.evaluation.problem cimport LANE_ROWS, Problem, block_vecs
from fastbp.engine.evaluation.tiles cimport vecs_for_rows
from fastbp.engine.evaluation.workspace cimport INTERLEAVED, Point, Workspace
from fastbp.engine.maths.algebra cimport dot, make_space, read_trial, write_trial
from fastbp.engine.maths.simd cimport LANES, LINE_VECS, lane_of, real, round_up, splat, vec
from fastbp.engine.network.activation cimport slope_reads_net
from fastbp.engine.network.loss cimport loss_named
from fastbp.engine.network.shape cimport Layer


cdef Table borrow_table(const Problem* problem, tuple arrays) except *:
    cdef Table table
    table.rows = borrow(arrays[2], 8, False, <void**>&table.weights)
    table.x = <const double*>address(arrays[0], table.rows * problem.shape.inputs, 8)
    table.y = <const double*>address(arrays[1], table.rows * problem.shape.outputs, 8)
    return table


cdef allocate_data(Problem* problem, Arena arena, bint penalised):
    """Give a problem, whose counts are set, memory of its own for all that is packed."""
    problem.training.blocks = arena.vecs(problem.training.count * block_vecs(problem))
    problem.validation.blocks = arena.vecs(problem.validation.count * block_vecs(problem))
    if problem.space.tiled and not problem.paired[0] and problem.training.count == 1:
        problem.inputs_by_rows = <real*>arena.vecs(transposed_vecs(problem))
    if penalised:
        problem.decay = arena.vecs(problem.space.vecs)


@cython.final
cdef class Objective:
    """Immutable, so threads may share it. `plan` is a `Plan`."""

    cdef Problem problem
    cdef const double* recipe
    cdef Arena arena
    cdef object borrowed
    cdef readonly int trials_per_vector

    def __cinit__(self, layers, plan, training, validation, str loss, double quantile,
                  double penalty, recipe):
        cdef Problem* problem = &self.problem
        self.arena = Arena()
        self.borrowed = (recipe, bytes(plan.paired))
        problem.shape = read_shape(layers, self.arena)
        problem.space = make_space(problem.shape.weights, plan.tiled, plan.lone)
        problem.block_rows = LANE_ROWS
        if plan.tiled:
            problem.block_rows = plan.block_rows
            if validation is None:
                problem.block_rows = min(plan.block_rows, vecs_for_rows(len(training[2])) * LANES)
        problem.span = problem.block_rows // LANES if plan.tiled else LANE_ROWS
        problem.shards = plan.shards
        problem.paired = <const char*>address(self.borrowed[1], problem.shape.depth, 1)
        problem.loss, problem.quantile = loss_named(loss), <real>quantile
        self.recipe = <const double*>address(recipe, initial.recipe_length(&problem.shape), 8)
        self.trials_per_vector = problem.space.trials
        divide_rows(problem, len(training[2]), plan.strands[0], &problem.training)
        if validation is not None:
            divide_rows(problem, len(validation[2]), plan.strands[1], &problem.validation)
        allocate_data(problem, self.arena, penalty != 0)
        pack_rows(problem, &problem.training, borrow_table(problem, training), EVERY_LANE)
        transpose_inputs(problem)
        if validation is not None:
            pack_rows(problem, &problem.validation, borrow_table(problem, validation), EVERY_LANE)
        pack_penalty(problem, penalty, EVERY_LANE)

    def draw(self, uint64_t seed, uint64_t trial, uint64_t restart, weights):
        initial.draw(&self.problem.shape, self.recipe, seed, trial, restart,
                     <double*>address(weights, self.problem.shape.weights, 8, True))


@cython.final
cdef class Evaluator:
    """Scratch memory for an objective. One thread at a time may use it."""

    cdef Objective objective
    cdef Arena arena
    cdef Workspace work
    cdef vec* weights
    cdef vec* gradient

    def __cinit__(self, Objective objective not None):
        cdef const Problem* problem = &objective.problem
        cdef Workspace* work = &self.work
        cdef Arena arena = Arena()
        cdef Py_ssize_t level, v, units = 0, transposed = 0
        cdef int together = 1 if problem.space.tiled else INTERLEAVED
        cdef Layer layer
        self.objective, self.arena = objective, arena
        work.outputs = <vec**>arena.take(problem.shape.depth, sizeof(vec*))
        work.nets = <vec**>arena.take(problem.shape.depth, sizeof(vec*))
        work.pair_sums = <vec**>arena.take(problem.shape.depth, sizeof(vec*))
        for level in range(problem.shape.depth):
            layer = problem.shape.layers[level]
            units = max(units, layer.units)
            work.outputs[level] = arena.vecs((layer.units + 1) * problem.span * together)
            work.nets[level] = work.outputs[level]
            if slope_reads_net(layer.activation):
                work.nets[level] = arena.vecs(layer.units * problem.span)
            for v in range(problem.span):
                work.outputs[level][layer.units * problem.span + v] = splat(1)
            if problem.paired[level]:
                work.pair_sums[level] = arena.vecs(layer.units * layer.columns * LINE_VECS)
            elif problem.space.tiled:
                transposed = max(transposed, round_up(layer.columns, LANES) * problem.span)
        work.transposed = <real*>arena.vecs(transposed)
        work.deltas[0] = arena.vecs(units * problem.span)
        work.deltas[1] = arena.vecs(units * problem.span)
        work.row_losses = arena.vecs(problem.span)
        work.spare = arena.vecs(problem.space.vecs * together)

    def evaluate(self, weights, errors, gradients):
        cdef const Problem* problem = &self.objective.problem
        cdef double* error_out
        cdef Py_ssize_t count = borrow(errors, 8, True, <void**>&error_out)
        cdef Py_ssize_t first = 0, n = problem.shape.weights
        cdef const double* weights_in = <const double*>address(weights, count * n, 8)
        cdef double* gradient_out = <double*>address(gradients, count * n, 8, True)
        cdef int lane, lanes
        cdef Point point
        cdef vec check
        cdef bint finite = True
        if self.weights == NULL:
            self.gradient = self.arena.vecs(problem.space.vecs)
            self.weights = self.arena.vecs(problem.space.vecs)
        point.weights, point.gradient = self.weights, self.gradient
        with nogil:
            while first < count:
                lanes = <int>min(problem.space.trials, count - first)
                for lane in range(lanes):
                    write_trial(&problem.space, weights_in + (first + lane) * n, lane, self.weights)
                evaluation.evaluate(problem, &self.work, &point, 1)
                check = point.error + dot(&problem.space, self.weights, self.gradient)
                for lane in range(lanes):
                    error_out[first + lane] = lane_of(point.error, lane)
                    finite = finite and isfinite(lane_of(check, lane))
                    read_trial(&problem.space, self.gradient, lane,
                               gradient_out + (first + lane) * n)
                first += lanes
        return finite
