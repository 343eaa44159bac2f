"""Show the version, the SIMD target in use and the usable cores."""

import argparse

from fastbp import _backend
from fastbp._version import __version__


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The environment variable FASTBP_TARGET forces one of the available targets."


def run(args: argparse.Namespace) -> None:
    lanes = _backend.engine().lanes_per_vector
    print(f"fastbp     {__version__}")
    print(f"target     {_backend.target()} ({lanes} float64 lanes, {_backend.arithmetic()})")
    print(f"available  {', '.join(_backend.available_targets())}")
    print(f"cores      {_backend.usable_cores()}")
