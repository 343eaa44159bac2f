# The engine's face to Python. Only these files allocate memory or touch Python objects.
# fastbp/engine/interface.pyi describes what they offer.

include "memory.pxi"
include "rules.pxi"
include "evaluation.pxi"
include "backend.pxi"
include "linking.pxi"
include "sets.pxi"
include "training.pxi"
include "encoding.pxi"
include "minibatches.pxi"
include "prediction.pxi"
include "streams.pxi"
include "probes.pxi"
include "gpu.pxi"
