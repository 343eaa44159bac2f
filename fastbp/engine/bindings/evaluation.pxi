# A problem in the engine, and a thread's means to evaluate it.

cimport cython
from libc.stdint cimport uint64_t
from libc.stdlib cimport free

cimport fastbp.engine.network.initial as initial
from fastbp.engine.backend.scratch cimport Scratch, allocate, lay_out_workspace, take_zeros
from fastbp.engine.evaluation.packing cimport (
    EVERY_LANE, Table, divide_rows, pack_penalty, pack_rows, transpose_inputs, transposed_vecs,
)
from fastbp.engine.evaluation.problem cimport LANE_ROWS, Problem, block_vecs
from fastbp.engine.evaluation.tiles cimport vecs_for_rows
from fastbp.engine.evaluation.workspace cimport INTERLEAVED, Workspace
from fastbp.engine.maths.algebra cimport make_space
from fastbp.engine.maths.simd cimport LANES, real
from fastbp.engine.network.loss cimport loss_named


cdef Table borrow_table(const Problem* problem, tuple arrays) except *:
    cdef Table table
    table.rows = borrow(arrays[2], 8, False, <void**>&table.weights)
    table.x = <const double*>address(arrays[0], table.rows * problem.shape.inputs, 8)
    table.y = <const double*>address(arrays[1], table.rows * problem.shape.outputs, 8)
    return table


cdef follow_plan(Problem* problem, tuple layers, plan, Py_ssize_t most_rows, Arena arena):
    """Set a problem's shape and layout. Unless `most_rows` is 0, a block needs room for no more."""
    cdef char* paired = <char*>arena.take(len(layers), 1)
    cdef int level
    problem.shape = read_shape(layers, arena)
    problem.space = make_space(problem.shape.weights, plan.tiled, plan.lone)
    problem.block_rows = LANE_ROWS
    if plan.tiled:
        problem.block_rows = plan.block_rows
        if most_rows:
            problem.block_rows = min(plan.block_rows, vecs_for_rows(most_rows) * LANES)
    problem.span = problem.block_rows // LANES if plan.tiled else LANE_ROWS
    problem.shards = plan.shards
    for level in range(problem.shape.depth):
        paired[level] = plan.paired[level]
    problem.paired = paired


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
        self.borrowed = recipe
        follow_plan(problem, layers, plan, len(training[2]) if validation is None else 0,
                    self.arena)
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
        initial.draw(&self.problem.shape, self.recipe, NULL, seed, trial, restart,
                     <double*>address(weights, self.problem.shape.weights, 8, True))


@cython.final
cdef class Evaluator:
    """Scratch memory for an objective. One thread at a time may use it."""

    cdef Objective objective
    cdef Scratch scratch
    cdef Workspace work

    def __cinit__(self, Objective objective not None):
        self.objective = objective
        self.lay_out()
        if not allocate(&self.scratch, True):
            raise MemoryError("cannot allocate room to evaluate the network")
        self.lay_out()

    cdef void lay_out(self) noexcept:
        cdef const Problem* problem = &self.objective.problem
        cdef int together = 1 if problem.space.tiled else INTERLEAVED
        lay_out_workspace(problem, together, &self.scratch, &self.work)
        self.work.spare = take_zeros(&self.scratch, problem.space.vecs * together)

    def __dealloc__(self):
        free(self.scratch.block)
