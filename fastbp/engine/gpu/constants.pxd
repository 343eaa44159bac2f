# What a GPU's kernel is compiled for. fastbp/gpu/source.py defines these for each kernel.

from fastbp.engine.batch.protocol cimport Trials
from fastbp.engine.network.shape cimport Layer

cdef extern from * nogil:
    enum:
        # The network and the loss
        DEPTH, INPUTS, OUTPUTS, WEIGHTS, WIDEST, SOFTMAX, LOSS
        # The rows, as in a `Data`; and the vectors in the blocks of both kinds
        TRAINING_BLOCKS, TRAINING_STRAND, VALIDATION_BLOCKS, VALIDATION_STRAND, ROW_VECS
        # Likewise the test rows, or zeros unless their error is recorded
        TEST_BLOCKS, TEST_STRAND, TEST_VECS
        # The vectors in a mini-batch's blocks, and the size of a table to draw it from; or zeros
        MINIBATCH_VECS, TABLE_REALS
        # The rule, as in a `Rule`
        SETTINGS, STATE_VECS, VECTORS, SCRATCH_VECS, BACKTRACKS
        # Whether there is a penalty, a `Feed`, rows in that, and room for weights and for records
        PENALISED, FED, OWN_ROWS, KEEPS_WEIGHTS, RECORDS
        # The vectors that a thread has in shared memory: none, the weights, or the rule's too
        SHARED_VECS
        # Whether loops are unrolled, so that arrays can lie in registers
        UNROLLED

    Layer* LAYERS
    void PROPOSE(Trials* trials) noexcept
