# What a long filter remembers. Files store it as it lies here: change the layout only with them.

from fastbp.engine.maths.fourier cimport BLOCK, BLOCK_VECS, Roots, Spectrum, find_roots
from fastbp.engine.maths.simd cimport REAL_EPSILON, real, vec
from fastbp.engine.online.learner cimport Learner

cdef enum:
    MAIN, SHADOW, DRIFT, FILTERS

cdef struct Settings:
    real taps, references

cdef struct Levels:
    real begun, filled  # samples of the block in hand
    real muted  # 1 if the weights have proved worse than none
    real waiting  # blocks, for a new offset to fill the delay line
    real error_level, shadow_level, target_level
    real wander  # the share of the weights' power that P gains in a block
    real offset, offset_weight  # the output when the inputs are at their centres
    real proven  # 1 if the last errors were well below their targets
    real turn  # of the shadow's partitions to be cut back
    real leaning  # the last blocks whose errors were all but constant, with their sign
    real on_trial  # 1 while the weights, learnt from nothing, stay out of the outputs
    real trial_targets, trial_errors  # the recent power of each, with the offset taken off

cdef struct Shared:
    Levels levels
    real late[BLOCK]  # each output, but for its first 128 taps
    real errors[BLOCK]  # without their outliers
    real heard[BLOCK]  # 1 for a sample to learn from, and otherwise 0
    vec noise[BLOCK_VECS]  # the errors' power in each bin

cdef struct Line:
    # A reference. Its partitions follow.
    real samples[2 * BLOCK]  # the last block, and the one in hand
    real mean, level, blocks  # its recent mean and variance, and the blocks since they jumped
    real centre  # follows the mean only when that is far off
    real age, inputs, errors  # the blocks from which P starts, and their sums of squares
    real peak  # of its power, followed slowly
    real blocks_off  # the last blocks that lay far to a side of the mean
    real unused[7]

cdef struct Partition:
    # Of 128 taps.
    Spectrum inputs  # less their centre
    # The weights; those of a filter that takes NBP's step; how they would differ with more wander.
    Spectrum filters[FILTERS]
    vec variance[BLOCK_VECS]  # P

cdef struct Filter:
    Shared* shared
    Levels* levels
    Py_ssize_t taps, references, partitions  # the last for each reference
    real* weights
    real* bias
    const Roots* roots


cdef inline Py_ssize_t partitions_for(Py_ssize_t taps) noexcept nogil:
    return (taps + BLOCK - 1) // BLOCK


cdef inline Py_ssize_t filter_reals(Py_ssize_t taps, Py_ssize_t references) noexcept nogil:
    cdef Py_ssize_t line = sizeof(Line) + partitions_for(taps) * sizeof(Partition)
    return (sizeof(Shared) + references * line) // sizeof(real)


cdef inline void open_filter(Filter* fir, const Learner* learner) noexcept nogil:
    cdef const Settings* settings = <const Settings*>learner.settings
    cdef Roots* roots = <Roots*>learner.tables
    if roots.first[0][1] == 0:  # at the first call
        find_roots(roots)
    fir.roots = roots
    fir.shared = <Shared*>learner.memory
    fir.levels = &fir.shared.levels
    fir.taps, fir.references = <Py_ssize_t>settings.taps, <Py_ssize_t>settings.references
    fir.partitions = partitions_for(fir.taps)
    fir.weights, fir.bias = <real*>learner.stack.last.weights, <real*>learner.stack.last.biases


cdef inline Line* line_of(const Filter* fir, Py_ssize_t reference) noexcept nogil:
    return <Line*>(<char*>(fir.shared + 1)
                   + reference * (sizeof(Line) + fir.partitions * sizeof(Partition)))


cdef inline real rounding_power(const Line* line) noexcept nogil:
    """What may be left of a constant sample once the centre is taken off. It is no signal."""
    cdef real remainder = 100 * REAL_EPSILON * line.centre
    return remainder * remainder


cdef inline Partition* partition(const Filter* fir, Py_ssize_t j) noexcept nogil:
    """They are counted through all the references."""
    return <Partition*>(line_of(fir, j // fir.partitions) + 1) + j % fir.partitions


cdef inline real* weights_of(const Filter* fir, Py_ssize_t j) noexcept nogil:
    return fir.weights + j // fir.partitions * fir.taps + j % fir.partitions * BLOCK


cdef inline Py_ssize_t taps_of(const Filter* fir, Py_ssize_t j) noexcept nogil:
    return min(fir.taps - j % fir.partitions * BLOCK, <Py_ssize_t>BLOCK)
