import shutil
import subprocess

import numpy as np
import pytest

import fastbp as fb

RULES = ["bp", "bbp", "lm"]


@pytest.fixture(scope="module")
def result():
    problems = ["xor", "parity", "sincos", "noisy-sine", fb.problems.xor(goal=None, name="free")]
    return fb.compare(problems, RULES, 15)


def per_success(trials):
    return trials.epochs.sum() / trials.success.sum() if trials.success.any() else np.inf


def test_the_summary_judges_each_problem_by_its_own_measure(result):
    frame = result.summary().to_frame().set_index("rule")
    for rule in RULES:
        assert frame.loc[rule, "parity"] == per_success(result["parity", rule])
        assert frame.loc[rule, "free"] == np.median(result["free", rule].error)
    assert frame.loc["lm", "noisy-sine"] == np.median(result["noisy-sine", "lm"].test_error)
    assert frame.loc["bp", "noisy-sine"] == np.inf  # it diverges
    ranks = frame[list(result.batches)].rank().mean(axis=1)
    assert frame["mean rank"].tolist() == pytest.approx(ranks.tolist())
    assert frame["tests won"].sum() == frame["tests lost"].sum() > 0
    assert "free" not in result.summary("time").to_frame()


def test_the_best_is_marked_in_every_form(result):
    summary, best = result.summary(), f"{per_success(result['sincos', 'lm']):.3g}"
    assert f"*{best}" in str(summary)
    assert f"**{best}**" in summary.to_markdown()
    assert f"<b>{best}</b>" in summary._repr_html_()
    assert summary.to_latex().count(r"\textbf") == 6
    hopeless = fb.compare(fb.problems.xor(max_epochs=1), RULES, 3)
    assert "*inf" not in str(hopeless.summary())
    assert set(hopeless.profile().to_frame().share) == {0}


def test_the_profile_is_the_share_of_problems_within_each_ratio(result, tmp_path):
    names = "xor", "parity", "sincos"
    costs = np.array([[per_success(result[name, rule]) for rule in RULES] for name in names])
    ratios = costs / costs.min(axis=1, keepdims=True)
    figure = result.plot("profile", tmp_path / "profile.svg")
    assert len(figure.axes) == 3  # unlike measures are not pooled
    steps = result.profile().to_frame().query("measure == 'epochs'")
    for rule, own, line in zip(RULES, ratios.T, figure.axes[0].lines, strict=True):
        listed = steps[steps.rule == rule][["ratio", "share"]].to_numpy()
        for ratio, share in (*line.get_xydata(), *listed):
            assert share == np.mean(own <= ratio)
    assert figure.axes[0].lines[0].get_ydata()[-1] < 1  # bp never solves parity


@pytest.fixture(scope="module")
def crowded():
    labels = [f"μ = {k} & α_1 {'wide ' * 9 * (k == 3)}" for k in range(1, 15)]
    rules = {label: fb.BBP(k) for k, label in enumerate(labels, 1)}
    return fb.compare({"rule": "xor", "mean rank": "parity", "[%]": "sincos"}, rules, 5)


def test_long_lists_are_shown_on_request_alone(result, crowded):
    assert [table.title for table in result.tables()][1:] == ["Paired sign tests"]
    assert "Paired sign tests" not in str(crowded) + crowded.to_latex()
    assert "the tests of 273 pairs" in str(crowded)
    assert len(crowded.full().tables()[-1].rows) == len(crowded.tests().rows) == 273
    assert list(crowded.summary().to_frame())[:3] == ["rule", "rule #2", "mean rank #2"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_latex_compiles_with_booktabs_alone_and_fits_the_page(result, crowded, tmp_path):
    body = result.full().to_latex() + crowded.full().to_latex()
    page = (
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    )
    (tmp_path / "page.tex").write_text(page, "utf-8")
    command = ["pdflatex", "-interaction=batchmode", "-draftmode", "page.tex"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    log = (tmp_path / "page.log").read_text("latin-1")
    assert "Overfull" not in log
    assert "too large" not in log
