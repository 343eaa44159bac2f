/* What the library of a rule that is compiled at run time gives the engine. */
#ifndef FASTBP_COMPILED_RULE_H
#define FASTBP_COMPILED_RULE_H

#include "simd.h"

typedef struct {
    int lanes, real_bytes, tiled; /* what it was compiled for */
    ptrdiff_t weights, settings;
    ptrdiff_t memory_vecs; /* for each vector of trials */
    /* Sets the memory of the `fresh` trials, moves the weights, and writes the history's rate. */
    void (*propose)(vec *weights, const vec *settings, vec *memory, const vec *gradient,
                    const vec *error, const mask *fresh, vec *rate);
} CompiledRule;

#endif
