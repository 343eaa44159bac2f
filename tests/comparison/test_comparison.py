import json
import math
import pickle
import xml.etree.ElementTree as ET

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fastbp as fb
from fastbp.comparison.statistics import cost_per_success, success_rate


@pytest.fixture(scope="module")
def result():
    return fb.compare(["xor", fb.problems.sincos()], ["bp", "bbp", "abb"], 300, seed=5)


class Descent(fb.CustomRule):
    def step(self, state, weights, error, gradient):
        return weights - 0.125 * gradient  # a power of two, so it rounds as the engine's FMA does


def test_each_batch_is_that_of_run_trials(result):
    alone = fb.run_trials(fb.problems.sincos(), "bbp", 300, seed=5)
    np.testing.assert_array_equal(result["sincos", "bbp"].error, alone.error)
    starts = {result["xor", rule].replay(7).history.error[0] for rule in ("bp", "bbp", "abb")}
    assert len(starts) == 1
    with pytest.raises(KeyError, match="several problems"):
        result["bbp"]


def test_figures_follow_from_the_arrays(result):
    trials = result["xor", "bbp"]
    row = result.to_frame().set_index(["problem", "rule"]).loc["xor", "bbp"]
    solved = trials.epochs[trials.success]
    k = len(solved)
    expected = {
        "min": solved.min(),
        "mean": solved.mean(),
        "max": solved.max(),
        "s.d.": solved.std(ddof=1),
        "success %": k / 3,
        "success % low": 100 * stats.beta.ppf(0.025, k, 301 - k),
        "success % high": 100 * stats.beta.ppf(0.975, k + 1, 300 - k),
        "epochs/success": trials.epochs.sum() / k,
        "ms/success": 1000 * trials.seconds / k,
    }
    assert row[list(expected)].to_dict() == pytest.approx(expected)
    assert (row["seed"], row["version"], row["target"]) == (5, fb.__version__, trials.target)
    assert row["settings"] == repr(fb.BBP())


def test_tests_are_paired_and_corrected_over_all_problems(result):
    tests = result.tests().to_frame()
    assert len(tests) == 6
    row = tests.set_index(["problem", "A", "B"]).loc["xor", "bp", "abb"]
    bp, abb = result["xor", "bp"].success, result["xor", "abb"].success
    assert (row["success A"], row["success B"]) == (sum(bp & ~abb), sum(abb & ~bp))
    assert row["better"] == "abb in success and epochs"

    counts = np.vstack(
        [tests[[f"{measure} A", f"{measure} B"]] for measure in ("success", "epochs")]
    )
    smallest = min(2 * stats.binom.cdf(min(pair), sum(pair), 0.5) for pair in counts)
    assert tests[["success p", "epochs p"]].min(axis=None) / smallest == pytest.approx(12)


def test_a_rule_does_not_differ_from_itself():
    result = fb.compare("xor", [fb.BP(rate=0.125), fb.BP(rate=0.125), Descent()], 200)
    assert list(result.batches["xor"]) == ["bp(rate=0.125)", "bp(rate=0.125) #2", "Descent"]
    for row in result.tests().rows:
        assert (row["success p"], row["epochs p"], row["better"]) == (1, 1, "no difference found")


def test_intervals_cover_at_their_rate_on_real_trials():
    trials = fb.run_trials(fb.problems.xor(), "bbp", 60_000)
    truths = trials.success.mean(), trials.epochs.sum() / trials.success.sum()
    samples = zip(trials.epochs.reshape(600, 100), trials.success.reshape(600, 100), strict=True)
    intervals = np.array(
        [(success_rate(s, 0.95), cost_per_success(e, s, 0.95)) for e, s in samples]
    )
    coverage = np.mean((intervals[..., 1] <= truths) & (truths <= intervals[..., 2]), axis=0)
    assert coverage == pytest.approx([0.95, 0.95], abs=0.027)  # three standard errors


def test_by_default_all_rules_are_treated_alike():
    result = fb.compare("xor", ["abb", "lbfgs"], 300)
    assert not any(trials.restarts.any() for trials in result.batches["xor"].values())
    assert "Never restarted: abb, lbfgs." in str(result)
    assert result["abb"].success.mean() < 0.95  # with restarts, it solves them all


