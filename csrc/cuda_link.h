/* The `propose` of a rule that is compiled at run time, as in compiled_rule.h. If the kernel has
 * such a rule, fastbp/gpu/source.py puts its text at the end, in this namespace. */

#if COMPILED_RULE
namespace compiled {
static inline void propose(vec *weights, const vec *settings, vec *memory, const vec *gradient,
                           const vec *error, const mask *fresh, vec *rate);
}
#define compiled_step compiled::propose
#else
#define compiled_step(...) __trap()
#endif
