"""Several rules on the same problems, from the same starts."""

from __future__ import annotations

import itertools
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastbp import _checks
from fastbp.batch.problem import Problem
from fastbp.batch.stack import Stack
from fastbp.batch.stepping import Setup
from fastbp.batch.trials import Trials, run_trials
from fastbp.comparison import plots
from fastbp.comparison.statistics import Estimate, cost_per_success, holm, sign_test, success_rate
from fastbp.problems import PROBLEMS
from fastbp.reports.figures import check_plot_path, new_panels, save_plot
from fastbp.reports.table import Report, Row, Table
from fastbp.reports.text import format_value
from fastbp.rules import Rule, resolve_rule

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from matplotlib.figure import Figure

DEFAULT_RULES = ("bbp", "abb", "rprop", "lbfgs")
PLOTS = ("solved", "curves", "rates")

_Item = TypeVar("_Item")


def compare(
    problems: Problem
    | Stack
    | str
    | Iterable[Problem | Stack | str]
    | Mapping[str, Problem | Stack | str],
    rules: Iterable[Rule | str] | Mapping[str, Rule | str] = DEFAULT_RULES,
    n: int = 100,
    *,
    seed: int = 0,
    restarts: bool | None = None,
    baseline: Rule | str | None = None,
    confidence: float = 0.95,
    threads: int | None = None,
    executor: Executor | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = False,
) -> Comparison:
    """Run `n` trials of each rule on each problem. Trial i has the same start under every rule.

    problems, rules: objects or built-in names. A dict gives them labels of your own.
    restarts: True or False treats all rules alike. By default each keeps its own setting.
    baseline: the rule, or its label, to test the others against. By default all pairs are tested.
    confidence: of each interval, and of all the tests together.
    checkpoint: a folder that gets a subfolder for each batch, numbered in the order given.
    The other arguments are those of `run_trials`.
    """
    named_problems = _labelled("problem", problems, _resolve_problem, lambda p: p.name or "problem")
    named_rules = _labelled("rule", rules, resolve_rule, lambda rule: rule.label)
    confidence = _checks.real_number("confidence", confidence, at_least=0.5, below=1)
    if isinstance(baseline, Rule):
        baseline = next((k for k, rule in named_rules.items() if rule == baseline), baseline.label)
    if baseline is not None and baseline not in named_rules:
        raise ValueError(f"the baseline {baseline!r} is not one of {', '.join(named_rules)}")
    for problem, rule in itertools.product(named_problems.values(), named_rules.values()):
        Setup.checked(problem, rule, seed, restarts)  # refuse now, not hours in

    batches: dict[str, dict[str, Trials]] = {name: {} for name in named_problems}
    for i, (name, problem) in enumerate(named_problems.items(), 1):
        for j, (label, rule) in enumerate(named_rules.items(), 1):
            batches[name][label] = run_trials(
                problem,
                rule,
                n,
                seed=seed,
                restarts=restarts,
                threads=threads,
                executor=executor,
                checkpoint=checkpoint and Path(checkpoint, f"problem-{i}-rule-{j}"),
                progress=progress,
            )
    return Comparison(batches, baseline, confidence)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Report):
    """The result of `compare`. `batches[problem][rule]` holds the `Trials`, by label."""

    batches: dict[str, dict[str, Trials]]
    baseline: str | None = None
    confidence: float = 0.95

    def __getitem__(self, key: str | tuple[str, str]) -> Trials:
        """The trials of `[problem, rule]`, or of `[rule]` where there is one problem."""
        if isinstance(key, tuple):
            return self.batches[key[0]][key[1]]
        if len(self.batches) > 1:
            raise KeyError(f"there are several problems: ask for [problem, {key!r}]")
        return next(iter(self.batches.values()))[key]

    def tables(self) -> list[Table]:
        """The summary of each problem, then the tests."""
        summaries = [self._summary(name) for name in self.batches]
        tests = self.tests()
        return [*summaries, tests] if tests.rows else summaries

    def rows_of_data(self) -> list[Row]:
        """A row for each batch: its figures in full, and all that is needed to repeat it."""
        rows = []
        for name, batches in self.batches.items():
            for label, trials in batches.items():
                row: Row = {"problem": name, "rule": label}
                for column, value in self._figures(trials).items():
                    ends = ("", " low", " high") if isinstance(value, Estimate) else ("",)
                    parts = value if isinstance(value, Estimate) else (value,)
                    row |= {column + end: part for end, part in zip(ends, parts, strict=True)}
                rows.append(row | settings_columns(trials))
        return rows

    def tests(self) -> Table:
        """Exact paired sign tests, with Holm's correction over all of them."""
        pairs = [
            (name, a, b, {m: sign_test(costs[a][m], costs[b][m]) for m in costs[a]})
            for name, batches in self.batches.items()
            for costs in [{label: _costs(trials) for label, trials in batches.items()}]
            for a, b in itertools.combinations(costs, 2)
            if self.baseline in (None, a, b)
        ]
        adjusted = holm([test.p for *_, tests in pairs for test in tests.values()]).tolist()
        p_values, rows = iter(adjusted), []
        for name, a, b, tests in pairs:
            row: Row = {"problem": name, "A": a, "B": b, "better": None}
            wins: dict[str, list[str]] = {}
            for measure, test in tests.items():
                p = next(p_values)
                row |= {f"{measure} A": test.first, f"{measure} B": test.second, f"{measure} p": p}
                if p < 1 - self.confidence:
                    wins.setdefault(a if test.first > test.second else b, []).append(measure)
            verdicts = [f"{label} in {' and '.join(won)}" for label, won in wins.items()]
            rows.append(row | {"better": "; ".join(verdicts) or "no difference found"})
        note = (
            "Each count is of the starts on which that rule did better; in epochs, any success "
            f"beats a failure. p is Holm-corrected for {len(adjusted)} tests, and a rule is called "
            f"better below {1 - self.confidence:.3g}."
        )
        return Table(rows, "Paired sign tests", [note])

    def plot(
        self, kind: str = "solved", path: str | os.PathLike[str] | None = None, *, trial: int = 0
    ) -> Figure:
        """Draw a panel for each problem, and save it if given a .png, .svg or .pdf path.

        kind: "solved", the share solved against epochs; "curves", bands of learning curves; or
            "rates", the rate against the epoch in the given `trial`.
        """
        kind = _checks.choice("plot", kind, PLOTS)
        firsts = [next(iter(batches.values())) for batches in self.batches.values()]
        _checks.whole_number("trial", trial, 0, len(firsts[0]) - 1)
        check_plot(kind, [trials.problem for trials in firsts], path)
        figure, panels = new_panels(list(self.batches))
        for axes, batches in zip(panels, self.batches.values(), strict=True):
            if kind == "rates":
                plots.plot_rates(axes, {label: t.replay(trial) for label, t in batches.items()})
            else:
                (plots.plot_solved if kind == "solved" else plots.plot_curves)(axes, batches)
        if path is not None:
            save_plot(figure, path)
        return figure

    def _figures(self, trials: Trials) -> Row:
        row = trials.summary()
        if trials.problem.goal is None:
            return row | {
                "median": float(np.median(trials.error)),
                "mean epochs": float(trials.epochs.mean()),
                "ms/trial": 1e3 * trials.seconds / len(trials),
            }
        success, restarts = trials.success, float(trials.restarts.mean())
        solved = int(success.sum())
        return row | {
            "success %": Estimate(*(100 * x for x in success_rate(success, self.confidence))),
            "epochs/success": cost_per_success(trials.epochs, success, self.confidence),
            "ms/success": 1e3 * trials.seconds / solved if solved else np.inf,
            "restarts/trial": restarts if restarts or trials.restarts_enabled else None,
        }

    def _summary(self, name: str) -> Table:
        batches = self.batches[name]
        rows = [
            {"rule": label} | {key: _shown(value) for key, value in self._figures(trials).items()}
            for label, trials in batches.items()
        ]
        trials = next(iter(batches.values()))
        problem = trials.problem
        notes = [
            f"{len(trials):,} trials of up to {problem.max_epochs:,} epochs, seed {trials.seed}; "
            f"fastbp {trials.version}, {trials.target}, {problem.dtype}. Times are CPU times."
        ]
        if problem.goal is None:
            return Table(rows, f"{name} ({problem.network}): final error", notes)
        reading = (
            "min to s.d. are of the solved trials alone; costs per success count the failures too. "
            f"In brackets: {100 * self.confidence:g}% intervals."
        )
        title = f"{name} ({problem.network}): epochs to E ≤ {problem.goal:g}"
        return Table(rows, title, [_restart_note(batches), reading, *notes])


