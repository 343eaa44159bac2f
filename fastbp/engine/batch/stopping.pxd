# When a trial ends or restarts, and the best that it has seen.

from libc.math cimport INFINITY

from fastbp.engine.batch.protocol cimport Trials
from fastbp.engine.maths.simd cimport (
    REAL_MAX, aligned_vec, at_most, less, mask, maximum, minimum, real, splat, vec, where,
)

# In the order of fastbp.engine.records.Status.
cdef enum Status:
    RUNNING = -1
    SOLVED, OUT_OF_EPOCHS, STALLED, DIVERGED, CONVERGED

cdef struct Criteria:
    real goal  # negative for none
    real max_epochs
    real gain, patience  # progress is flat after `patience` epochs without this relative gain
    bint restarts  # on a stall or divergence

cdef struct Tally:
    aligned_vec epochs, restarts  # both -1 until the first evaluation
    aligned_vec best_error, best_watched  # `watched` is the validation error, if there is one
    aligned_vec first_error  # since the last restart
    aligned_vec mark, flat_epochs  # the watched error at the last gain, and the epochs since
    mask improved, solved, diverged, flat  # what the last evaluation showed


cdef inline void begin(Tally* tally, mask chosen) noexcept nogil:
    tally.epochs = where(chosen, splat(-1), tally.epochs)
    tally.restarts = where(chosen, splat(-1), tally.restarts)
    tally.best_error = where(chosen, splat(INFINITY), tally.best_error)
    tally.best_watched = where(chosen, splat(INFINITY), tally.best_watched)


cdef inline void observe(Tally* tally, const Criteria* criteria, mask fresh, vec error,
                         vec watched, bint backtracks) noexcept nogil:
    cdef vec one = splat(1), first = where(fresh, error, tally.first_error)
    cdef mask solved = at_most(error, splat(criteria.goal))
    cdef mask improved = solved | less(watched, tally.best_watched)
    cdef mask gained = fresh | less(watched, tally.mark * splat(1 - criteria.gain))
    cdef vec ceiling = minimum(splat(1e30) * maximum(first, one), splat(REAL_MAX))
    cdef mask diverged = ~at_most(error, ceiling)
    cdef vec flat_epochs = where(gained, splat(0), tally.flat_epochs + one)
    cdef mask flat = at_most(splat(criteria.patience), flat_epochs)

    tally.epochs = tally.epochs + one
    tally.restarts = where(fresh, tally.restarts + one, tally.restarts)
    tally.best_error = where(improved, error, tally.best_error)
    tally.best_watched = where(improved, watched, tally.best_watched)
    tally.first_error = first
    tally.mark = where(gained, watched, tally.mark)
    tally.flat_epochs = flat_epochs
    tally.improved = improved
    tally.solved = solved
    tally.diverged = diverged & fresh if backtracks else diverged
    # An error that is running away also sets no records, but it has not converged.
    tally.flat = flat if criteria.restarts else flat & at_most(error, first + first)


cdef inline mask eventful(const Tally* tally, const Criteria* criteria,
                          const Trials* trials) noexcept nogil:
    """The trials that end or restart now."""
    return (tally.solved | tally.diverged | tally.flat | trials.stalled | trials.settled
            | trials.restart | at_most(splat(criteria.max_epochs), tally.epochs))


cdef inline vec _code(Status status) noexcept nogil:
    return splat(<int>status)


cdef inline vec verdict(const Tally* tally, const Criteria* criteria,
                        const Trials* trials) noexcept nogil:
    """The status of each eventful trial; RUNNING for those that restart."""
    cdef vec status = _code(RUNNING)
    if not criteria.restarts:
        status = where(tally.flat | trials.settled,
                       _code(CONVERGED if criteria.goal < 0 else STALLED), status)
        status = where(trials.stalled, _code(STALLED), status)
        status = where(tally.diverged, _code(DIVERGED), status)
    status = where(trials.restart, _code(RUNNING), status)
    status = where(less(status, splat(0)) & at_most(splat(criteria.max_epochs), tally.epochs),
                   _code(OUT_OF_EPOCHS), status)
    return where(tally.solved, _code(SOLVED), status)
