"""Checking where a file is to go, and writing it atomically."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

FilePath = str | os.PathLike[str]


@contextmanager
def atomic_write(path: FilePath) -> Iterator[BinaryIO]:
    """Open a binary file that replaces `path` only once it is complete."""
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as file:  # a pipe or device cannot be replaced
            yield file
        return
    target = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".fastbp-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            with suppress(FileNotFoundError):
                os.chmod(draft, os.stat(target).st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.filename == draft:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        with suppress(OSError):
            os.unlink(draft)


def output_suffix(path: FilePath, allowed: Sequence[str]) -> str:
    """The extension of a file to write, checked so that a long run can refuse it beforehand."""
    path = Path(path)
    if path.suffix.lower() not in allowed:
        raise ValueError(f"cannot write {str(path)!r}: its name must end in {', '.join(allowed)}")
    if not path.parent.is_dir():
        raise ValueError(f"cannot write {str(path)!r}: there is no folder {str(path.parent)!r}")
    return path.suffix.lower()


def write_text(path: FilePath, text: str) -> None:
    """Write UTF-8 text atomically, ending in a newline."""
    with atomic_write(path) as file:
        file.write(text.removesuffix("\n").encode() + b"\n")