def settings_columns(trials: Trials) -> Row:
    """A batch's settings, for a row that already has columns for the problem and the rule."""
    settings = trials.settings()
    del settings["problem"]
    return {"settings": settings.pop("rule")} | settings


def check_plot(
    kind: str, problems: Iterable[Problem | Stack], path: str | os.PathLike[str] | None
) -> None:
    """Refuse a plot that could not be made."""
    if path is not None:
        check_plot_path(path)
    if kind == "solved" and any(problem.goal is None for problem in problems):
        raise ValueError("the share solved needs a goal; without one, plot the curves")


def _resolve_problem(problem: Problem | Stack | str) -> Problem | Stack:
    if isinstance(problem, str):
        return PROBLEMS[_checks.choice("problem", problem, PROBLEMS)]()
    if not isinstance(problem, Stack):
        _checks.instance("problem", problem, Problem)
    return problem


def _labelled(
    what: str, given: Any, resolve: Callable[[Any], _Item], label: Callable[[_Item], str]
) -> dict[str, _Item]:
    """One item, several or a dict of them, under labels that all differ."""
    if isinstance(given, Mapping):
        pairs = [(str(key), resolve(value)) for key, value in given.items()]
    else:
        several = isinstance(given, Iterable) and not isinstance(given, str)
        pairs = [(label(item), item) for item in map(resolve, given if several else [given])]
    if not pairs:
        raise ValueError(f"a comparison needs at least one {what}")
    items: dict[str, _Item] = {}
    seen: Counter[str] = Counter()
    for name, item in pairs:
        unique = name
        while unique in items:
            seen[name] += 1
            unique = f"{name} #{seen[name] + 1}"
        items[unique] = item
    return items


def _costs(trials: Trials) -> dict[str, NDArray[Any]]:
    """What the tests compare, start by start. Lower is better."""
    if trials.problem.goal is None:
        return {"error": trials.error}
    success = trials.success
    return {"success": ~success, "epochs": np.where(success, trials.epochs, np.inf)}


def _shown(value: object) -> object:
    if not isinstance(value, Estimate):
        return value
    middle, low, high = map(format_value, value)
    return middle if np.isnan(value.low) else f"{middle} ({low}–{high})"


def _restart_note(batches: dict[str, Trials]) -> str:
    groups: dict[str, list[str]] = {}
    for label, trials in batches.items():
        way = "Restarted by its own test" if trials.restarts.any() else "Never restarted"
        groups.setdefault("Restarted on a stall" if trials.restarts_enabled else way, []).append(
            label
        )
    note = " ".join(f"{way}: {', '.join(labels)}." for way, labels in groups.items())
    if len({trials.restarts_enabled for trials in batches.values()}) > 1:
        note += " Turn restarts on or off for all to compare the rules alone."
    return note
