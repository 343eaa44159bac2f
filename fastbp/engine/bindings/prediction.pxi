# Trained networks, averaged, between the user's units and their own.

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t
from libc.stdlib cimport free, malloc

cimport fastbp.engine.network.hessian as second_derivatives
cimport fastbp.engine.network.inference as inference
cimport fastbp.engine.network.jacobian as derivatives
cimport fastbp.engine.network.tangents as forward_mode
from fastbp.engine.maths.simd cimport LINE_REALS, prefetch, real, round_up, vec
from fastbp.engine.network.codes cimport keep_codes_if_sparse
from fastbp.engine.network.inference cimport BLOCK_ROWS, Average, packed_reals, padded, room_for
from fastbp.engine.network.shape cimport Shape
from fastbp.engine.network.trend cimport Edges

cdef enum:
    WORK_BETWEEN_SIGNALS = 50000000  # multiplications


cdef Average borrow_units(const Shape* shape, units, trend, Py_ssize_t models) except *:
    """`units` is a `Units` of so many models, and `trend` their `Trend` or None."""
    cdef Average average
    cdef Py_ssize_t sides
    average.shape, average.members, average.packed = shape, 0, NULL
    average.complete = units.complete
    average.encoder = borrow_encoder(units.encoding, units.input_centre, units.input_scale, models)
    if average.encoder.inputs != shape.inputs or not average.encoder.cells:
        raise ValueError("the encoding does not give the network's inputs")
    average.output_centre = <const double*>address(units.output_centre, models * shape.outputs, 8)
    average.output_scale = <const double*>address(units.output_scale, models * shape.outputs, 8)
    average.trend.edges = NULL
    average.trend.slopes = NULL
    if trend is not None:
        sides = 2 * models * average.encoder.cells
        average.trend.edges = <const Edges*>address(trend.edges, sides, 8)
        average.trend.slopes = <const double*>address(trend.slopes, sides * shape.outputs, 8)
    return average


