# An online learner. fastbp/engine/streams.pyi describes it.

cimport cython
from cpython.buffer cimport PyBUF_FORMAT, PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.string cimport memcpy, strcmp

cimport fastbp.engine.online.learner as online
cimport fastbp.engine.online.stream as stream
from fastbp.engine.online.guards cimport Guards
from fastbp.engine.online.layers cimport exchange, exchange_weights
from fastbp.engine.online.scaling cimport ROWS
from fastbp.engine.simd cimport LINE_REALS, real, round_up
from fastbp.engine.task cimport Shape

cdef object float32, ndarray
from numpy import float32, ndarray


cdef void exchange_rows(void* own, Py_ssize_t rows, Py_ssize_t columns, object array,
                        bint load) except *:
    """Copy padded rows from an array if `load`, and otherwise to it."""
    cdef real* other = <real*>address(array, rows * columns, sizeof(real), not load)
    cdef Py_ssize_t i, j
    for i in range(rows):
        for j in range(columns):
            exchange(<real*>own + i * round_up(columns, LINE_REALS) + j,
                     other + i * columns + j, load)


cdef bint read_floats(object values, Py_ssize_t count, real* to) except -1:
    """Copy a Python float or a 1-D array of floats, if `values` is one and has `count` of them."""
    cdef Py_buffer view
    cdef Py_ssize_t j
    cdef double wide
    cdef float narrow
    cdef bint is_wide, fits
    if isinstance(values, float):
        to[0] = <real><double>values
        return count == 1
    # A subclass, such as a masked array, may mean more than its memory holds.
    if type(values) is not ndarray and type(values) is not float32:
        return False
    try:
        PyObject_GetBuffer(values, &view, PyBUF_STRIDES | PyBUF_FORMAT)
    except ValueError:  # dates have no buffer
        return False
    is_wide = strcmp(view.format, b"d") == 0
    fits = (view.ndim <= 1 and view.len == count * view.itemsize
            and (is_wide or strcmp(view.format, b"f") == 0))
    for j in range(count if fits else 0):
        memcpy(<void*>&wide if is_wide else <void*>&narrow,
               <char*>view.buf + (j * view.strides[0] if j else 0), view.itemsize)
        to[j] = <real>wide if is_wide else <real>narrow
    PyBuffer_Release(&view)
    return fits


@cython.final
cdef class Stream:
    """One thread at a time may use it."""

    cdef Arena arena
    cdef Shape shape
    cdef online.Learner learner
    cdef void* marked
    cdef Py_ssize_t marked_bytes
    cdef real* sample  # the inputs of `step`, then its target, output and error

    def __cinit__(self, network, settings):
        self.arena = Arena()
        self.shape = read_shape(network, self.arena)
        online.set_up(
            &self.learner, &self.shape,
            <const real*>address(settings, sizeof(online.Settings) // sizeof(real), sizeof(real)),
            <real*>self.arena.take(online.reals_needed(&self.shape), sizeof(real)))
        self.marked_bytes = 2 * self.learner.state_reals * sizeof(real)
        self.marked = self.arena.take(self.marked_bytes, 1)
        self.sample = <real*>self.arena.take(self.shape.inputs + 3, sizeof(real))

    @property
    def saw_unreachable(self):
        return self.learner.guards.saw_unreachable != 0

    @property
    def saw_overflow(self):
        return self.learner.guards.saw_overflow != 0

    cdef exchange_half(self, state, int half, bint load):
        cdef online.Learner* learner = &self.learner
        cdef Py_ssize_t inputs = learner.inputs, outputs = learner.outputs
        weights, guards, probe, input_scaling, target_scaling = [
            state[name][half]
            for name in ("weights", "guards", "probe", "input_scaling", "target_scaling")]
        exchange_weights(&learner.stack, learner.biased,
                         <real*>address(weights, self.shape.weights, sizeof(real), not load), load)
        exchange_rows(learner.guards, 1, sizeof(Guards) // sizeof(real), guards, load)
        exchange_rows(learner.probe, 2, inputs, probe, load)
        exchange_rows(learner.input_scaling.centre, ROWS, inputs, input_scaling, load)
        exchange_rows(learner.target_scaling.centre, ROWS, outputs, target_scaling, load)

    cdef void swap_halves(self) noexcept:
        cdef real* current = <real*>self.learner.guards
        cdef real* shelved = <real*>self.learner.shelved
        cdef Py_ssize_t j
        for j in range(self.learner.state_reals):
            current[j], shelved[j] = shelved[j], current[j]

    def exchange(self, state, bint load):
        self.exchange_half(state, 0, load)
        self.swap_halves()
        try:
            self.exchange_half(state, 1, load)
        finally:
            self.swap_halves()

    cpdef void mark(self) noexcept:
        memcpy(self.marked, self.learner.guards, self.marked_bytes)

    cpdef void undo(self) noexcept:
        memcpy(self.learner.guards, self.marked, self.marked_bytes)

    def run(self, x, bint sliding, y, d=None, e=None, steps=None):
        cdef online.Block block = online.Block(0, NULL, self.shape.inputs, NULL, NULL, NULL, NULL)
        cdef Py_ssize_t values = borrow(y, sizeof(real), True, <void**>&block.y), done
        block.count = values // self.shape.outputs
        if block.count == 0:
            return 0
        if sliding:
            block.x = <real*>address(x, block.count + self.shape.inputs - 1, sizeof(real))
            block.x, block.x_step = block.x + block.count - 1, -1
        else:
            block.x = <real*>address(x, block.count * self.shape.inputs, sizeof(real))
        if d is not None:
            block.d = <real*>address(d, values, sizeof(real))
            block.e = <real*>address(e, values, sizeof(real), True)
        if steps is not None:
            block.steps = <real*>address(steps, block.count, sizeof(real), True)
        with nogil:
            if block.d == NULL:
                done = stream.predict(&self.learner, block)
            else:
                done = stream.learn(&self.learner, block)
        return done

    def step(self, x, d):
        cdef real* target = self.sample + self.shape.inputs
        cdef const Guards* now = self.learner.guards
        cdef const Guards* before = <const Guards*>self.marked
        if not (self.shape.outputs == 1 and read_floats(x, self.shape.inputs, self.sample)
                and read_floats(d, 1, target)):
            return None
        self.mark()
        if (stream.learn(&self.learner,
                         online.Block(1, self.sample, 0, target, target + 1, target + 2, NULL))
                and now.saw_unreachable == before.saw_unreachable
                and now.saw_overflow == before.saw_overflow):
            return <double>target[1]
        self.undo()
        return None
