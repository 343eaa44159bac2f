# The engine's rules, by the name that their Python classes give as `kernel`.

cimport fastbp.engine.rules.abb as abb
cimport fastbp.engine.rules.adam as adam
cimport fastbp.engine.rules.bb as bb
cimport fastbp.engine.rules.bp as bp
cimport fastbp.engine.rules.lbfgs as lbfgs
cimport fastbp.engine.rules.lm as lm
cimport fastbp.engine.rules.momentum as momentum
cimport fastbp.engine.rules.nbp as nbp
cimport fastbp.engine.rules.rprop as rprop
cimport fastbp.engine.rules.scg as scg
from fastbp.engine.rules.protocol cimport Rule, make_rule
from fastbp.engine.simd cimport real
from fastbp.engine.task cimport Task


cdef Rule find_rule(str kernel, const Task* task, const real* settings) except *:
    if kernel == "bp":
        return bp.describe()
    if kernel == "momentum":
        return momentum.describe()
    if kernel == "bb":
        return bb.describe()
    if kernel == "abb":
        return abb.describe()
    if kernel == "rprop":
        return rprop.describe()
    if kernel == "adam":
        return adam.describe()
    if kernel == "scg":
        return scg.describe()
    if kernel == "lbfgs":
        return lbfgs.describe(settings)
    if kernel == "lm":
        return lm.describe(task)
    if kernel == "nbp":
        return nbp.describe(task)
    if kernel == "custom":  # Python proposes
        return make_rule(NULL, state_bytes=0, vectors=0, backtracks=False)
    raise ValueError(f"the engine has no rule {kernel!r}")
