"""Cuts the C that Cython writes for fastbp/engine/gpu/kernel.pyx down to a CUDA source.

What is left is the headers of this folder, Cython's type declarations, and the functions that a
thread can reach. None of it uses Python. setup.py runs this, and the wheel ships the result.
"""

import re
from pathlib import Path

_HEADERS = ("cuda_prelude.h", "simd.h", "vector_math.h", "tile.h", "philox.h", "cuda_link.h")
_ENTRY = "cuda_entry.h"

# How Cython begins the C name of a function, a type or an enum's member of the engine.
_PREFIX = r"__pyx_[fte]_6fastbp_6engine_"
# Those of the GPU's own folder, and one more, go by their plain names in the entry and constants.
_PLAIN = _PREFIX + r"(?:3gpu_\d+[a-z]+_|7network_5shape_(?=Layer))"
_FUNCTION = r"^static (?:CYTHON_INLINE )?([^\n;]*?(__pyx_f_\w+)\([^\n]*\{$.*?^\})"
_ROOT = _PREFIX + r"3gpu_(?:6kernel_run_thread|9proposals_propose_\w+)"

# A thread never calls these, which serve tiles. It compiles many times as fast without them.
_UNREACHED = _PREFIX + (
    r"(?:10evaluation_(?:5tiles_\w+|14tile_curvature_gauss_newton)|5maths_13tile_cholesky_\w+)"
)
# Nor these, unless the kernel has that constant.
_REACHED_IF = {
    _PREFIX + r"5batch_9recording_(?:begin|take_\w+)": "RECORDS",
    _PREFIX + r"5batch_9recording__test_error": "TEST_BLOCKS",
    _PREFIX + r"5batch_10epoch_pass_(?:unpack|begin|evaluate)": "MINIBATCH_VECS",
}
# Members that are the same in each of a thread's structs, and are put in place of their reads. The
# compiler would learn them late, or never: a struct stays in memory while a loop over its lanes is
# rolled, and that loop's count is in the struct.
_KNOWN_MEMBERS = {
    "space.trials": "1",
    "space.tiled": "0",
    "space.vecs": "WEIGHTS",
    "space.weights": "WEIGHTS",
    "shape.layers": "LAYERS",
    "shape.depth": "DEPTH",
    "shape.inputs": "INPUTS",
    "shape.outputs": "OUTPUTS",
    "shape.weights": "WEIGHTS",
    "problem.loss": "((decltype(__pyx_v_problem->loss))LOSS)",
    "data.spread": "0",
}
_READ_OF_MEMBER = r"__pyx_v_(\w+(?:(?:\.|->)\w+)+)(?![\w.]|->| = )"

# Cython holds `x if c else NULL` in a pointer to void, which C converts and C++ does not.
_UNTYPED_TEMPORARY = r"(?<=^  )void \*(?=__pyx_t_\d+;)"

# Each loop gets a macro of the prelude, by the name of its variable. These count rows, blocks of
# rows, mini-batches, and blocks of random numbers.
_LOOP_MARKS = dict.fromkeys(["row", "index", "step"], "KEEP_LOOP") | {"block": "DRAWING_LOOP"}
_COUNTED_LOOP = r"^( *)(for \(__pyx_t_\w+ = [^\n]*\n\s*__pyx_v_(\w+) = )"


def cut(c_text: str) -> str:
    """The CUDA source. Raises RuntimeError if Cython's C is not of the form that this expects."""
    c_text = re.sub(r"/\*(?! ####).*?\*/", "", c_text, flags=re.DOTALL)
    c_text = re.sub(r"\n\s*\n", "\n", c_text)
    functions = _reached_functions(_section(c_text, "module_code"))
    types = [_section(c_text, name) for name in ("numeric_typedefs", "type_declarations")]
    text = re.sub(_PLAIN, "", "\n".join([*types, "DEFINE_LAYERS", *functions]))
    text = re.sub(_READ_OF_MEMBER, _known_value, text)
    text = re.sub(_UNTYPED_TEMPORARY, "any_pointer ", text, flags=re.MULTILINE)
    text = re.sub(_COUNTED_LOOP, _marked_loop, text, flags=re.MULTILINE)
    if python := re.search(r"\b(?:Py(?!_ssize_t\b)[A-Z_]|__Pyx_)\w*", text):
        raise RuntimeError(f"the GPU's kernel reaches {python[0]}, which needs Python")
    return "\n".join([*map(_header, _HEADERS), text, _header(_ENTRY)])


def _header(name: str) -> str:
    text = Path(__file__).with_name(name).read_text("utf-8")
    return re.sub(r"#include.*", "", text)


def _section(c_text: str, name: str) -> str:
    found = re.search(rf"/\* #### Code section: {name} ### \*/(.*?)/\* ####", c_text, re.DOTALL)
    if not found:
        raise _changed(f"no longer marks a section {name!r}")
    return found[1]


def _reached_functions(code: str) -> list[str]:
    """The definitions that the entry needs, each after those that it calls."""
    defined = {each[2]: each[1] for each in re.finditer(_FUNCTION, code, re.DOTALL | re.MULTILINE)}
    ordered: dict[str, str] = {}

    def visit(name: str) -> None:
        if name not in defined:
            raise _changed(f"writes {name} in another form")
        defined[name] = _without_unreached_body(name, defined[name])
        for called in re.findall(r"__pyx_f_\w+", defined[name])[1:]:
            if called not in ordered:
                visit(called)
        ordered[name] = f"static inline {defined[name]}"

    # In this order the rules come before `run_thread`, which calls one through a macro.
    roots = sorted((name for name in defined if re.fullmatch(_ROOT, name)), reverse=True)
    if not roots or not roots[-1].endswith("run_thread"):
        raise _changed("names its functions in another way")
    for name in roots:
        visit(name)
    return list(ordered.values())


def _without_unreached_body(name: str, definition: str) -> str:
    head, _, body = definition.partition("\n")
    if re.fullmatch(_UNREACHED, name):
        return f"{head} __trap(); }}"
    for pattern, constant in _REACHED_IF.items():
        if re.fullmatch(pattern, name):
            return f"{head}\n#if {constant}\n{body}\n#else\n__trap(); }}\n#endif"
    return definition


def _known_value(read: re.Match[str]) -> str:
    *_, owner, member = re.split(r"\.|->", read[1])
    return _KNOWN_MEMBERS.get(f"{owner}.{member}", read[0])


def _marked_loop(loop: re.Match[str]) -> str:
    indent, start, counter = loop.groups()
    return f"{indent}{_LOOP_MARKS.get(counter, 'UNROLL_LOOP')} {start}"


def _changed(how: str) -> RuntimeError:
    return RuntimeError(
        f"this Cython {how}, so the GPU's kernel cannot be cut from its C. Use an earlier Cython, "
        "or update csrc/cut_kernel.py"
    )