def test_diverged_trials_are_counted_and_are_no_result():
    class Lost(fb.CustomRule):
        def step(self, state, weights, error, gradient):
            return weights * np.nan

    still = fb.BP(rate=1e-300)  # its best error is the starting one too
    result = fb.compare(fb.problems.xor(goal=None), {"lost": Lost(), "idle": still}, 20)
    lost, idle = result.rows_of_data()
    assert (lost["diverged"], lost["mean"], lost["median"]) == (20, None, math.inf)
    assert idle["diverged"] == 0
    assert result.tests().rows[0]["better"] == "idle in error"
    assert result.tables()[0].rows[0]["diverged"] == result.summary().to_frame().diverged[0] == 20
    assert result["lost"].summary()["mean"] is None


def test_on_test_rows_the_rule_that_overfits_loses():
    from sklearn.datasets import load_diabetes

    problem = fb.Problem.regression(*load_diabetes(return_X_y=True), test=0.25, max_epochs=400)
    result = fb.compare(problem, {"bp": fb.BP(rate=0.001), "lbfgs": "lbfgs"}, 10)
    bp, lbfgs = result.rows_of_data()
    assert lbfgs["median"] < bp["median"]
    assert lbfgs["test R²"] < 0 < bp["test R²"]
    assert bp["test error"] == pytest.approx(np.median(result["bp"].test_error))
    assert result.tests().rows[0]["better"] == "bp in test error"
    assert {"median", "test error", "test R²"} <= result.tables()[0].rows[0].keys()


def test_the_table_says_which_rules_restarted():
    mixed = " ".join(str(fb.compare("xor", ["bbp", "abb", "r-bbp"], restarts="own")).split())
    assert "Never restarted: bbp. Restarted on a stall: abb." in mixed
    assert "Restarted by its own test: r-bbp. Turn restarts on or off for all" in mixed
    alike = fb.compare("xor", ["bbp", "abb"], restarts=True)
    assert "Restarted on a stall: bbp, abb.\n" in str(alike)
    assert alike["bbp"].restarts.any()
    assert not fb.compare("xor", "abb", restarts=False)["abb"].restarts.any()


def test_a_baseline_limits_the_pairs():
    rules = {f"μ = {mu}": fb.BBP(max_growth=mu) for mu in (1.5, 2, 4)}
    for baseline in ("μ = 2", fb.BBP()):
        rows = fb.compare("xor", rules, 20, baseline=baseline).tests().rows
        assert [(row["A"], row["B"]) for row in rows] == [("μ = 1.5", "μ = 2"), ("μ = 2", "μ = 4")]


def test_without_a_goal_the_errors_are_compared():
    x = np.linspace(-1, 1, 30)
    problem = fb.Problem.regression(x[:, None], x**2, hidden=(3,), max_epochs=50)
    result = fb.compare(problem, [fb.BP(rate=1e-4), "lbfgs", fb.BP(rate=1e3)], 20)
    assert result.rows_of_data()[1]["median"] == np.median(result["lbfgs"].error)
    assert result.tests().rows[0]["better"] == "lbfgs in error"
    assert "error at the best weights" in str(result)
    with pytest.raises(ValueError, match="needs a goal"):
        result.plot("solved")


@pytest.mark.parametrize("n", [1, 20])
def test_no_success_has_no_mean_and_an_infinite_cost(n):
    result = fb.compare(fb.problems.parity(max_epochs=5), ["bp", "bbp"], n)
    row = result.rows_of_data()[0]
    assert (row["mean"], row["success %"], row["epochs/success"]) == (None, 0, math.inf)
    assert "nan" not in str(result)
    assert json.loads(result.to_json())[0]["ms/success"] is None


def test_every_form_holds_the_result(result, tmp_path):
    mean = result.rows_of_data()[1]["mean"]
    for text in (str(result), result._repr_html_(), result.to_markdown(), result.to_latex()):
        assert f"{mean:.4g}" in text
        assert "abb in success and epochs" in text
    result.save(tmp_path / "result.csv")
    assert pd.read_csv(tmp_path / "result.csv")["mean"][1] == pytest.approx(mean, rel=1e-15)
    assert str(pickle.loads(pickle.dumps(result))) == str(result)


