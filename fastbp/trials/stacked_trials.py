"""Trials that each have their own data, sorted into runs of the engine."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fastbp._checks import Floats
from fastbp.engine import loader
from fastbp.engine.layout import strand_blocks, suits_lanes
from fastbp.engine.records import Outcomes, Sets
from fastbp.rules import Rule
from fastbp.rules.batch import BP
from fastbp.training import sets
from fastbp.training.compiled import CompiledProblem
from fastbp.training.options import TrainingOptions
from fastbp.training.scores import mean_scores
from fastbp.training.sets import Indices
from fastbp.training.setup import Setup, Variation, Workload
from fastbp.training.stack import Stack
from fastbp.training.stepping import Stepper
from fastbp.trials.feeding import feed_of, groups_of_equals


def run_stacked(
    setup: Setup,
    trials: range,
    kept_weights: int,
    starts: Floats | None = None,
    log: list[Floats] | None = None,
) -> Outcomes:
    """`run_on_sets`, for trials that differ in their sets and any `starts`, a row each."""
    own = Variation.plain(trials)._replace(starts=starts)
    return run_on_sets(setup, own, kept_weights, log=log)


def run_on_sets(
    setup: Setup,
    own: Variation,
    kept_weights: int,
    stepper: Callable[..., Any] = Stepper,
    log: list[Floats] | None = None,
) -> Outcomes:
    """The outcomes of those trials of a stack. Each has the bits that it would alone.

    log: gains the parts of a history that begins with the first trial's.
    """
    stack = setup.problem
    assert isinstance(stack, Stack)
    set_of_trial = stack.sets_of(own.numbers)
    recorded = stack.test if setup.records_test_rows else None
    row_counts = _row_counts(stack, recorded)[set_of_trial]
    recipes = _recipes(stack)
    if own.penalties is None and stack.penalties.any():
        own = own._replace(penalties=stack.penalties[set_of_trial])
    outcomes = setup.blank_outcomes(own.positions, kept_weights)
    for places, layout in _groups_of_one_size(setup.rule, stack.options, row_counts):
        chosen = set_of_trial[places]
        feed = feed_of(own.take(places), stack.options)._replace(
            recipes=recipes[chosen],
            training=_select(stack.training, chosen),
            validation=stack.validation and _select(stack.validation, chosen),
            test=recorded and _select(recorded, chosen),
        )
        rows, validation_rows, test_rows = row_counts[places].max(axis=0).tolist()
        penalty = 0.0 if feed.penalties is None else feed.penalties.max()
        options = stack.options.with_layout(layout)
        room = CompiledProblem.blank(options, rows, validation_rows, penalty)
        test = recorded and CompiledProblem.blank(stack.options.on_all_rows(), test_rows, 0, 0.0)
        part = setup.blank_outcomes(own.positions[places], kept_weights)
        workload = Workload.of(room, setup.rule)
        run = stepper(setup, workload, part, options.max_epochs, feed=feed, test=test)
        run.finish(log if places[0] == 0 else None)
        outcomes.enter(places, part)
    return outcomes


def on_test_sets(stack: Stack, numbers: Indices, weights: Floats) -> Floats:
    """The loss and the score of each of those trials' weights on its own test rows: (trials, 2)."""
    assert stack.test is not None
    # The loss there is the E of trials that start from those weights on those rows, and stop.
    options = stack.options.on_all_rows().replace(goal=None, max_epochs=0)
    unpenalised = np.zeros(len(stack))
    tested = replace(
        stack, options=options, training=stack.test, validation=None, penalties=unpenalised
    )
    trials = Variation.plain(range(len(numbers)))._replace(numbers=numbers, starts=weights)
    errors = run_on_sets(Setup(tested, BP(), seed=0, restarts=False), trials, 0).error

    chosen = stack.sets_of(numbers)
    scores = np.empty(len(numbers))
    for places in groups_of_equals([tested.rows[chosen]]):
        rows = sets.as_arrays(_select(stack.test, chosen[places]))
        scores[places] = mean_scores(stack, rows, weights[places])
    return np.column_stack([errors, scores])


def _row_counts(stack: Stack, test: Sets | None) -> Indices:
    """Each set's training, validation and `test` rows in use: (sets, 3)."""
    none = np.zeros_like(stack.rows)
    held_out = [
        none if each is None else sets.rows_in_use(each) for each in (stack.validation, test)
    ]
    return np.column_stack([stack.rows, *held_out])


def _recipes(stack: Stack) -> Floats:
    """The numbers that the engine draws initial weights by, with a row for each set."""
    options = stack.options
    low, high = np.zeros((2, len(stack), options.network.n_inputs))
    if options.init.method == "nguyen-widrow":  # the others take no notice of the ranges
        loader.engine(options.dtype).find_input_ranges(stack.training, low, high)
    return options.init.recipes(options.network, low, high, options.dtype)


def _select(given: Sets, chosen: Indices) -> Sets:
    """Those sets, without a copy of any row."""
    return given._replace(spans=given.spans[chosen])


def _groups_of_one_size(
    rule: Rule, options: TrainingOptions, row_counts: Indices
) -> Iterator[tuple[Indices, str]]:
    """The positions of trials that can share a run of the engine, and that run's layout.

    `row_counts` is (trials, 3): the training, validation and recorded test rows of each.
    """
    training, validation, test = row_counts.T
    layers = options.network.layers
    in_lanes = suits_lanes(layers, options.dtype, training, validation, options.batch_size)
    if options.layout:
        in_lanes[:] = options.layout == "lanes"
    if options.batch_size is None:
        in_lanes &= training <= rule.most_lane_rows(options.network)
    # In lanes, padding changes no bit while the strands stay the same.
    may_be_padded = in_lanes & (options.batch_size is None and not rule.counts_rows)
    sizes = [
        np.where(may_be_padded, strand_blocks(rows, options.dtype), rows)
        for rows in (training, validation)
    ]
    for places in groups_of_equals([in_lanes, *sizes, test]):
        yield places, "lanes" if in_lanes[places[0]] else "tiles"
