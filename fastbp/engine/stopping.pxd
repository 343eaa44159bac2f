# When a trial ends or restarts, and the best that it has seen.

from libc.math cimport INFINITY

from fastbp.engine.rules.protocol cimport Search
from fastbp.engine.simd cimport (
    REAL_MAX, aligned_vec, at_most, less, mask, maximum, minimum, real, splat, vec, where,
)

# In the order of fastbp.results.Status.
cdef enum Status:
    RUNNING = -1
    SOLVED, OUT_OF_EPOCHS, STALLED, DIVERGED, CONVERGED

cdef struct Criteria:
    real goal  # negative for none
    real max_epochs
    real gain, patience  # progress is flat after `patience` epochs without this relative gain
    bint restarts  # on a stall or divergence

cdef struct Progress:
    aligned_vec epochs, restarts  # both -1 until the first evaluation
    aligned_vec best_error, best_watched  # `watched` is the validation error, if there is one
    aligned_vec first_error  # since the last restart
    aligned_vec mark, flat_epochs  # the watched error at the last gain, and the epochs since
    mask improved, solved, diverged, flat  # what the last evaluation showed


cdef inline void begin(Progress* progress, mask chosen) noexcept nogil:
    progress.epochs = where(chosen, splat(-1), progress.epochs)
    progress.restarts = where(chosen, splat(-1), progress.restarts)
    progress.best_error = where(chosen, splat(INFINITY), progress.best_error)
    progress.best_watched = where(chosen, splat(INFINITY), progress.best_watched)


cdef inline void observe(Progress* progress, const Criteria* criteria, mask fresh, vec error,
                         vec watched, bint backtracks) noexcept nogil:
    cdef vec one = splat(1), first = where(fresh, error, progress.first_error)
    cdef mask solved = at_most(error, splat(criteria.goal))
    cdef mask improved = solved | less(watched, progress.best_watched)
    cdef mask gained = fresh | less(watched, progress.mark * splat(1 - criteria.gain))
    cdef vec ceiling = minimum(splat(1e30) * maximum(first, one), splat(REAL_MAX))
    cdef mask diverged = ~at_most(error, ceiling)
    cdef vec flat_epochs = where(gained, splat(0), progress.flat_epochs + one)
    cdef mask flat = at_most(splat(criteria.patience), flat_epochs)

    progress.epochs = progress.epochs + one
    progress.restarts = where(fresh, progress.restarts + one, progress.restarts)
    progress.best_error = where(improved, error, progress.best_error)
    progress.best_watched = where(improved, watched, progress.best_watched)
    progress.first_error = first
    progress.mark = where(gained, watched, progress.mark)
    progress.flat_epochs = flat_epochs
    progress.improved = improved
    progress.solved = solved
    progress.diverged = diverged & fresh if backtracks else diverged
    # An error that is running away also sets no records, but it has not converged.
    progress.flat = flat if criteria.restarts else flat & at_most(error, first + first)


cdef inline mask eventful(const Progress* progress, const Criteria* criteria,
                          const Search* search) noexcept nogil:
    """The trials that end or restart now."""
    return (progress.solved | progress.diverged | progress.flat | search.stalled | search.settled
            | search.restart | at_most(splat(criteria.max_epochs), progress.epochs))


cdef inline vec _code(Status status) noexcept nogil:
    return splat(<int>status)


cdef inline vec verdict(const Progress* progress, const Criteria* criteria,
                        const Search* search) noexcept nogil:
    """The status of each eventful trial; RUNNING for those that restart."""
    cdef vec status = _code(RUNNING)
    if not criteria.restarts:
        status = where(progress.flat | search.settled,
                       _code(CONVERGED if criteria.goal < 0 else STALLED), status)
        status = where(search.stalled, _code(STALLED), status)
        status = where(progress.diverged, _code(DIVERGED), status)
    status = where(search.restart, _code(RUNNING), status)
    status = where(less(status, splat(0)) & at_most(splat(criteria.max_epochs), progress.epochs),
                   _code(OUT_OF_EPOCHS), status)
    return where(progress.solved, _code(SOLVED), status)
