import io
import os
import subprocess
import sys
import tracemalloc
import zipfile

import numpy as np
import pytest

from fastbp.files.archive import read_archive, write_archive
from fastbp.files.outputs import atomic_write


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "thing.bin"
    write_archive(path, "thing", 2, {"name": "größe"}, {"a": np.arange(6.0).reshape(2, 3).T})
    return path


def test_round_trip_and_plain_numpy_can_open_it(path):
    header, arrays = read_archive(path, "thing", 2)
    assert header == {"name": "größe"}
    assert arrays["a"].tolist() == [[0, 3], [1, 4], [2, 5]]
    with np.load(path, allow_pickle=False) as plain:
        assert plain["a"].shape == (3, 2)


def test_other_kind_and_newer_version_are_named(path):
    with pytest.raises(ValueError, match="thing file, not a model"):
        read_archive(path, "model", 2)
    with pytest.raises(ValueError, match="upgrade"):
        read_archive(path, "thing", 1)


def test_pickled_and_compressed_arrays_are_refused(tmp_path):
    np.savez(tmp_path / "pickled.npz", header=np.array([{}], object))
    with pytest.raises(ValueError, match="type object"):
        read_archive(tmp_path / "pickled.npz", "thing", 1)
    np.savez_compressed(tmp_path / "packed.npz", header=np.zeros(10**6))
    with pytest.raises(ValueError, match="compressed"):
        read_archive(tmp_path / "packed.npz", "thing", 1)


def test_a_claimed_huge_array_is_refused_before_allocation(path):
    claim = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        claim, {"descr": "<f8", "fortran_order": False, "shape": (10**8,)}
    )
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("huge.npy", claim.getvalue())
    tracemalloc.start()
    with pytest.raises(ValueError, match="claims an array"):
        read_archive(path, "thing", 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7


def test_a_failed_write_leaves_the_earlier_file_and_no_litter(path):
    before = path.read_bytes()
    with pytest.raises(TypeError), atomic_write(path) as file:
        file.write("text, not bytes")
    assert path.read_bytes() == before
    assert os.listdir(path.parent) == [path.name]


def test_a_kill_during_a_save_leaves_the_earlier_file_whole(path):
    script = """
import sys, numpy as np
from fastbp.files.archive import write_archive
class Stuck:
    def __array__(self, *args, **kwargs):
        print("half written", flush=True)
        sys.stdin.read()
write_archive(sys.argv[1], "thing", 2, {}, {"a": np.ones(10**6), "b": Stuck()})
"""
    before = path.read_bytes()
    command = [sys.executable, "-c", script, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as saver:
        assert saver.stdout.readline().strip() == b"half written"
        saver.kill()
    assert path.read_bytes() == before


@pytest.mark.skipif(os.name != "posix", reason="POSIX links and permissions")
def test_links_and_permissions_survive(path):
    path.chmod(0o600)
    link = path.with_name("link")
    link.symlink_to(path)
    with atomic_write(link) as file:
        file.write(b"new")
    assert link.is_symlink()
    assert path.read_bytes() == b"new"
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_missing_folder_is_reported_under_the_users_name(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"m\.npz"):
        write_archive(tmp_path / "absent" / "m.npz", "thing", 1, {}, {})
