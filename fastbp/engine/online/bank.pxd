# Several learners of one shape, each on a channel of its own.

cimport fastbp.engine.online.lane_filters as lane_filters
cimport fastbp.engine.online.stream as stream
from fastbp.engine.maths.simd cimport real
from fastbp.engine.online.lane_filters cimport CHUNK, GROUP, Signals, row_of
from fastbp.engine.online.learner cimport Block, Learner

cdef struct Bank:
    Learner* learners
    Py_ssize_t channels
    Py_ssize_t inputs  # that a channel reads for a sample
    real* window  # room for CHUNK + inputs numbers


cdef inline Block _part(Block block, Py_ssize_t start, Py_ssize_t channel,
                        Py_ssize_t outputs) noexcept nogil:
    """A chunk of the targets and results, from this channel on."""
    cdef Py_ssize_t at = start * block.channels + channel
    block.count = min(block.count - start, <Py_ssize_t>CHUNK)
    block.y += at * outputs
    if block.d != NULL:
        block.d += at * outputs
        block.e += at * outputs
    if block.steps != NULL:
        block.steps += at
    return block


cdef inline Signals _signals(const Bank* bank, const real* earlier, Block block,
                             Py_ssize_t channel) noexcept nogil:
    return Signals(earlier + channel, block.x + channel, bank.channels, bank.inputs - 1)


cdef inline Py_ssize_t _run_one(const Bank* bank, const real* earlier, Block whole,
                                Py_ssize_t start, Py_ssize_t channel) noexcept nogil:
    cdef Block block = _part(whole, start, channel, bank.learners.outputs)
    cdef Signals signals
    cdef Py_ssize_t n
    if earlier == NULL:
        block.x += start * block.x_step + channel * bank.inputs
    else:  # a learner reads the newest sample first
        signals = _signals(bank, earlier, whole, channel)
        for n in range(block.count + signals.reach):
            bank.window[n] = row_of(signals, start + block.count - 1 - n)[0]
        block.x, block.x_step = bank.window + block.count - 1, -1
    if block.d == NULL:
        return stream.predict(bank.learners + channel, block)
    return stream.learn(bank.learners + channel, block)


cdef inline Py_ssize_t run(const Bank* bank, const real* earlier, Block block) noexcept nogil:
    """Returns the place in `y` of a sample that could not be got past, or else their number.

    With `earlier`, it and `x` hold signals. Without, `x` holds each sample's inputs.
    """
    cdef Py_ssize_t first = 0, start, channel, done, width
    cdef bint suits = earlier != NULL and block.d != NULL and lane_filters.suits(bank.learners)
    cdef unsigned served
    while first < bank.channels:
        width, start = min(bank.channels - first, <Py_ssize_t>GROUP), 0
        while start < block.count:
            served = 0
            if suits and width > 1:
                served = lane_filters.learn(bank.learners + first, width,
                                            _signals(bank, earlier, block, first), start,
                                            _part(block, start, first, 1))
            for channel in range(first, first + width):
                if not served >> (channel - first) & 1:
                    done = _run_one(bank, earlier, block, start, channel)
                    if done < min(block.count - start, <Py_ssize_t>CHUNK):
                        return (start + done) * bank.channels + channel
            start += CHUNK
        first += GROUP
    return block.count * bank.channels


cdef inline Py_ssize_t simulate(const Bank* bank, real* rows, Py_ssize_t count, Py_ssize_t feedback,
                                real* y) noexcept nogil:
    """Predict `count` outputs, and write each among the last `feedback` inputs of its next rows."""
    cdef Py_ssize_t at, k
    for at in range(count):
        for k in range(min(at // bank.channels, feedback)):
            rows[(at + 1) * bank.inputs - feedback + k] = y[at - (k + 1) * bank.channels]
        if not stream.predict(bank.learners + at % bank.channels,
                              Block(1, rows + at * bank.inputs, 0, NULL, y + at, NULL, NULL, 1)):
            return at
    return count