def test_a_checkpoint_takes_more_rules_but_no_others(tmp_path):
    first = fb.compare("xor", ["bbp"], 50, checkpoint=tmp_path)
    second = fb.compare("xor", ["bbp", "abb"], 50, checkpoint=tmp_path)
    assert second["bbp"].seconds == pytest.approx(first["bbp"].seconds, rel=1e-12)  # not rerun
    for key, change in (("rule", {"rules": "scg"}), ("seed", {"seed": 1})):
        with pytest.raises(ValueError, match=f"another {key}"):
            fb.compare("xor", n=50, checkpoint=tmp_path, **change)
    with pytest.raises(ValueError, match="another problem"):
        fb.compare("parity", n=50, checkpoint=tmp_path)


def test_a_checkpoint_in_which_abb_alone_restarted_serves_both_ways(tmp_path):
    own, alike, again = (
        fb.compare("xor", ["bbp", "abb"], 30, restarts=restarts, checkpoint=tmp_path)
        for restarts in ("own", False, "own")
    )
    assert own["abb"].restarts.any()
    assert not alike["abb"].restarts.any()
    assert alike["bbp"].seconds == pytest.approx(own["bbp"].seconds, rel=1e-12)  # not rerun
    assert again["abb"].seconds == pytest.approx(own["abb"].seconds, rel=1e-12)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rules": []}, "at least one rule"),
        ({"rules": ["bbp", "sdg"]}, "unknown rule 'sdg'"),
        ({"problems": ["xor", "nand"]}, "unknown problem 'nand'"),
        ({"problems": 3}, "must be a fastbp.Problem"),
        ({"problems": ["xor", fb.problems.xor(goal=None)], "restarts": True}, "with a goal"),
        ({"baseline": "lm"}, "baseline 'lm' is not one of"),
        ({"confidence": 95}, "confidence must be below 1"),
        ({"restarts": "yes"}, "unknown restarts"),
        ({"tune": {"sdg": {}}}, "rule to tune 'sdg' is not one of"),
        ({"budget": 3}, "need tuning"),
        ({"n": 0}, "n must be from 1"),
    ],
)
def test_bad_arguments_are_refused_before_any_work(tmp_path, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fb.compare(**{"problems": "xor", "checkpoint": tmp_path} | arguments)
    assert not list(tmp_path.iterdir())


def test_plots_draw_the_trials(result, tmp_path):
    trials = result["sincos", "bbp"]
    solved, curves, rates = (
        result.plot(kind, tmp_path / f"{kind}.png", trial=3).axes[1].lines[1].get_xydata()
        for kind in ("solved", "curves", "rates")
    )
    for epochs, share in solved:
        assert share == pytest.approx(100 * np.mean(trials.success & (trials.epochs <= epochs)))
    assert curves[-1, 1] in np.sort(trials.error[:100])[49:51]
    np.testing.assert_array_equal(rates[:, 1], trials.replay(3).history.rate[:-1])
    assert (tmp_path / "rates.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("kind", ["curves", "profile"])
def test_the_legend_hides_no_panel(result, tmp_path, kind):
    figure = result.plot(kind, tmp_path / "plot.png")
    legend = figure.axes[0].get_legend().get_window_extent()
    assert not any(legend.overlaps(axes.get_window_extent()) for axes in figure.axes)
    assert figure.bbox.contains(*legend.min)
    assert figure.bbox.contains(*legend.max)


def test_curves_come_as_data_without_running_a_trial(monkeypatch):
    result = fb.compare("xor", ["bbp", Descent()], 9)
    monkeypatch.setattr("fastbp.trials.trials.run_trials", None)
    frame = result.curves().to_frame().set_index(["rule", "epoch"])
    for rule in ("bbp", "Descent"):
        lowest = [result[rule].replay(i).history.error[:11].min() for i in range(9)]
        assert frame.loc[rule, 10].tolist() == ["xor", *np.sort(lowest)[[2, 4, 6]]]


def test_labels_stay_text_in_a_plot(tmp_path):
    import matplotlib

    title, label = r"$\bad$ <b>", r"_cost $\frac$"
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        fb.compare({title: "xor"}, {label: "bbp"}, 5).plot("solved", tmp_path / "plot.svg")
    assert {title, label} <= set(ET.parse(tmp_path / "plot.svg").getroot().itertext())


def test_the_default_rules_suit_mini_batches():
    result = fb.compare(fb.problems.sincos(batch_size=5, max_epochs=5, test=0.25), n=4)
    assert set(result.batches["sincos"]) == {"nbp", "adam", "sgd", "sgd-bb"}
    assert str(result.summary("test_error")) == str(result.summary("test error"))
