"""Running several rules on the same problems, from the same starts."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from numpy.typing import ArrayLike

from fastbp import _checks, limits
from fastbp.comparison.comparison import Comparison
from fastbp.comparison.measures import Batches
from fastbp.comparison.ranges import BUDGET, Ranges, candidates
from fastbp.comparison.tuning import Search, Tuning, without_test_rows
from fastbp.problems import expand_groups, resolve_problem
from fastbp.reports.text import distinct
from fastbp.rules import RULES, STOCHASTIC_RULES, Rule, resolve_trial_rule
from fastbp.training.problem import Problem
from fastbp.training.setup import CURVE_TRIALS, Setup
from fastbp.training.stack import Stack
from fastbp.trials.checkpoint import stored_identity
from fastbp.trials.trials import DEVICES, check_device, run_batch, with_records

if TYPE_CHECKING:
    from concurrent.futures import Executor

DEFAULT_RULES = ("bbp", "abb", "rprop", "lbfgs")

_Item = TypeVar("_Item")


def compare(
    problems: Problem
    | Stack
    | str
    | Iterable[Problem | Stack | str]
    | Mapping[str, Problem | Stack | str],
    rules: Iterable[Rule | str] | Mapping[str, Rule | str] | None = None,
    n: int = 100,
    *,
    seed: int = 0,
    restarts: bool | Literal["own"] | None = False,
    tune: bool | Mapping[str, Ranges] = False,
    budget: int | None = None,
    search_n: int | None = None,
    baseline: Rule | str | None = None,
    confidence: float = 0.95,
    device: str = "cpu",
    threads: int | None = None,
    executor: Executor | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = False,
    record: Iterable[str] | str | None = None,
    at: ArrayLike | None = None,
) -> Comparison:
    """Run `n` trials of each rule on each problem. Trial i has the same start under every rule.

    problems, rules: objects or built-in names. A dict gives them labels of your own. "suite",
        "paper" and "minibatch" stand for those groups of problems, and "all" for the rules that
        can train them. The default rules are bbp, abb, rprop and lbfgs; on mini-batches, all.
    restarts: True or False, for all rules alike. "own" leaves each its default in `run_trials`.
    tune: True tunes each rule on each problem, as `tune` does. A dict does too, and gives the
        rules of those labels ranges of your own.
    budget, search_n: the settings tried for each rule (16), and the trials of each (`n`).
    baseline: the rule, or its label, to test the others against. By default all pairs are tested.
    confidence: of each interval, and of all the tests together.
    checkpoint: a folder that gets a subfolder for each batch, numbered in the order given.
    The other arguments are those of `run_trials`.
    """
    named_problems = _labelled(
        "problem", problems, resolve_problem, lambda p: p.name or "problem", expand_groups
    )
    ranges = tune if isinstance(tune, Mapping) else {} if _checks.flag("tune", tune) else None
    device = _checks.choice("device", device, DEVICES)
    expand_all = partial(expand_rules, problems=list(named_problems.values()), device=device)
    if rules is None:
        rules = default_rules(named_problems.values())
    named_rules = _labelled(
        "rule", rules, resolve_trial_rule, partial(label_of, tuned=ranges is not None), expand_all
    )
    confidence = _checks.real_number("confidence", confidence, at_least=0.5, below=1)
    if isinstance(baseline, Rule):
        same = (label for label, rule in named_rules.items() if rule == baseline)
        baseline = next(same, baseline.label)
    _require_labels("the baseline", [] if baseline is None else [baseline], named_rules)
    own = isinstance(restarts, str) and _checks.choice("restarts", restarts, ["own"])
    alike = None if own else restarts is not None and _checks.flag("restarts", restarts)
    if ranges is None and (budget, search_n) != (None, None):
        raise ValueError("budget and search_n need tuning to be turned on")
    _require_labels("the rule to tune", ranges or (), named_rules)
    budget = BUDGET if budget is None else budget
    n = _checks.whole_number("n", n, 1, limits.MAX_TRIALS)
    record = list(record) if isinstance(record, Iterator) else record

    plans: list[tuple[str, str, Path | None, Setup | Search]] = []  # refuse now, not hours in
    for i, (name, problem) in enumerate(named_problems.items(), 1):
        judged = None if ranges is None else without_test_rows(problem)
        for j, (label, rule) in enumerate(named_rules.items(), 1):
            setup = with_records(Setup.checked(problem, rule, seed, alike), n, record, at)
            check_device(device, setup, executor)
            folder = _subfolder(Path(checkpoint), i, j, setup) if checkpoint else None
            if ranges is None or judged is None:
                plans.append((name, label, folder, setup))
            else:
                search = Search(setup, judged, *candidates(setup, ranges.get(label), budget))
                plans.append((name, label, folder, search))

    run = partial(run_batch, device=device, threads=threads, executor=executor, progress=progress)
    batches: Batches = {name: {} for name in named_problems}
    tunings: dict[str, dict[str, Tuning]] = {}
    for name, label, folder, plan in _with_bar(plans) if progress else plans:
        if isinstance(plan, Search):
            tuning = plan.run(run, n, search_n, folder, rivals=True)
            tunings.setdefault(name, {})[label], trials = tuning, tuning.trials
        else:
            trials = run(replace(plan, curve_trials=CURVE_TRIALS), n, checkpoint=folder)
        batches[name][label] = trials
    return Comparison(batches, baseline, confidence, tunings or None)


def default_rules(problems: Iterable[Problem | Stack]) -> Sequence[str]:
    """The names of the rules to compare, if none are given."""
    return ("all",) if any(each.batch_size for each in problems) else DEFAULT_RULES


def expand_rules(
    rules: Iterable[Any], problems: Sequence[Problem | Stack], device: str
) -> Iterator[Any]:
    """With the name of every built-in rule that can train the problems in place of "all"."""
    for each in rules:
        if not (isinstance(each, str) and each == "all"):
            yield each
            continue
        for name in STOCHASTIC_RULES if any(each.batch_size for each in problems) else RULES:
            try:
                for problem in problems:
                    check_device(device, Setup.checked(problem, name, 0, False))
            except ValueError as reason:
                warnings.warn(f"{name} is left out: {reason}", stacklevel=1)
            else:
                yield name


def label_of(rule: Rule, tuned: bool) -> str:
    """The label of a user's rule shows its settings, which tuning would make untrue."""
    return rule.name if tuned and not rule.is_built_in else rule.label


