# What one launch of the GPU's kernel is told. The engine packs it, and the kernel reads it.
#
# Every member has eight bytes, so that both compilers lay it out alike.

from libc.stdint cimport int64_t, uint64_t

ctypedef uint64_t Address  # in the card's memory, or 0 for nothing

cdef enum:
    MOST_RULE_SETTINGS = 16
    # The places of the counters: the trials that threads have asked for, and that have ended.
    TAKEN = 0, FINISHED = 1
    # Room for all that a thread saves between launches, other than arrays.
    SAVED_SCALARS = 16

cdef struct SetAddresses:
    Address x, y, weights, spans

cdef struct RecordColumns:
    int64_t error, validation_error, test_error, gradient_norm, rate, weights

cdef struct Job:
    int64_t count  # of trials
    int64_t threads
    int64_t budget  # the evaluations that each thread runs in this launch
    uint64_t seed, first_trial
    double goal, max_epochs, gain, patience
    int64_t may_restart, keeps_last
    int64_t training_rows, validation_rows, test_rows, batch_size
    double quantile, penalty
    double settings[MOST_RULE_SETTINGS]
    Address recipe
    Address test_blocks, table  # unless each trial has its own rows

    # As in batch/feed.pxd.
    Address numbers, penalties, recipes, first_sizes, starts
    Address own_settings[MOST_RULE_SETTINGS]
    SetAddresses training, validation, test

    # As the `Results` of batch/driver.pxd.
    Address status, epochs, restarts, error, weights
    Address curves, curve_epochs
    int64_t curve_trials, curve_points
    Address records, record_epochs
    int64_t record_width
    RecordColumns columns

    # What lasts from launch to launch.
    Address counters
    Address slots  # each thread's trial, or -1 if it has none
    Address saved  # number k of thread t is at k * threads + t, so that neighbours read together
