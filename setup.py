"""Builds the engine once for each target and precision. docs/architecture.md lists the switches."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

MSVC = sys.platform == "win32"
SCALAR = MSVC or os.environ.get("FASTBP_SCALAR") == "1"
CHECKED = os.environ.get("FASTBP_CHECKED") == "1"

TARGET_FLAGS = {"baseline": []}
if sysconfig.get_platform().endswith("x86_64") and not SCALAR:
    TARGET_FLAGS["avx2"] = ["-mavx2", "-mfma"]
    TARGET_FLAGS["avx512"] = ["-mavx512f", "-mavx512dq", "-mavx512vl", "-mfma"]

# Contraction stays off so that the source alone decides what is rounded.
FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-wrapv"]
if MSVC:
    FLAGS = ["/O2", "/fp:precise"]
# The kernels are small functions that must be inlined into one another, then interleaved.
TUNING = {
    "clang": "-mllvm -inlinehint-threshold=3000",
    "gcc": "-finline-limit=4000 --param large-function-growth=2000 --param inline-unit-growth=400 "
    "--param large-stack-frame-growth=10000 -fschedule-insns -fsched-pressure",
}
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"] if CHECKED else []
if CHECKED:
    FLAGS += ["-O1", "-g1", "-fno-wrapv", *SANITIZERS]


class TunedBuild(build_ext):
    def build_extensions(self):
        if not MSVC and not CHECKED:
            version = subprocess.check_output([*self.compiler.compiler_so, "--version"], text=True)
            for each in self.extensions:
                each.extra_compile_args += TUNING["clang" if "clang" in version else "gcc"].split()
        self.parallel = os.cpu_count()  # as an option, editable installs would ignore it
        super().build_extensions()


def extension(name, flags=(), macros=()):
    return Extension(
        f"fastbp.engine.targets.{name}",
        [f"fastbp/engine/targets/{name}.pyx"],
        include_dirs=["csrc"],
        depends=sorted(map(str, Path("csrc").glob("*.h"))),
        define_macros=[("Py_LIMITED_API", "0x030B0000"), *((macro, "1") for macro in macros)],
        extra_compile_args=[*FLAGS, *flags],
        extra_link_args=SANITIZERS,
        py_limited_api=True,
    )


def engines():
    chosen = os.environ.get("FASTBP_BUILD")
    for target, flags in TARGET_FLAGS.items():
        for precision, macros in {"f64": [], "f32": ["FASTBP_FLOAT32"]}.items():
            name = f"{target}_{precision}"
            if not chosen or name in chosen.split(","):
                yield extension(name, flags, macros + ["FASTBP_SCALAR"] * SCALAR)


setup(
    ext_modules=cythonize(
        [extension("cpu"), *engines()],
        build_dir="build/checked" if CHECKED else "build/cython",
        compiler_directives={
            "language_level": 3,
            "auto_pickle": False,
            "binding": False,
            "boundscheck": CHECKED,
            "cdivision": True,
            "infer_types": False,
            "wraparound": False,
        },
    ),
    cmdclass={"build_ext": TunedBuild},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