def _subfolder(checkpoint: Path, problem: int, rule: int, setup: Setup) -> Path:
    """A folder made with restarts="own", the default up to release 0.3.0, serves without too."""
    folder = checkpoint / f"problem-{problem}-rule-{rule}"
    held_back = setup.rule.restarts_by_default and not setup.restarts
    if held_back and stored_identity(folder).get("restarts"):
        return folder.with_name(f"{folder.name}-without-restarts")
    return folder


def _with_bar(items: list[_Item]) -> Iterable[_Item]:
    from tqdm.auto import tqdm

    return tqdm(items, "comparing", unit="batch", leave=False, disable=None)


def _require_labels(what: str, labels: Iterable[str], rules: Mapping[str, Rule]) -> None:
    for label in labels:
        if label not in rules:
            raise ValueError(f"{what} {label!r} is not one of {', '.join(rules)}")


def _labelled(
    what: str,
    given: Any,
    resolve: Callable[[Any], _Item],
    label: Callable[[_Item], str],
    expand: Callable[[Iterable[Any]], Iterable[Any]],
) -> dict[str, _Item]:
    """One item, several or a dict of them, under labels that all differ."""
    if isinstance(given, Mapping):
        labels, items = list(map(str, given)), list(map(resolve, given.values()))
    else:
        several = isinstance(given, Iterable) and not isinstance(given, str)
        items = list(map(resolve, expand(given if several else [given])))
        labels = list(map(label, items))
    if not items:
        raise ValueError(f"a comparison needs at least one {what}")
    return dict(zip(distinct(labels), items, strict=True))
