"""The versioned container that every stored format uses.

An archive is an uncompressed ``.npz`` of numeric arrays plus a JSON header. It holds no pickle.
"""

from __future__ import annotations

import io
import json
import math
import os
from collections.abc import Mapping
from typing import IO, TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastbp import limits
from fastbp.files.outputs import FilePath, atomic_write

if TYPE_CHECKING:
    from zipfile import ZipFile


_HEADER = "header"


def write_archive(
    destination: FilePath | io.BytesIO,
    kind: str,
    version: int,
    header: Mapping[str, Any],
    arrays: Mapping[str, NDArray[Any]],
) -> None:
    """Store a JSON-able `header` and numeric `arrays` at exactly that path, or in memory."""
    envelope = {"kind": kind, "version": version, "arrays": sorted(arrays), "content": header}
    text = json.dumps(envelope).encode()
    if len(text) > limits.MAX_HEADER_BYTES:
        raise ValueError(f"the {kind}'s description exceeds {limits.MAX_HEADER_BYTES >> 20} MB")
    members: dict[str, Any] = {_HEADER: np.frombuffer(text, np.uint8), **arrays}
    if isinstance(destination, io.BytesIO):
        np.savez(destination, **members)
    else:
        with atomic_write(destination) as file:
            np.savez(file, **members)


def read_archive(
    source: FilePath | bytes, kind: str, version: int
) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """Return the header and arrays of an archive of this `kind`, no newer than `version`.

    `source` is a path, or the content of a file. Anything but such an archive raises ValueError.
    The arrays never take more memory than the file's size.
    """
    import zipfile

    name = source_name(source)
    with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                arrays = _read_arrays(archive, file.seek(0, os.SEEK_END))
            if _HEADER not in arrays or arrays[_HEADER].nbytes > limits.MAX_HEADER_BYTES:
                raise ValueError("its header is missing or too large")
            envelope = json.loads(arrays.pop(_HEADER).tobytes())
            found_kind, found_version = envelope["kind"], int(envelope["version"])
            header = dict(envelope["content"])
            # No checksum covers the zip directory, so damage there can hide whole arrays.
            if sorted(arrays) != envelope["arrays"]:
                raise ValueError("some of its arrays are missing")
        except MemoryError:
            raise
        except Exception as error:  # zipfile, NumPy and json raise a dozen types on damage
            raise ValueError(f"{name} is damaged or not a fastbp {kind} file: {error}") from error
    if found_kind != kind:
        raise ValueError(f"{name} is a fastbp {found_kind} file, not a {kind} file")
    if found_version > version:
        raise ValueError(
            f"{name} has {kind} format {found_version}, and this release reads up to {version}: "
            "upgrade fastbp"
        )
    return header, arrays


def source_name(source: FilePath | bytes) -> str:
    return "the content given" if isinstance(source, bytes) else os.fspath(source)


def _read_arrays(archive: ZipFile, file_size: int) -> dict[str, NDArray[Any]]:
    members = archive.infolist()
    if any(member.compress_type for member in members):
        raise ValueError("it is compressed")
    if sum(member.file_size for member in members) > file_size:
        raise ValueError("it claims more data than it holds")
    arrays = {}
    for member in members:
        with archive.open(member) as stream:
            arrays[member.filename.removesuffix(".npy")] = _read_array(stream, member.file_size)
    return arrays


def _read_array(stream: IO[bytes], size: int) -> NDArray[Any]:
    np.lib.format.read_magic(stream)
    shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.kind not in "biuf":
        raise ValueError(f"it holds an array of type {dtype}")
    if math.prod(shape) * dtype.itemsize != size - stream.tell():
        raise ValueError(f"it claims an array of shape {shape} in {size} bytes")
    stream.seek(0)
    array = np.lib.format.read_array(stream, allow_pickle=False)
    return array.astype(dtype.newbyteorder("="), copy=False)
