"""Measure fastbp against its peers and its targets."""

import argparse
import importlib
import os
from pathlib import Path

SECTIONS = (
    "batches",
    "evaluations",
    "streams",
    "tables",
)

# Peers get one core, like fastbp, and their BLAS picks its own best kernels.
ONE_CORE = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "NUMBA_NUM_THREADS": "1",
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1",
    "JAX_PLATFORMS": "cpu",
}
SLOWING = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--quick", action="store_true", help="small sizes: a check, not a result")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    args = parser.parse_args()
    for name in SLOWING:
        os.environ.pop(name, None)
    os.environ.update(ONE_CORE)
    for section in args.sections or SECTIONS:
        print(section)
        for figure in importlib.import_module(f"bench.{section}").measure(args.quick):
            print(" ", figure)


if __name__ == "__main__":
    main()
