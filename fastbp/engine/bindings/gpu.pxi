# What the GPU's kernel needs to be told, from the code that tells the CPU's.

cimport fastbp.engine.batch.epoch_pass as epoch_pass
cimport fastbp.engine.gpu.job as gpu_job
from fastbp.engine.batch.protocol cimport Rule
from fastbp.engine.evaluation.problem cimport Data, Problem, block_vecs
from fastbp.engine.maths.simd cimport lane_of, real, vec

most_rule_settings = <int>gpu_job.MOST_RULE_SETTINGS
saved_scalars = <int>gpu_job.SAVED_SCALARS


cdef const Problem* batch_in_lanes(Objective objective) except NULL:
    cdef const Problem* problem = &objective.problem
    if problem.space.tiled or problem.training.spread or problem.validation.spread:
        raise ValueError("the engine expected a batch in the lane layout")
    return problem


def describe_problem(Objective objective not None):
    cdef const Problem* problem = batch_in_lanes(objective)
    cdef int level
    sizes = {
        "DEPTH": problem.shape.depth,
        "INPUTS": problem.shape.inputs,
        "OUTPUTS": problem.shape.outputs,
        "WEIGHTS": problem.shape.weights,
        "WIDEST": problem.shape.widest,
        "SOFTMAX": <int>problem.shape.softmax,
        "LOSS": <int>problem.loss,
        "TRAINING_BLOCKS": problem.training.count,
        "TRAINING_STRAND": problem.training.strand,
        "VALIDATION_BLOCKS": problem.validation.count,
        "VALIDATION_STRAND": problem.validation.strand,
        "ROW_VECS": (problem.training.count + problem.validation.count) * block_vecs(problem),
        "TABLE_REALS": epoch_pass.table_reals(problem),
    }
    return sizes, [problem.shape.layers[level] for level in range(problem.shape.depth)]


def describe_rule(Objective objective not None, str kernel, dict settings):
    cdef Arena arena = Arena()
    cdef tuple names = setting_names(kernel)
    cdef Rule rule = batch_rule(kernel, shared_settings(kernel, names, settings, arena),
                                batch_in_lanes(objective))
    sizes = {
        "STATE_VECS": rule.state_bytes // sizeof(vec),
        "VECTORS": rule.vectors,
        "SCRATCH_VECS": rule.scratch_vecs,
        "BACKTRACKS": <int>rule.backtracks,
    }
    return sizes, names


cdef real* copy_first_lane(const Problem* problem, const Data* data, real* to) noexcept nogil:
    """Returns the end of the copy."""
    cdef Py_ssize_t j, count = data.count * block_vecs(problem)
    for j in range(count):
        to[j] = lane_of(data.blocks[j], 0)
    return to + count


def copy_packed_rows(Objective objective not None, out):
    cdef const Problem* problem = batch_in_lanes(objective)
    cdef Py_ssize_t blocks = problem.training.count + problem.validation.count
    cdef real* to = <real*>address(out, blocks * block_vecs(problem), sizeof(real), True)
    to = copy_first_lane(problem, &problem.training, to)
    copy_first_lane(problem, &problem.validation, to)


def copy_table(Objective objective not None, out):
    cdef const Problem* problem = batch_in_lanes(objective)
    epoch_pass.unpack(problem, 0,
                      <real*>address(out, epoch_pass.table_reals(problem), sizeof(real), True))


def pack_job(dict members):
    cdef gpu_job.Job job = members
    return (<const char*>&job)[:sizeof(job)]
