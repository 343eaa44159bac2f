"""A checkpoint serves its own trials, and no others."""

import shutil

import numpy as np
import pytest
from random_problems import assert_same_trials

import fastbp as fb
from fastbp.files.archive import read_archive, write_archive

XOR = fb.problems.xor(max_epochs=150)
SOURCE = """
import fastbp as fb
RATE = 0.1
def helper(gradient): return 1.0 * gradient
class Mine(fb.CustomRule):
    gain = 1.0
    def step(self, state, weights, error, gradient, push=1.0):
        return weights - RATE * self.gain * push * helper(gradient)
"""


def rule_from(source):
    names = {}
    exec(source, names)
    return names["Mine"]()


@pytest.mark.parametrize(
    "edit",
    [
        ("RATE = 0.1", "RATE = 0.2"),
        ("1.0 * g", "1.5 * g"),
        ("n = 1.0", "n = 0.5"),
        ("h=1.0", "h=2.0"),
    ],
)
@pytest.mark.parametrize("n", [20, 40])
def test_an_edit_outside_the_rules_own_code_is_noticed(tmp_path, edit, n):
    first = fb.run_trials(XOR, rule_from(SOURCE), 20, checkpoint=tmp_path)
    with pytest.raises(ValueError, match=r"does not repeat: the rule.* has changed"):
        fb.run_trials(XOR, rule_from(SOURCE.replace(*edit)), n, checkpoint=tmp_path)
    again = fb.run_trials(XOR, rule_from(f"# a remark\n{SOURCE}"), n, checkpoint=tmp_path)
    assert_same_trials(first, again, 20)


def test_trials_with_other_bits_are_returned_but_not_added_to(tmp_path):
    fb.run_trials(XOR, "bbp", 10, checkpoint=tmp_path, threads=1)
    for path in tmp_path.iterdir():
        header, arrays = read_archive(path, "checkpoint", 2)
        header |= {"numerics": "version 0 with FMA", "version": "0.0.9"}
        arrays = {k: np.nextafter(v, 9) if k == "error" else v for k, v in arrays.items()}
        write_archive(path, "checkpoint", 2, header, arrays)
    stored = fb.run_trials(XOR, "bbp", 8, checkpoint=tmp_path)
    assert np.array_equal(stored.error, np.nextafter(fb.run_trials(XOR, "bbp", 8).error, 9))
    assert stored.settings()["version"] == "0.0.9"
    with pytest.raises(ValueError, match=r"made by fastbp 0\.0\.9 with numerics version 0"):
        fb.run_trials(XOR, "bbp", 11, checkpoint=tmp_path)


def test_two_runs_that_shared_a_folder_count_each_trial_once(tmp_path):
    fb.run_trials(XOR, "bbp", 30, checkpoint=tmp_path / "short", threads=1)
    long = fb.run_trials(XOR, "bbp", 31, checkpoint=tmp_path / "long", threads=1)
    short = fb.run_trials(XOR, "bbp", 30, checkpoint=tmp_path / "short")
    shutil.copytree(tmp_path / "short", tmp_path / "long", dirs_exist_ok=True)
    shared = fb.run_trials(XOR, "bbp", 31, checkpoint=tmp_path / "long")
    assert shared.seconds == pytest.approx(short.seconds + long.seconds / 31)
    assert_same_trials(shared, long)
