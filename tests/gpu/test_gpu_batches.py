"""All that surrounds the kernel: parts, launches, memory, checkpoints, refusals and commands."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gpu_cases import assert_same_bits, check_against_the_cpu, small, stack

import fastbp as fb
from fastbp.cli import main
from fastbp.gpu import stepping
from fastbp.trials import on_gpu

XOR = fb.problems.xor()
BUDGET = 2  # its place in a `Job`


def interrupt_after(host, launches):
    def count(job):
        if host.launches == launches:
            raise KeyboardInterrupt

    host.before_launch = count


@pytest.fixture
def small_parts(monkeypatch):
    """Each has as many trials as the card has threads."""
    monkeypatch.setattr(on_gpu, "_PART_SECONDS", 0)


def test_a_batch_larger_than_the_card_runs_in_parts(host):
    host.total_bytes = 12_000
    check_against_the_cpu(XOR, "bbp", 500, keep_weights=True)
    assert len(host.allocations) > 4
    assert not host.memory


def test_parts_keep_each_trials_set_and_settings(host, small_parts):
    rates = np.linspace(0.01, 0.1, 25)
    check_against_the_cpu(stack([6, 6, 6]), "adam", 25, settings={"rate": rates}, keep_curves=True)
    assert len(host.allocations) == 4


@pytest.mark.parametrize("short", [{"total_bytes": 1000}, {"thread_bytes": 2**28}])
def test_memory_is_checked_before_any_is_taken(host, short):
    vars(host).update(short)
    with pytest.raises(MemoryError, match=r"MB free, and running 1 of .* use device=\"cpu\""):
        fb.run_trials(XOR, "bbp", 100, device="cuda")
    assert not host.allocations


def test_local_memory_that_the_driver_holds_is_not_counted_twice(host, small_parts):
    host.thread_bytes = host.total_bytes // host.most_threads * 3 // 4
    check_against_the_cpu(XOR, "bbp", 20)


def test_launches_grow_to_a_slice_of_time(host, monkeypatch):
    budgets = []
    host.before_launch = lambda job: budgets.append(int(np.frombuffer(job, np.int64)[BUDGET]))
    seconds_each = stepping.SLICE_SECONDS / 100
    clock = type("Clock", (), {"perf_counter": lambda: sum(budgets) * seconds_each})
    monkeypatch.setattr(stepping, "time", clock)
    trials = check_against_the_cpu(XOR, "bbp", 30)
    assert budgets[:3] == [1, 9, 73]
    assert set(budgets[3:]) <= {100, 101}
    assert trials.seconds == pytest.approx(sum(budgets) * seconds_each)


def test_ctrl_c_ends_a_long_trial_and_frees_the_card(host):
    interrupt_after(host, 3)
    with pytest.raises(KeyboardInterrupt):
        fb.run_trials(XOR.replace(goal=0, max_epochs=10**7), "bp", 3, device="cuda")
    assert host.allocations
    assert not host.memory


def test_a_checkpoint_moves_between_the_card_and_the_cpu(host, small_parts, tmp_path):
    def run(n, device):
        return fb.run_trials(XOR, "bbp", n, checkpoint=tmp_path, device=device, progress=True)

    def interrupt_third_part(job):
        if len(host.allocations) == 3:
            raise KeyboardInterrupt

    host.before_launch = interrupt_third_part
    with pytest.raises(KeyboardInterrupt):
        run(40, "cuda")
    host.before_launch = lambda job: None
    run(14, "cuda")
    assert len(host.allocations) == 3  # the first two parts were kept
    run(33, "cpu")
    assert_same_bits(run(40, "cuda"), fb.run_trials(XOR, "bbp", 40))
    assert len(host.allocations) == 4


def test_sweep_tune_and_compare(host):
    rates = {"rate": [0.01, 0.1]}
    calls = [
        lambda **where: fb.sweep(XOR, "adam", rates, 5, **where).trials,
        lambda **where: fb.tune(XOR, "adam", rates, 10, **where).trials,
        lambda **where: fb.compare(XOR, ["bbp", "adam"], 10, **where).batches["xor"]["bbp"],
    ]
    for call in calls:
        assert_same_bits(call(device="cuda"), call())


def test_a_comparison_says_whose_times_it_shows(host):
    for device, times in [("cuda", "those of the GPU's launches"), ("cpu", "CPU times")]:
        words = str(fb.compare(XOR, "bbp", 5, device=device)).split()
        assert f"Times are {times}." in " ".join(words)


@pytest.mark.parametrize(
    "command",
    ["trials xor --rule bbp", "compare xor --rules bbp", "sweep xor --rule adam:rate=0.01,0.1"],
)
def test_the_commands(host, capsys, command):
    assert main([*command.split(), "-n", "10", "--device", "cuda"]) == 0
    assert ", cuda, float64" in capsys.readouterr().out
    assert host.launches


class Descent(fb.CustomRule):
    def step(self, state, weights, error, gradient):
        return weights - 0.1 * gradient


REFUSED = {
    "custom rules": (XOR, Descent(), {}),
    "5,000 test rows": (
        small([2, 2, 1], test=(np.zeros((5000, 2)), np.zeros(5000))),
        "bbp",
        {"record": "test_error"},
    ),
    "35-30-26.* too large for the lane layout": (fb.problems.font(), "bbp", {}),
    "5,000 rows, which is too large": (stack([6, 5000]), "bbp", {}),
    'layout="tiles"': (XOR.replace(layout="tiles"), "bbp", {}),
    "run lm for 4-14-1": (small([4, 14, 1]), "lm", {}),
    "KiB in a thread": (small([100, 100, 1], layout="lanes"), "lbfgs", {}),
    "takes no executor": (XOR, "bbp", {"executor": ThreadPoolExecutor(1)}),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_a_card_cannot_run_is_refused_by_name(host, cause):
    problem, rule, options = REFUSED[cause]
    with pytest.raises(ValueError, match=f'device="cuda".*{cause}'):
        fb.run_trials(problem, rule, 5, device="cuda", **options)
    assert not host.launches


def test_an_optax_rule_with_too_many_settings_is_refused(host):
    sgd = pytest.importorskip("optax").sgd
    rule = fb.Optax(lambda **rates: sgd(sum(rates.values())), **{f"r{k}": 0.1 for k in range(17)})
    with pytest.raises(ValueError, match=r'device="cuda".*17 settings.*all but 16'):
        fb.run_trials(XOR, rule, 5, device="cuda")
    assert not host.launches


def test_a_comparison_refuses_before_its_first_batch(host):
    with pytest.raises(ValueError, match="too large for the lane layout"):
        fb.compare(["xor", "font"], "bbp", 5, device="cuda")
    assert not host.launches


def test_all_stands_for_the_rules_that_the_card_runs(host, monkeypatch):
    monkeypatch.setattr("fastbp.comparison.experiment.RULES", ["bbp", "lm"])
    with pytest.warns(UserWarning, match='lm is left out: device="cuda"'):
        found = fb.compare({"wide": small([4, 14, 1])}, "all", 3, device="cuda")
    assert list(found.batches["wide"]) == ["bbp"]


@pytest.mark.parametrize("device", ["gpu", "cuda:1", None, 0, np.array(["cpu", "cpu"])])
def test_an_unknown_device_is_refused(device):
    with pytest.raises((ValueError, TypeError), match="device"):
        fb.run_trials(XOR, n=2, device=device)


def test_the_cpu_loads_nothing_of_the_gpu():
    code = "import sys, fastbp as fb; fb.compare('xor', n=5); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "fastbp.trials.trials" in loaded
    assert not [name for name in loaded if "gpu" in name or name.startswith("cuda")]
