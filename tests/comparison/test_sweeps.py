import pickle

import numpy as np
import pandas as pd
import pytest
from random_problems import assert_same_trials

import fastbp as fb
from fastbp.cli import main
from fastbp.comparison.side_by_side import run_side_by_side
from fastbp.training.setup import Setup
from fastbp.trials.trials import run_batch

XOR = fb.problems.xor(max_epochs=150)
RATES, GAINS = [0.3, 0.01, 30, 0.1], [0.5, 1, 2]


@pytest.fixture(scope="module")
def grid():
    problem = XOR.replace(test=(XOR.X + 0.1, XOR.y))
    options = {"seed": 2, "record": "weights", "at": [0, 3]}
    return fb.sweep(problem, "bp", {"rate": RATES, "gain": GAINS}, 5, **options)


def test_each_combination_is_a_batch_from_the_same_seeds(grid):
    assert grid.error.shape == (4, 3, 5)
    for i, j in np.ndindex(4, 3):
        problem = grid.trials.problem.replace(init=fb.Initialiser(gain=GAINS[j]))
        alone = fb.run_trials(problem, fb.BP(RATES[i]), 5, seed=2, record="weights", at=[0, 3])
        for name in ("error", "success", "epochs", "status", "test_error", "test_score"):
            np.testing.assert_array_equal(getattr(grid, name)[i, j], getattr(alone, name))
        np.testing.assert_array_equal(grid.records["weights"][i, j], alone.records["weights"])
        assert grid.summary("success")[i, j] == 100 * alone.success.mean()
    run = pickle.loads(pickle.dumps(grid)).replay(3, -1, 4)
    assert (run.rule.rate, run.problem.init.gain, run.trial) == (0.1, 2, 4)
    assert run.error == grid.error[3, 2, 4]


def test_the_frame_and_the_table(grid):
    frame = grid.to_frame().set_index(["rate", "gain", "trial"])
    assert len(frame) == 60
    assert frame.error[0.01, 2, 3] == grid.error[1, 2, 3]
    rows = grid.tables()[0].rows
    assert (rows[6]["rate"], rows[6]["diverged"], rows[6]["median error"]) == (30, 5, np.inf)
    many = fb.sweep("xor", "bp", {"rate": np.geomspace(0.01, 1, 30)}, 4)
    assert many.tables()[0].rows[0]["epochs per success"] == many.summary("epochs").min()


def test_a_heat_map_has_its_settings_in_order(grid, tmp_path):
    axes = grid.plot(tmp_path / "map.png", "success").axes[0]
    assert (axes.get_xlabel(), axes.get_xscale(), axes.get_ylabel()) == ("rate", "log", "gain")
    shown = axes.collections[0].get_array().reshape(3, 4)
    np.testing.assert_array_equal(shown, grid.summary("success")[np.argsort(RATES)].T)
    assert "grey: diverged" in grid.plot(tmp_path / "map.svg").axes[1].get_ylabel()


@pytest.mark.parametrize("measure", ["success", "epochs", "error"])
@pytest.mark.parametrize(
    ("settings", "panels"),
    [
        ({"rate": [50]}, 1),
        ({"gain": [1], "rate": [0.1]}, 1),
        ({"gain": [2], "rate": RATES}, 1),
        ({"rate": RATES, "gain": GAINS, "penalty": [0, 0.01]}, 3),
    ],
)
def test_any_grid_can_be_drawn(tmp_path, settings, panels, measure):
    figure = fb.sweep(XOR, "bp", settings, 2).plot(tmp_path / "plot.svg", measure)
    assert len(figure.axes) == panels


