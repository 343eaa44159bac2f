"""Opening any input: pipes, compression, limits, and errors that name the file."""

import atexit
import bz2
import gzip
import importlib
import io
import lzma
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from fastbp import limits
from fastbp.files.outputs import FilePath

COMPRESSIONS: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma}
PARQUET = (".parquet", ".pq")


class Format(NamedTuple):
    """What the user has stated of a table's file. `read_table` has the same arguments."""

    separator: str | None
    decimal: str | None
    header_row: int | None
    encoding: str
    sheet: str | None


class Source(NamedTuple):
    """The cells of a table's file, before anything is known of their meaning."""

    top: list[list[str]]  # the first rows
    # Given the first row, the width, the columns to leave as text and the decimal mark.
    blocks: Callable[[int, int, set[int], str], Iterator[Any]]
    rows: int  # at most
    hollow: Callable[[], Iterable[int]] = tuple  # finds the rows that have cells, all empty
    separator: str = ""  # if the file is text
    quoted: bool = False  # whether its rows start with a quote, as R's row labels do


def block_rows(width: int) -> int:
    return max(500_000 // width, 1000)


def check_size(n_bytes: int = 0, cells: int = 0, columns: int = 0) -> None:
    for unit, count, most in (
        ("bytes", n_bytes, limits.MAX_TABLE_BYTES),
        ("cells", cells, limits.MAX_CELLS),
        ("columns", columns, limits.MAX_COLUMNS),
    ):
        if count > most:
            raise ValueError(f"it is over the limit of {most:,} {unit}")


def rereadable(path: FilePath) -> Path:
    """The path of a file, or of a copy of what a pipe holds."""
    if not os.path.isfile(path):
        with (
            open(path, "rb") as pipe,
            tempfile.NamedTemporaryFile(suffix=Path(path).suffix, delete=False) as copy,
        ):
            atexit.register(os.unlink, path := copy.name)
            while copy.write(pipe.read(1 << 20)):
                check_size(copy.tell())
    check_size(os.path.getsize(path))
    return Path(path)


def open_text(path: Path, encoding: str) -> Any:
    return COMPRESSIONS.get(path.suffix.lower(), io).open(path, "rt", encoding=encoding)


def stretches(path: Path, encoding: str) -> Iterator[str]:
    """A text file, some megabytes of whole lines at a time."""
    with open_text(path, encoding) as file:
        size = 0
        while text := file.read(1 << 22) + file.readline(1 << 22):
            check_size(size := size + len(text))
            if "\0" in text:
                raise UnicodeError("it holds NUL bytes")
            yield text


@contextmanager
def naming(path: FilePath) -> Iterator[None]:
    """Turn whatever a library raises on a damaged file into a ValueError that names the file."""
    try:
        yield
    except UnicodeError as error:
        fix = "save it as UTF-8, or state its encoding (--encoding cp1252, utf-16, ...)"
        raise ValueError(f"{os.fspath(path)}: {error}: {fix}") from error
    except (ImportError, MemoryError, FileNotFoundError, PermissionError, IsADirectoryError):
        raise
    except Exception as error:
        kind = "" if isinstance(error, ValueError) else " cannot be read"
        raise ValueError(f"{os.fspath(path)}{kind}: {str(error).strip()}") from error


def extra(name: str, module: str) -> Any:
    """Import a module that only that extra installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(f"{error}: install fastbp's `{name}` extra") from error
