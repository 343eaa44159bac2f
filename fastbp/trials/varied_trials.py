"""Trials that each have their own settings, penalty, gain or start."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastbp import _checks
from fastbp._checks import Floats
from fastbp.engine.records import Outcomes
from fastbp.rules import Rule, kernel_of
from fastbp.training.compiled import CompiledProblem
from fastbp.training.problem import Problem
from fastbp.training.run import check_starts
from fastbp.training.setup import Setup, Variation, extremes
from fastbp.trials.feeding import feed_of, groups_of_equals
from fastbp.trials.stacked_trials import run_on_sets


def checked_variation(
    setup: Setup, n: int, settings: Mapping[str, ArrayLike] | None, weights: ArrayLike | None
) -> Variation:
    """The variation of a user's arguments. Raises unless each trial could run alone."""
    columns = {}
    for name, values in checked_values(setup, {} if settings is None else settings).items():
        if values.shape not in ((), (n,)):
            raise ValueError(
                f"{name} has shape {values.shape}; give a value for each of the n={n:,} trials"
            )
        columns[name] = np.broadcast_to(values, n)
    own = with_values(setup, Variation.plain(range(n)), columns)
    if weights is None:
        return own
    network = setup.problem.network
    starts = check_starts(setup.problem, network.shape_weights(weights, several=True))
    if starts.ndim == 2 and len(starts) != n:
        raise ValueError(
            f"weights has {len(starts):,} rows; give one for each of the n={n:,} trials"
        )
    return own._replace(starts=np.broadcast_to(starts, (n, network.n_weights)))


def checked_values(setup: Setup, settings: Mapping[str, ArrayLike]) -> dict[str, NDArray[Any]]:
    """Copies of a user's finite numbers, under names that trials can vary. Whole ones stay so."""
    if not isinstance(settings, Mapping):
        raise TypeError(f"settings must be a dict such as {{'rate': [0.1, 1]}}, not {settings!r}")
    known = dict.fromkeys([*setup.rule.current_settings(), "penalty", "gain"])
    arrays = {}
    for name, values in settings.items():
        if name not in known:
            raise ValueError(
                f"trials of {setup.rule.name} cannot vary {name!r}; choose from {', '.join(known)}"
            )
        if not (values is None or np.isscalar(values) or hasattr(values, "__getitem__")):
            raise TypeError(
                f"{name} needs a list of numbers, such as [0.1, 1] or np.geomspace(0.1, 1, 16), "
                f"not a {type(values).__name__}"
            )
        floats = _checks.float_array(name, values)
        given = np.asarray(values)
        if given.dtype == object and None in given:
            raise TypeError(f"{name} must be a number in each trial; None needs a batch of its own")
        _checks.finite(name, floats)
        arrays[name] = np.array(given if given.dtype.kind in "biu" else floats)
    return arrays


def with_values(setup: Setup, trials: Variation, columns: Mapping[str, NDArray[Any]]) -> Variation:
    """The trials with those `checked_values`, one each. Raises unless each could run alone."""
    of_rule = setup.rule.current_settings()
    others = {name: values for name, values in columns.items() if name not in of_rule}
    own = trials._replace(
        settings={name: values for name, values in columns.items() if name in of_rule},
        penalties=others.get("penalty"),
        gains=others.get("gain"),
    )
    # All bounds are met if they are met at the ends.
    ends = {int(k) for values in columns.values() for k in (values.argmin(), values.argmax())}
    options = setup.problem.options
    problems = extremes(setup.problem)
    for k in sorted(ends):
        rule = _rule_of(setup.rule, own, k)
        if own.gains is not None:
            replace(options.init, gain=own.gains[k].item())
        for each in problems:
            if own.penalties is not None:
                penalty = options.check_penalty(own.penalties[k].item())
                each = CompiledProblem(options, each.training, each.validation, penalty)
            kernel_of(rule, each)
    setup.rule.lane_settings(problems[0])  # a custom rule's may name what it does not have
    setup.rule.check_combinations(of_rule | own.settings)
    return own


def alone(setup: Setup, position: int) -> tuple[Problem, Rule, int, Floats | None]:
    """The problem, rule, number and start with which `train` gives that trial of the batch."""
    own = setup.variation_at(range(position, position + 1))
    number = int(own.numbers[0])
    given = setup.problem
    problem: Problem = given if isinstance(given, Problem) else given[number % len(given)]
    changes: dict[str, Any] = {}
    if own.penalties is not None:
        changes["penalty"] = own.penalties[0].item()
    if own.gains is not None:
        changes["init"] = replace(problem.options.init, gain=own.gains[0].item())
    if changes:
        problem = problem.replace(**changes)
    start = None if own.starts is None else own.starts[0]
    return problem, _rule_of(setup.rule, own, 0), number, start


def run_varied(
    setup: Setup, own: Variation, kept_weights: int, stepper: Callable[..., Any]
) -> Outcomes:
    """The outcomes of those trials. Each has the bits that it would alone."""
    run = _run_on_shared_rows if isinstance(setup.problem, Problem) else run_on_sets
    first = replace(setup, rule=_rule_of(setup.rule, own, 0))
    in_lanes = first.rule.lane_settings(first.workload.compiled) if own.settings else ()
    others = (values for name, values in own.settings.items() if name not in in_lanes)
    parting = [values for values in others if (values != values[0]).any()]
    if not parting:
        return run(first, own, kept_weights, stepper)
    outcomes = setup.blank_outcomes(own.positions, kept_weights)
    for places in groups_of_equals(parting):
        # Under these values, a compiled rule may branch on yet another setting.
        outcomes.enter(places, run_varied(setup, own.take(places), kept_weights, stepper))
    return outcomes


def _rule_of(rule: Rule, own: Variation, row: int) -> Rule:
    return rule.with_settings({name: values[row].item() for name, values in own.settings.items()})


def _run_on_shared_rows(
    setup: Setup, own: Variation, kept_weights: int, stepper: Callable[..., Any]
) -> Outcomes:
    problem = setup.problem
    assert isinstance(problem, Problem)
    outcomes = setup.blank_outcomes(own.positions, kept_weights)
    feed = feed_of(own, problem.options)
    test = problem.compiled_test if setup.records_test_rows else None
    stepper(setup, setup.workload, outcomes, problem.max_epochs, feed=feed, test=test).finish()
    return outcomes
