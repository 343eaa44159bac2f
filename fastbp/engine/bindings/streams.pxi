# An online learner. fastbp/engine/streams.pyi describes it.

cimport cython
from cpython.buffer cimport PyBUF_FORMAT, PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.string cimport memcpy, strcmp

cimport fastbp.engine.online.learner as online
cimport fastbp.engine.online.stream as stream
from fastbp.engine.maths.simd cimport real
from fastbp.engine.network.shape cimport Shape
from fastbp.engine.online.layers cimport exchange_weights
from fastbp.engine.online.lines cimport vecs_for
from fastbp.engine.online.scaling cimport Scaling
from fastbp.engine.online.stream_step cimport Guards

cdef object empty, float32, ndarray
from numpy import empty, float32, ndarray


cdef dict rows_of(online.Learner* learner, const online.Rule* rule):
    """The addresses and lengths of the state's rows, by the names that files know them by."""
    cdef Py_ssize_t inputs = learner.inputs
    cdef Scaling side
    rows = {"probe_weights": (<size_t>learner.probe, inputs),
            "probe_mean": (<size_t>(learner.probe + vecs_for(inputs)), inputs)}
    for name, length in (("input", inputs), ("target", learner.outputs)):
        side = learner.input_scaling if name == "input" else learner.target_scaling
        rows |= {
            f"{name}_centre": (<size_t>side.centre, length),
            f"{name}_spread": (<size_t>side.spread, length),
            f"{name}_gain": (<size_t>side.gain, length),
            f"{name}_reach": (<size_t>side.reach, length),
            f"{name}_count": (<size_t>side.count, length),
            f"{name}_sums": (<size_t>side.sums, length),
            f"{name}_squares": (<size_t>side.squares, length),
            f"{name}_gathered": (<size_t>side.gathered, 1),
        }
    if rule.memory_reals:
        rows["rule_memory"] = <size_t>learner.memory, rule.memory_reals
        rows["output_biases"] = <size_t>learner.stack.last.biases, learner.outputs
    return rows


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
    cdef online.Rule rule
    cdef online.Learner learner
    cdef void* marked
    cdef Py_ssize_t marked_bytes
    cdef real* sample  # the inputs of `step`, then its target, output and error

    def __cinit__(self, layers, str kernel, dict settings, bint standardised):
        self.arena = Arena()
        self.shape = read_shape(layers, self.arena)
        self.rule = online_rule(kernel, settings)
        online.set_up(
            &self.learner, &self.shape, &self.rule, standardised,
            <real*>self.arena.take(online.reals_needed(&self.shape, &self.rule), sizeof(real)))
        self.marked_bytes = 2 * self.learner.state_reals * sizeof(real)
        self.marked = self.arena.take(self.marked_bytes, 1)
        self.sample = <real*>self.arena.take(self.shape.inputs + 3, sizeof(real))

    @property
    def saw_unreachable(self):
        return self.learner.guards.saw_unreachable != 0

    @property
    def saw_overflow(self):
        return self.learner.guards.saw_overflow != 0

    def state(self, bint shelved):
        cdef online.Learner* learner = &self.learner
        cdef Py_ssize_t length
        cdef size_t start
        cdef object guards
        dtype = f"f{sizeof(real)}"
        state = {"weights": empty(self.shape.weights, dtype)}
        self.swap_halves(shelved)
        try:
            self.exchange_weights(state["weights"], False)
            for name, (start, length) in rows_of(learner, &self.rule).items():
                state[name] = row = empty(length, dtype)
                memcpy(address(row, length, sizeof(real), True), <void*>start,
                       length * sizeof(real))
            guards = learner.guards[0]
            return state | guards
        finally:
            self.swap_halves(shelved)

    def restore(self, dict state, bint shelved):
        cdef online.Learner* learner = &self.learner
        cdef Py_ssize_t length
        cdef size_t start
        self.swap_halves(shelved)
        try:
            self.exchange_weights(state["weights"], True)
            for name, (start, length) in rows_of(learner, &self.rule).items():
                memcpy(<void*>start, address(state[name], length, sizeof(real)),
                       length * sizeof(real))
            learner.guards[0] = state
        finally:
            self.swap_halves(shelved)

    def load_weights(self, weights):
        self.exchange_weights(weights, True)

    cdef exchange_weights(self, flat, bint load):
        exchange_weights(&self.learner.stack, self.learner.biased,
                         <real*>address(flat, self.shape.weights, sizeof(real), not load), load)

    cdef void swap_halves(self, bint wanted) noexcept:
        cdef real* current = <real*>self.learner.guards
        cdef real* shelved = <real*>self.learner.shelved
        cdef Py_ssize_t j
        for j in range(self.learner.state_reals if wanted else 0):
            current[j], shelved[j] = shelved[j], current[j]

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

    def simulate(self, x, Py_ssize_t feedback, y):
        cdef real* outputs
        cdef Py_ssize_t done, count = borrow(y, sizeof(real), True, <void**>&outputs)
        cdef real* rows = <real*>address(x, count * self.shape.inputs, sizeof(real), True)
        if self.shape.outputs != 1 or not 0 <= feedback <= self.shape.inputs:
            raise ValueError("the engine feeds one output back, to some of the inputs")
        with nogil:
            done = stream.simulate(&self.learner, rows, count, feedback, outputs)
        return done

    def step(self, x, d):
        cdef real* target = self.sample + self.shape.inputs
        cdef const Guards* now = self.learner.guards
        cdef const Guards* before = <const Guards*>self.marked
        if not (self.shape.outputs == 1 and read_floats(x, self.shape.inputs, self.sample)
                and read_floats(d, 1, target)):
            return None
        self.mark()
        if (stream.learn(&self.learner, online.Block(1, self.sample, 0, target, target + 1,
                                                     target + 2, NULL))
                and now.saw_unreachable == before.saw_unreachable
                and now.saw_overflow == before.saw_overflow):
            return <double>target[1]
        self.undo()
        return None