def test_a_stack_in_parts_and_from_a_checkpoint(tmp_path, monkeypatch):
    stack = fb.Problem.stacked(XOR.network, XOR.X, [XOR.y, -XOR.y, 2 * XOR.y], max_epochs=9)
    monkeypatch.setattr("fastbp.trials.scheduling._MOST_TRIALS_IN_A_PART", 3)
    fb.sweep(stack, "lbfgs", {"memory": [1, 2]}, 5, checkpoint=tmp_path)
    grid = fb.sweep(stack, "lbfgs", {"memory": [1, 2, 4]}, 5, checkpoint=tmp_path)
    for errors, memory in zip(grid.error, (1, 2, 4), strict=True):
        np.testing.assert_array_equal(errors, fb.run_trials(stack, fb.LBFGS(memory), 5).error)
    with pytest.raises(ValueError, match="other seeds for each setting"):
        fb.sweep(stack, "lbfgs", {"memory": [1, 2, 4]}, 6, checkpoint=tmp_path)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fb.sweep(XOR, "bp", {}), "needs a setting"),
        (lambda: fb.sweep(XOR, "bp", {"rate": []}), "one value or more"),
        (lambda: fb.sweep(XOR, "bp", {"rate": [1, -1]}), "rate must be above 0"),
        (lambda: fb.sweep(XOR, "bp", dict.fromkeys(["rate", "gain"], range(1, 10**5))), "trials"),
        (lambda: fb.sweep(XOR, "bp", {"rate": [1]}).summary("test_error"), "needs test rows"),
        (lambda: fb.sweep(XOR, "bp", {"rate": [1]}).replay(0), "an index for each"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("values", [fb.Range(0.1, 1), {0.1, 1}])
def test_values_that_are_no_list_are_named(values):
    with pytest.raises(TypeError, match=f"rate needs a list .* not a {type(values).__name__}"):
        fb.sweep(XOR, "bp", {"rate": values})


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    command = "sweep xor --rule adam:rate=0.01..1:beta1=0.5 --vary gain=1,2 --points 3 -n 2"
    assert main([*command.split(), "--batch-size", "2", "-o", "a.csv", "--plot", "a.png"]) == 0
    assert "adam(beta1=0.5) on xor" in capsys.readouterr().out
    settings = {"rate": np.geomspace(0.01, 1, 3), "gain": [1, 2]}
    grid = fb.sweep(fb.problems.xor(batch_size=2), fb.Adam(beta1=0.5), settings, 2)
    np.testing.assert_allclose(pd.read_csv("a.csv").error, grid.error.ravel())
    assert (tmp_path / "a.png").stat().st_size
    for bad, message in [
        ("--rule bp", "several values"),
        ("--vary gain=a,b", "write gain=NUMBER"),
        ("--vary pace=1,2", "cannot vary 'pace'"),
        ("--rule lbfgs:memory=1.5,2", "whole number"),
    ]:
        assert main(["sweep", "xor", *bad.split()]) == 1
        assert message in capsys.readouterr().err


def test_a_range_is_rounded_only_between_whole_ends(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "whole_default.py").write_text(
        "import fastbp as fb\n"
        "class Descent(fb.CustomRule):\n"
        "    rate = 1\n"
        "    def step(self, state, weights, error, gradient):\n"
        "        return weights - self.rate * gradient\n"
    )
    for ends, expected in [("0.01..1", [0.01, 0.1, 1]), ("1..5", [1, 2, 5])]:
        command = f"sweep xor --rule whole_default.py:Descent:rate={ends} --points 3 -n 1 -o a.csv"
        assert main(command.split()) == 0
        np.testing.assert_allclose(pd.read_csv("a.csv").rate, expected)


def test_candidates_run_side_by_side_with_the_bits_of_their_own_batches():
    rules = [fb.RBBP(1e-3), fb.RBBP(1e-4, 2.0), fb.RBBP(1e-5), fb.RBBP(1e-6, 3.0)]
    sizes = []

    def run(setup, n):
        sizes.append(n)
        return run_batch(setup, n)

    found = dict(run_side_by_side(Setup.checked(XOR, "r-bbp", 3, False), rules, 7, run))
    assert sizes == [14, 14]  # those without a cap, and those with one
    for k, rule in enumerate(rules):
        assert found[k].rule == rule
        assert_same_trials(found[k], fb.run_trials(XOR, rule, 7, seed=3))


def test_a_comparison_plots_its_records(tmp_path, monkeypatch):
    problem = fb.problems.noisy_sine(max_epochs=8, goal=None)
    options = {"record": ["test_error", "rate"], "at": [0, 4, 8], "tune": True, "budget": 2}
    result = fb.compare(problem, ["bbp", "adam"], 5, **options)
    line = result.plot("test_error", tmp_path / "a.png").axes[0].lines[1]
    expected = np.median(result["adam"].records["test_error"], axis=0)
    np.testing.assert_allclose(line.get_xydata().T, [[0, 4, 8], expected])
    with pytest.raises(ValueError, match=r"record=\['error'\]"):
        result.plot("error")
    monkeypatch.chdir(tmp_path)
    assert main(["compare", "xor", "-n", "3", "--plot-record", "gradient_norm", "g.svg"]) == 0
    assert "gradient norm" in (tmp_path / "g.svg").read_text()


@pytest.mark.parametrize(
    ("swept", "label"),
    [
        (["gain"], "mbp(rate=0.3, momentum=0.5)"),
        (["rate"], "mbp(momentum=0.5)"),
        (["momentum"], "mbp(rate=0.3)"),
        (["rate", "momentum"], "mbp"),
    ],
)
def test_the_title_has_only_the_settings_that_stay_fixed(swept, label):
    problem = fb.problems.xor(max_epochs=2)
    grid = fb.sweep(problem, fb.MBP(0.3, 0.5), {name: [0.1, 0.2] for name in swept}, n=1)
    assert str(grid).splitlines()[0] == grid.plot().axes[0].get_title() == f"{label} on xor (2-2-1)"