@cython.final
cdef class Predictor:
    """Immutable, so threads may share it."""

    cdef Arena arena
    cdef Shape shape
    cdef Average average
    cdef Py_ssize_t share  # of the rows, between two looks at the signals
    cdef object borrowed

    def __cinit__(self, layers, weights, units, trend=None):
        cdef const double* flat
        cdef Py_ssize_t members
        self.arena = Arena()
        self.borrowed = units, trend
        self.shape = read_shape(layers, self.arena)
        members = borrow(weights, 8, False, <void**>&flat) // self.shape.weights
        self.average = borrow_units(&self.shape, units, trend, 1)
        keep_codes_if_sparse(&self.average.encoder)
        self.average.members = members
        self.average.packed = <real*>self.arena.take(members,
                                                     packed_reals(&self.shape) * sizeof(real))
        self.share = 1 + WORK_BETWEEN_SIGNALS // (max(members, 1) * packed_reals(&self.shape))
        inference.pack_members(&self.average, flat)

    def predict(self, inputs, outputs):
        cdef const double* x
        cdef Py_ssize_t rows = borrow(inputs, 8, False, <void**>&x) // self.average.encoder.cells
        return self.predict_rows(x, rows,
                                 <double*>address(outputs, rows * self.shape.outputs, 8, True))

    def predict_row(self, row, outputs):
        cdef const double* x = plain_row(row, self.average.encoder.cells, 2)
        if x == NULL:
            return False
        return self.predict_rows(x, 1, <double*>address(outputs, self.shape.outputs, 8, True)) < 0

    cdef Py_ssize_t predict_rows(self, const double* x, Py_ssize_t rows, double* out) except -2:
        cdef Py_ssize_t end, done = 0, room = room_for(&self.shape, rows)
        cdef Py_ssize_t cells = min(rows, <Py_ssize_t>BLOCK_ROWS) * self.average.encoder.cells
        cdef void* memory = malloc(3 * room * sizeof(real) + cells * sizeof(double) + ALIGNMENT)
        cdef real* layers = <real*>round_up(<Py_ssize_t>memory, ALIGNMENT)
        if memory == NULL:
            raise MemoryError("cannot allocate room to predict")
        cdef inference.Scratch scratch = inference.Scratch(
            room=room, layers=layers, clipped=<double*>(layers + 3 * room))
        try:
            while done < rows:
                end = min(rows, done + self.share)
                with nogil:
                    done = inference.predict_rows(&self.average, x, done, end, scratch, out)
                if done < end:
                    return done
                PyErr_CheckSignals()
            return -1
        finally:
            free(memory)

    def add_jacobians(self, inputs, jacobians):
        cdef const double* x
        cdef Py_ssize_t n = self.average.encoder.cells, m = self.shape.outputs
        cdef Py_ssize_t rows = borrow(inputs, 8, False, <void**>&x) // n
        cdef double* out = <double*>address(jacobians, rows * m * n, 8, True)
        # Forward mode takes a pass for each cell, in whole lines, and reverse one for each output.
        if round_up(n, LINE_REALS) < m:
            self.add_in_forward_mode(x, rows, out)
        else:
            self.add_in_reverse_mode(x, rows, out)

    cdef int add_in_forward_mode(self, const double* x, Py_ssize_t rows, double* out) except -1:
        cdef Py_ssize_t n = self.average.encoder.cells, m = self.shape.outputs
        cdef Py_ssize_t end, done = 0
        cdef Arena arena = Arena()
        cdef derivatives.Tape tape = self.make_tape(1, arena)
        cdef forward_mode.Tangents tangents = self.make_tangents(arena)
        while done < rows:
            end = min(rows, done + 1 + self.share // padded(n))
            with nogil:
                while done < end:
                    forward_mode.add_jacobian(&self.average, x + done * n, tape, tangents,
                                              out + done * m * n)
                    done += 1
            PyErr_CheckSignals()
        return 0

    cdef int add_in_reverse_mode(self, const double* x, Py_ssize_t rows, double* out) except -1:
        cdef Py_ssize_t n = self.average.encoder.cells, m = self.shape.outputs
        cdef Py_ssize_t count, end, done = 0
        cdef Arena arena = Arena()
        cdef derivatives.Tape tape = self.make_tape(rows, arena)
        while done < rows:
            end = min(rows, done + 1 + self.share // m)
            with nogil:
                while done < end:
                    count = min(<Py_ssize_t>BLOCK_ROWS, end - done)
                    derivatives.add_block(&self.average, x + done * n, count, tape,
                                          out + done * m * n)
                    done += count
            PyErr_CheckSignals()
        return 0

    def add_hessians(self, inputs, hessians):
        cdef const double* x
        cdef Py_ssize_t n = self.average.encoder.cells, m = self.shape.outputs
        cdef Py_ssize_t row, rows = borrow(inputs, 8, False, <void**>&x) // n
        cdef double* out = <double*>address(hessians, rows * m * n * n, 8, True)
        cdef Arena arena = Arena()
        cdef derivatives.Tape tape = self.make_tape(1, arena)
        cdef forward_mode.Tangents tangents = self.make_tangents(arena)
        tape.curvatures = <real*>arena.take(self.shape.depth, tape.room * sizeof(real))
        tangents.hessian = <real*>arena.take(n, tangents.width * sizeof(real))
        with nogil:
            for row in range(rows):
                second_derivatives.add_row(&self.average, x + row * n, tape, tangents,
                                           out + row * m * n * n)

    cdef forward_mode.Tangents make_tangents(self, Arena arena) except *:
        cdef Py_ssize_t level, units = 0, width = padded(self.average.encoder.cells)
        for level in range(self.shape.depth):
            units += self.shape.layers[level].units
        return forward_mode.Tangents(
            width=width,
            of_nets=<real*>arena.take(units, width * sizeof(real)),
            scaled=<real*>arena.take(units, width * sizeof(real)),
            hessian=NULL)

    cdef derivatives.Tape make_tape(self, Py_ssize_t rows, Arena arena) except *:
        cdef Py_ssize_t room = room_for(&self.shape, rows)
        cdef derivatives.Tape tape = derivatives.Tape(
            room=room,
            inputs=<real*>arena.take(room, sizeof(real)),
            slopes=<double*>arena.take(room, 8),
            layers=<real*>arena.take(2 * self.shape.depth, room * sizeof(real)),
            deltas=<real*>arena.take(2, room * sizeof(real)),
            by_unit=<real*>arena.take(self.average.members,
                                      derivatives.turned_reals(&self.shape) * sizeof(real)),
            curvatures=NULL)
        derivatives.turn(&self.average, tape.by_unit)
        return tape


cdef int64_t* rows_by_model(const int64_t* which, Py_ssize_t rows, int64_t* ends, Py_ssize_t models,
                            Arena arena) except NULL:
    """A counting sort. `ends` starts as zeros, and is left with the end of each model's rows."""
    cdef int64_t* order = <int64_t*>arena.take(rows, 8)
    cdef Py_ssize_t k, total = 0
    for k in range(rows):
        if not 0 <= which[k] < models:
            raise ValueError(f"the engine expected one of {models} models, not {which[k]}")
        ends[which[k]] += 1
    for k in range(models):
        ends[k], total = total, total + ends[k]
    for k in range(rows):
        order[ends[which[k]]] = k
        ends[which[k]] += 1
    return order


def predict_each(layers, weights, units, which, inputs, outputs, trend=None):
    cdef Arena arena = Arena()
    cdef Shape shape = read_shape(layers, arena)
    cdef Py_ssize_t models = len(weights), members = weights.shape[1]
    cdef Average average = borrow_units(&shape, units, trend, models)
    cdef Py_ssize_t n = average.encoder.cells
    cdef Py_ssize_t m = shape.outputs, room = room_for(&shape, BLOCK_ROWS), rows = len(which)
    cdef Py_ssize_t model, first = 0, count, good, k, j, work = 0
    cdef const double* flat = <const double*>address(weights, models * members * shape.weights, 8)
    cdef const double* x = <const double*>address(inputs, rows * n, 8)
    cdef double* out = <double*>address(outputs, rows * m, 8, True)
    cdef int64_t* ends = <int64_t*>arena.take(models, 8)
    cdef int64_t* order = rows_by_model(<const int64_t*>address(which, rows, 8), rows, ends, models,
                                        arena)
    cdef double* block = <double*>arena.take(BLOCK_ROWS * (n + m), 8)
    cdef inference.Scratch scratch = inference.Scratch(
        room=room, layers=<real*>arena.take(3 * room, sizeof(real)),
        clipped=<double*>arena.take(BLOCK_ROWS * n, 8))
    average.members = members
    average.packed = <real*>arena.take(members, packed_reals(&shape) * sizeof(real))
    for model in range(models):
        if first < ends[model]:
            inference.pack_members(&average, flat + model * members * shape.weights)
        while first < ends[model]:
            count = min(<Py_ssize_t>BLOCK_ROWS, ends[model] - first)
            for k in range(count):
                for j in range(n):
                    block[k * n + j] = x[order[first + k] * n + j]
            # The next rows lie anywhere. A model may have only one or two.
            for k in range(first + BLOCK_ROWS, min(first + BLOCK_ROWS + count, rows)):
                prefetch(<const vec*>(x + order[k] * n))
                prefetch(<const vec*>(x + order[k] * n + n - 1))
                prefetch(<const vec*>(out + order[k] * m))
            good = inference.predict_rows(&average, block, 0, count, scratch,
                                          block + BLOCK_ROWS * n)
            if good < count:
                return order[first + good]
            for k in range(count):
                for j in range(m):
                    out[order[first + k] * m + j] = block[BLOCK_ROWS * n + k * m + j]
            first, work = first + count, work + count * members * shape.weights
            if work > WORK_BETWEEN_SIGNALS:
                work = 0
                with nogil:  # other threads get their turn
                    pass
                PyErr_CheckSignals()
        average.encoder.transforms += n
        average.encoder.centre += shape.inputs
        average.encoder.scale += shape.inputs
        average.output_centre += m
        average.output_scale += m
        if trend is not None:
            average.trend.edges += n
            average.trend.slopes += 2 * n * m
    return -1
