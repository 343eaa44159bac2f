import math

import pytest

from fastbp import paper
from fastbp.paper import PUBLISHED, Reproduction


@pytest.fixture(scope="module")
def reproduction():
    return paper.reproduce()


@pytest.mark.parametrize("published", PUBLISHED, ids=lambda row: f"{row.problem}-{row.rule}")
def test_our_trials_are_within_the_papers_sampling_error(reproduction, published):
    trials = reproduction.batches[published]
    rate = trials.success.mean()
    assert abs(published.solved / 100 - rate) <= 3 * math.sqrt(rate * (1 - rate) / 100)
    if published.solved:
        error = published.deviation / math.sqrt(published.solved)
        allowed = 0.1 * published.mean if published.problem == "font" else 3 * error
        assert trials.epochs[trials.success].mean() == pytest.approx(published.mean, abs=allowed)


def test_the_report_has_both_sides_and_their_errors(reproduction):
    text = str(reproduction)
    assert all(f"Table {number}:" in text for number in range(1, 6))
    assert "18 of 18 rows agree" in text
    row = reproduction.rows_of_data()[3]
    assert (row["rule"], row["paper mean"], row["paper success %"]) == ("bbp", 107.02, 71)
    assert row["paper mean s.e."] == pytest.approx(22.11, abs=0.01)
    assert row["paper success s.e."] == pytest.approx(4.54, abs=0.01)
    assert row["mean"] == reproduction.batches[PUBLISHED[3]].summary()["mean"]


@pytest.mark.parametrize(
    ("index", "change"), [(3, {"mean": 200}), (3, {"solved": 50}), (11, {"mean": 520})]
)
def test_a_disagreement_is_shown(reproduction, index, change):
    published = PUBLISHED[index]
    text = str(Reproduction({published._replace(**change): reproduction.batches[published]}))
    assert "NO" in text
    assert "0 of 1 rows agree" in text


def test_the_figures_show_the_capped_rate_of_a_solved_trial(reproduction, tmp_path):
    figure = reproduction.plot(tmp_path / "figures.pdf")
    assert [axes.get_title() for axes in figure.axes] == ["Figure 1: XOR", "Figure 2: 3-bit parity"]
    for axes in figure.axes:
        rates = abs(axes.lines[0].get_ydata())
        assert rates[0] == 0.01
        assert (rates[1:] / rates[:-1]).max() == pytest.approx(2)
        assert len(rates) < 1000
