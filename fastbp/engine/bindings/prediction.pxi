# Trained networks, averaged, between the user's units and their own.

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport isfinite
from libc.stdlib cimport free, malloc

cimport fastbp.engine.network.inference as inference
from fastbp.engine.maths.simd cimport LANES, LINE_REALS, real, round_up
from fastbp.engine.network.shape cimport Shape

cdef enum:
    PREDICTED_ROWS = 24  # at a time
    WORK_BETWEEN_SIGNALS = 50000000  # multiplications


@cython.final
cdef class Predictor:
    """Immutable, so threads may share it."""

    cdef Arena arena
    cdef Shape shape
    cdef Py_ssize_t members, member_reals
    cdef real* packed
    cdef object borrowed
    cdef const double* input_centre
    cdef const double* input_scale
    cdef const double* output_centre
    cdef const double* output_scale

    def __cinit__(self, layers, weights, input_centre, input_scale, output_centre, output_scale):
        cdef Py_ssize_t k
        self.arena = Arena()
        self.shape = read_shape(layers, self.arena)
        self.borrowed = (input_centre, input_scale, output_centre, output_scale)
        self.input_centre = <const double*>address(input_centre, self.shape.inputs, 8)
        self.input_scale = <const double*>address(input_scale, self.shape.inputs, 8)
        self.output_centre = <const double*>address(output_centre, self.shape.outputs, 8)
        self.output_scale = <const double*>address(output_scale, self.shape.outputs, 8)
        self.members, self.member_reals = len(weights), inference.packed_reals(&self.shape)
        cdef const double* flat = <const double*>address(
            weights, self.members * self.shape.weights, 8)
        self.packed = <real*>self.arena.take(self.members, self.member_reals * sizeof(real))
        for k in range(self.members):
            inference.pack(&self.shape, flat + k * self.shape.weights,
                           self.packed + k * self.member_reals)

    cdef Py_ssize_t predict_block(self, const double* x, Py_ssize_t rows, real* scratch,
                                  Py_ssize_t room, double* out) noexcept nogil:
        """Returns the first row that is not finite, or `rows`."""
        cdef Py_ssize_t inputs = self.shape.inputs, outputs = self.shape.outputs
        cdef Py_ssize_t row, j, k, bad = rows
        cdef const real* member
        cdef double* y
        cdef bint finite
        for row in range(rows - 1, -1, -1):
            finite = True
            for j in range(inputs):
                scratch[row * inputs + j] = <real>(
                    (x[row * inputs + j] - self.input_centre[j]) / self.input_scale[j])
            for j in range(inputs):
                finite &= isfinite(scratch[row * inputs + j]) != 0
            bad = bad if finite else row
        for j in range(rows * outputs):
            out[j] = 0
        for k in range(self.members):
            member = inference.forward(&self.shape, self.packed + k * self.member_reals, scratch,
                                       rows, scratch + room, scratch + 2 * room)
            for row in range(rows):
                for j in range(outputs):
                    out[row * outputs + j] += member[row * inference.padded(outputs) + j]
        for row in range(bad):
            y = out + row * outputs
            for j in range(outputs):
                y[j] = y[j] / self.members * self.output_scale[j] + self.output_centre[j]
                if not isfinite(y[j]):
                    return row
        return bad

    cdef Py_ssize_t predict_rows(self, const double* x, Py_ssize_t first, Py_ssize_t end,
                                 real* scratch, Py_ssize_t room, double* out) noexcept nogil:
        """Returns the first row that is not finite, or `end`."""
        cdef Py_ssize_t rows, good
        while first < end:
            rows = min(<Py_ssize_t>PREDICTED_ROWS, end - first)
            good = self.predict_block(x + first * self.shape.inputs, rows, scratch, room,
                                      out + first * self.shape.outputs)
            first += good
            if good < rows:
                break
        return first

    def predict(self, inputs, outputs):
        cdef const double* x
        cdef Py_ssize_t rows = borrow(inputs, 8, False, <void**>&x) // self.shape.inputs
        cdef double* out = <double*>address(outputs, rows * self.shape.outputs, 8, True)
        cdef Py_ssize_t room = round_up(self.shape.widest, LINE_REALS) * max(
            min(rows, <Py_ssize_t>PREDICTED_ROWS), <Py_ssize_t>LANES)
        cdef Py_ssize_t end, done = 0
        cdef Py_ssize_t share = 1 + WORK_BETWEEN_SIGNALS // (self.members * self.member_reals)
        cdef void* memory = malloc(3 * room * sizeof(real) + ALIGNMENT)
        cdef real* scratch = <real*>round_up(<Py_ssize_t>memory, ALIGNMENT)
        if memory == NULL:
            raise MemoryError("cannot allocate room to predict")
        try:
            while done < rows:
                end = min(rows, done + share)
                with nogil:
                    done = self.predict_rows(x, done, end, scratch, room, out)
                if done < end:
                    return done
                PyErr_CheckSignals()
            return -1
        finally:
            free(memory)
