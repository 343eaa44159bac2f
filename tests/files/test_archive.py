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


def test_arrays_of_any_type_order_and_size_come_back(path):
    given = {
        "scalar": np.array(1.5),
        "empty": np.zeros((0, 3), np.int32),
        "flags": np.array([True, False]),
        "swapped": np.arange(6, dtype=">i2").reshape(2, 3),
        "by_column": np.asfortranarray(np.arange(24, dtype=np.float32).reshape(2, 3, 4)),
        "long": np.arange(100_001.0),
    }
    write_archive(path, "thing", 1, {}, given)
    _, arrays = read_archive(path, "thing", 1)
    for name, array in given.items():
        found = arrays[name]
        np.testing.assert_array_equal(found, array.astype(array.dtype.name), strict=True)
        assert found.flags.writeable
        assert found.flags.aligned


def test_a_large_array_is_not_held_twice(path):
    write_archive(path, "thing", 1, {}, {"a": np.ones(10**6)})
    tracemalloc.start()
    read_archive(path, "thing", 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.25 * path.stat().st_size


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"NUMPY", b"NUMPX"), (b"\x01\x00", b"\x02\x00"), (b"False", b"1 + 1"), (b"(2,)", b"(-2)")],
)
def test_a_malformed_header_of_an_array_is_refused(path, old, new):
    np.save(member := io.BytesIO(), np.zeros(2))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("b.npy", member.getvalue().replace(old, new, 1))
    with pytest.raises(ValueError, match="damaged"):
        read_archive(path, "thing", 2)


def test_a_changed_byte_at_the_end_of_a_long_array_is_noticed(path):
    write_archive(path, "thing", 1, {}, {"a": np.r_[np.zeros(10**5), np.pi]})
    damaged = path.read_bytes().replace(np.float64(np.pi).tobytes(), bytes(8))
    with pytest.raises(ValueError, match="CRC"):
        read_archive(damaged, "thing", 1)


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
