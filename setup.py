"""Builds the engine once for each instruction set and precision; see docs/architecture.md."""

import os
import runpy
import subprocess
import sys
import sysconfig
from pathlib import Path

from Cython import Tempita
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

MSVC = sys.platform == "win32"
SCALAR = MSVC or os.environ.get("FASTBP_SCALAR") == "1"
STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")  # free-threaded Python has none
CHECKED = os.environ.get("FASTBP_CHECKED") == "1"

ISA_FLAGS = {"baseline": []}
PLATFORM = sysconfig.get_platform()
UNIVERSAL = PLATFORM.endswith("universal2")  # one Mac binary for Intel and Arm
if (PLATFORM.endswith(("x86_64", "amd64")) or UNIVERSAL) and not SCALAR:
    for isa, flags in {"avx2": "avx2 fma", "avx512": "avx512f avx512dq avx512vl fma"}.items():
        for_intel = ["-Xarch_x86_64"] * UNIVERSAL
        ISA_FLAGS[isa] = [part for flag in flags.split() for part in (*for_intel, f"-m{flag}")]

# Contraction stays off so that the source alone decides what is rounded.
FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-wrapv"]
if MSVC:
    FLAGS = ["/O2", "/fp:precise"]
# The kernels are small functions that must be inlined into one another, then interleaved.
TUNING = {
    "clang": "-mllvm -inlinehint-threshold=3000",
    "gcc": "--param max-inline-insns-single=2000 --param large-function-growth=2000 "
    "--param inline-unit-growth=400 --param large-stack-frame-growth=10000 "
    "-fschedule-insns -fsched-pressure "
    # Only the kernels, which are marked inline. Inlining the bindings too doubles the build's time.
    "-fno-inline-functions "
    # Or a short loop over vectors becomes a memcpy, which keeps them out of registers.
    "-fno-tree-loop-distribute-patterns "
    # Cython marks all that a .pxd file holds as inline, and returns unset structs when it raises.
    "-Wno-attributes -Wno-maybe-uninitialized",
}
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"] if CHECKED else []
if CHECKED:
    FLAGS += ["-O1", "-g1", "-fno-wrapv", *SANITIZERS]

ENGINE = Path("fastbp/engine")
GENERATED = Path("build/checked" if CHECKED else "build/cython")
# Each file in these folders is a named part of the engine.
PARTS = {
    "activations": "activations",
    "losses": "losses",
    "batch_rules": "rules",
    "online_rules": "online/rules",
}


def write_if_changed(path, text):
    """A newer file would have everything rebuilt."""
    if not path.exists() or path.read_text("utf-8") != text:
        path.write_text(text, "utf-8")


def write_dispatchers():
    """Fill in the templates that choose a part by its name."""
    names = {
        kind: sorted(path.stem for path in (ENGINE / folder).glob("[a-z]*.pxd"))
        for kind, folder in PARTS.items()
    }
    for template in ENGINE.glob("*/*.in"):
        text = f"# Written by setup.py from {template.name}.\n"
        text += Tempita.sub(template.read_text("utf-8"), **names)
        write_if_changed(template.with_suffix(""), text)


def copy_headers():
    """Rules that are compiled at run time include the headers with which the engine was built."""
    for name in ("simd.h", "vector_math.h", "compiled_rule.h"):
        (ENGINE / "builds" / name).write_bytes(Path("csrc", name).read_bytes())


class TunedBuild(build_ext):
    def build_extensions(self):
        if not MSVC and not CHECKED:
            version = subprocess.check_output([*self.compiler.compiler_so, "--version"], text=True)
            for each in self.extensions:
                each.extra_compile_args += TUNING["clang" if "clang" in version else "gcc"].split()
        self.parallel = os.cpu_count()  # as an option, editable installs would ignore it
        super().build_extensions()


def extension(name, source, flags=(), macros=(), depends=()):
    return Extension(
        f"fastbp.engine.builds.{name}",
        [source],
        include_dirs=["csrc"],
        depends=[*sorted(map(str, Path("csrc").glob("*.h"))), *depends],
        define_macros=[("Py_LIMITED_API", "0x030B0000")] * STABLE_ABI
        + [(name, "1") for name in macros],
        extra_compile_args=[*FLAGS, *flags],
        extra_link_args=SANITIZERS,
        py_limited_api=STABLE_ABI,
    )


def module_source(c_source, name):
    """The path of a C file that compiles the engine as a module of this name."""
    path = c_source.with_name(f"{name}.c")
    write_if_changed(path, f'#define PyInit_engine PyInit_{name}\n#include "{c_source.name}"\n')
    return path.as_posix()


def engines(c_source):
    """Cython writes the engine's C once, and only the compiler's flags differ."""
    chosen = os.environ.get("FASTBP_BUILD")
    for isa, flags in ISA_FLAGS.items():
        for precision, macros in {"f64": [], "f32": ["FASTBP_FLOAT32"]}.items():
            name = f"{isa}_{precision}"
            if not chosen or name in chosen.split(","):
                defined = macros + ["FASTBP_SCALAR"] * SCALAR
                yield extension(
                    name, module_source(c_source, name), flags, defined, [str(c_source)]
                )


def cut_gpu_source(kernel):
    """Turn the C that Cython wrote for that extension into the source that a GPU compiles."""
    cut = runpy.run_path("csrc/cut_kernel.py")["cut"]
    text = cut(Path(kernel.sources[0]).read_text("utf-8"))
    Path("fastbp/gpu/kernel.cu").write_text(text, "utf-8")


if __name__ == "__main__":  # Cython's worker processes may import this file
    copy_headers()
    write_dispatchers()
    for_gpu = Extension("fastbp.engine.gpu.kernel", ["fastbp/engine/gpu/kernel.pyx"])
    for_cpu = Extension("fastbp.engine.bindings.engine", ["fastbp/engine/bindings/engine.pyx"])
    for_cpu, for_gpu, detector = cythonize(
        [for_cpu, for_gpu, extension("cpu", "fastbp/engine/builds/cpu.pyx")],
        build_dir=str(GENERATED),
        nthreads=os.cpu_count(),
        compiler_directives={
            "language_level": 3,
            "auto_pickle": False,
            "binding": False,
            "boundscheck": CHECKED,
            "cdivision": True,
            "infer_types": False,
            "wraparound": False,
        },
    )
    cut_gpu_source(for_gpu)
    setup(
        ext_modules=[*engines(Path(for_cpu.sources[0])), detector],
        cmdclass={"build_ext": TunedBuild},
        options={"bdist_wheel": {"py_limited_api": "cp311"}} if STABLE_ABI else {},
    )
