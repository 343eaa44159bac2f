"""The rules across the problems: one figure for each pair, ranks, and performance profiles."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastbp import _checks
from fastbp._checks import Floats
from fastbp.comparison import measures
from fastbp.comparison.details import method_note, restart_note
from fastbp.comparison.measures import Batches
from fastbp.comparison.paired import Pair
from fastbp.comparison.statistics import critical_difference
from fastbp.reports.grid import Cell
from fastbp.reports.table import Row, Table
from fastbp.reports.text import distinct
from fastbp.trials.trials import kept_weights_name

_RANK = "mean rank"


@dataclass(frozen=True)
class Standings:
    batches: Batches
    measured: dict[str, str]  # each problem's measure
    rules: list[str]
    costs: Floats  # (problems, rules)

    @classmethod
    def of(cls, batches: Batches, measure: str | None) -> Standings:
        """Of the problems that have that measure; without one, of each by its own."""
        own = {
            name: measures.measures_of(measures.first_of(b).problem) for name, b in batches.items()
        }
        if measure is not None:
            measure = check_measure(measure, list(own.values()))
        measured = {name: measure or has[0] for name, has in own.items() if measure in (None, *has)}
        batches = {name: batches[name] for name in measured}
        costs = [
            [measures.estimate(trials, used, 0.5).value for trials in batches[name].values()]
            for name, used in measured.items()
        ]
        return cls(batches, measured, list(next(iter(batches.values()))), np.array(costs))

    def profiles(self) -> dict[str, Floats]:
        """For each measure, the costs over the best on their problem: (problems, rules).

        Ratios of epochs and ratios of errors are on different scales, so they are never pooled.
        """
        best = self.costs.min(axis=1, keepdims=True)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            ratios = np.where(self.costs == best, 1, self.costs / best)
        ratios[np.isinf(self.costs)] = np.inf
        used = np.array(list(self.measured.values()))
        return {measure: ratios[used == measure] for measure in self._measures()}

    def profile_table(self) -> Table:
        rows = [
            {
                "measure": measure,
                "rule": rule,
                "ratio": ratio,
                "share": float(np.mean(own <= ratio)),
            }
            for measure, ratios in self.profiles().items()
            for rule, own in zip(self.rules, ratios.T, strict=True)
            for ratio in np.union1d(own[np.isfinite(own)], [1]).tolist()
        ]
        note = "The share of the problems on which a rule costs at most that ratio to the best."
        return Table(rows, "Performance profile", [note], key_columns=2)

    def summary(self, pairs: Sequence[Pair], baseline: str | None, confidence: float) -> Table:
        totals = self._totals(pairs, confidence)
        names = distinct(["rule", *totals, *self.measured])[1 + len(totals) :]
        values = dict(zip(names, self.costs.tolist(), strict=True)) | totals
        cells = {name: _marked(values[name]) for name in names}
        cells |= {key: [Cell(_short(value)) for value in each] for key, each in totals.items()}
        cells[_RANK] = _marked(totals[_RANK])
        data, rows = (
            [
                {"rule": rule} | {name: each[j] for name, each in columns.items()}
                for j, rule in enumerate(self.rules)
            ]
            for columns in (values, cells)
        )
        turned = len(names) > len(self.rules)  # a page is taller than it is wide
        if turned:
            header = distinct(["problem", *self.rules])
            rows = [dict(zip(header, [name, *each], strict=True)) for name, each in cells.items()]
        title = "Summary: " + " or ".join(map(self.description, self._measures()))
        notes = self._notes(totals, baseline, confidence)
        return Table(rows, title, notes, key_columns=1, footer=len(totals) * turned, data=data)

    def description(self, measure: str) -> str:
        names = (name for name, used in self.measured.items() if used == measure)
        problems = [measures.first_of(self.batches[name]).problem for name in names]
        return measures.description(measure, problems)

    def _measures(self) -> list[str]:
        return [measure for measure, _ in Counter(self.measured.values()).most_common()]

    def _totals(self, pairs: Sequence[Pair], confidence: float) -> Row:
        from scipy.stats import rankdata

        totals = {_RANK: rankdata(self.costs, axis=1).mean(axis=0).tolist()}
        won, lost = Counter[str](), Counter[str]()
        tested = [pair for pair in pairs if self.measured.get(pair.problem) in pair.tests]
        for pair in tested:
            if (winner := pair.better(self.measured[pair.problem], confidence)) is not None:
                won[winner] += 1
                lost[pair.b if winner == pair.a else pair.a] += 1
        if tested:
            totals["tests won"] = [won[rule] for rule in self.rules]
            totals["tests lost"] = [lost[rule] for rule in self.rules]
        by_rule = [[each[rule] for each in self.batches.values()] for rule in self.rules]
        solved = [[t.success.mean() for t in own if t.problem.goal is not None] for own in by_rule]
        if solved[0]:
            totals["solved %"] = (100 * np.mean(solved, axis=1)).tolist()
        diverged = [sum(int(trials.diverged.sum()) for trials in own) for own in by_rule]
        return totals | ({"diverged": diverged} if any(diverged) else {})

    def _notes(self, totals: Row, baseline: str | None, confidence: float) -> list[str]:
        notes = [
            f"By the {self.description(measure)}: "
            + ", ".join(name for name, used in self.measured.items() if used == measure)
            + "."
            for measure in self._measures()[1:]
        ]
        reading = "Lower is better, and the best is marked."
        problems, rules = self.costs.shape
        if rules > 1 and (gap := critical_difference(rules, problems, confidence)) < rules - 1:
            reading += (
                f" Mean ranks less than {gap:.2f} apart may differ by the choice of problems "
                f"alone (Nemenyi's test, {100 * confidence:g}%)."
            )
        if "tests won" in totals:
            between = "each pair" if baseline is None else f"{baseline} and each other rule"
            reading += f" Tests: sign tests of {between} on each problem, with Holm's correction."
        firsts = list(map(measures.first_of, self.batches.values()))
        method = method_note(firsts)
        tested = [trials.problem for trials in firsts if trials.problem.test is not None]
        if measures.TEST_ERROR in self._measures():
            reading += f" Test errors are of {kept_weights_name(tested)}."
        if "solved %" in totals:
            each = (item for batches in self.batches.values() for item in batches.items())
            method = f"{restart_note(each)} {method}"
        return [*notes, reading, method]


def check_measure(measure: str, of_problems: Sequence[Sequence[str]]) -> str:
    measure = _checks.choice("measure", measures.measure_name(measure), measures.MEASURES)
    available = dict.fromkeys(each for own in of_problems for each in own)
    if measure not in available:
        raise ValueError(f"no problem here has the measure {measure}; use {' or '.join(available)}")
    return measure


def _marked(costs: list[float]) -> list[Cell]:
    return [Cell(_short(cost), cost == min(costs) < np.inf) for cost in costs]


def _short(value: float) -> str:
    return f"{value:.0f}" if 100 <= value < 1e7 else f"{value:.3g}"
