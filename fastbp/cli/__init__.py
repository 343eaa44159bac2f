"""The `fastbp` command. Each public module here is a subcommand."""

import argparse
import importlib
import io
import pkgutil
import sys
import warnings
from collections.abc import Sequence
from functools import partial

from fastbp._version import __version__
from fastbp.files.characters import SPELL_OUT, visible

# The statuses that a shell gives a process that SIGINT or SIGPIPE has ended.
_INTERRUPTED = 130
_BROKEN_PIPE = 141


def build_parser(first_argument: str | None = None) -> argparse.ArgumentParser:
    """A parser with a subcommand for each public module, from its `add_arguments` and `run`.

    If the `first_argument` names one, the others are left out, and so are not imported.
    """
    parser = argparse.ArgumentParser("fastbp", description="Train small networks, fast.")
    parser.add_argument("--version", action="version", version=f"fastbp {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    names = [found.name for found in pkgutil.iter_modules(__path__) if found.name[0] != "_"]
    for name in [first_argument] if first_argument in names else names:
        module = importlib.import_module(f"{__name__}.{name}")
        summary = (module.__doc__ or "").partition("\n")[0]
        command = commands.add_parser(name, help=summary, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. Errors and warnings are one line each."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=SPELL_OUT)
    argv = sys.argv[1:] if argv is None else argv
    args = build_parser(*argv[:1]).parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = partial(_show_once, set())
            args.run(args)
    except BrokenPipeError:  # as in `fastbp ... | head`
        return _BROKEN_PIPE
    except (ValueError, OSError, ImportError, MemoryError) as error:
        print(f"fastbp: error: {visible(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("fastbp: interrupted", file=sys.stderr)
        return _INTERRUPTED
    return 0


def _show_once(shown: set[str], message: Warning | str, *_: object, **__: object) -> None:
    """Print a warning, unless it is among those `shown`, or is meant for programmers."""
    if str(message) not in shown and not isinstance(message, DeprecationWarning):
        shown.add(str(message))
        print(f"fastbp: {visible(str(message))}", file=sys.stderr)
