"""Cuts a batch into parts for a GPU, which runs them one after another."""

from __future__ import annotations

from collections.abc import Generator
from functools import partial

from fastbp.gpu.card import Card, CardMemoryError, first_card
from fastbp.gpu.refusals import require_support
from fastbp.gpu.stepping import CardStepper, Stopwatch
from fastbp.training.problem import Problem
from fastbp.training.setup import Setup
from fastbp.trials.scheduling import Part, train_part

# How long a part should last. Progress and checkpoints come after each.
_PART_SECONDS = 1.0
# A guess at how many cores a card stands for, until a part has been timed.
_ASSUMED_CORES = 100
# The most that a part may grow over the one before.
_MOST_PART_GROWTH = 8
# The most numbers of 8 bytes in a part, which the computer's memory must hold too.
_MOST_VALUES_IN_A_PART = 2**26
# About how many a trial's results and settings take, without its weights and rows.
_VALUES_OF_ANY_TRIAL = 8


def card_for(setup: Setup) -> Card:
    """The card. Raises if there is none, or if it cannot run that batch."""
    require_support(setup)
    return first_card()


def run_parts(
    card: Card, setup: Setup, pending: list[range], kept_weights: int
) -> Generator[Part, None, None]:
    """Yield the parts of those trials as they end. A part's seconds are those of its launches."""
    most = _most_trials_in_a_part(setup, kept_weights)
    in_time = _PART_SECONDS * _ASSUMED_CORES / setup.trial_seconds
    for left in pending:
        while left:
            # Fewer trials than the card has threads would end no sooner.
            trials = left[: min(max(int(in_time), card.most_threads), most)]
            try:
                part = _train_part(card, setup, trials, kept_weights)
            except CardMemoryError:
                if len(trials) == 1:
                    raise
                most = len(trials) // 2
                continue
            in_time = len(trials) * min(_PART_SECONDS / part.seconds, _MOST_PART_GROWTH)
            left = left[len(trials) :]
            yield part


def _train_part(card: Card, setup: Setup, trials: range, kept_weights: int) -> Part:
    if not isinstance(setup.problem, Problem) and len(trials) < len(setup.problem):
        setup = setup.for_trials(trials)  # the card needs none of the other sets
    launched = Stopwatch()
    with card.in_use():
        stepper = partial(CardStepper, card, launched)
        part = train_part(setup, trials, kept_weights, stepper)
    return part._replace(seconds=launched.seconds)


def _most_trials_in_a_part(setup: Setup, kept_weights: int) -> int:
    problem = setup.problem
    network = problem.network
    own = setup.variation
    values: float = _VALUES_OF_ANY_TRIAL + setup.record_width
    if kept_weights or problem.test is not None:
        values += network.n_weights
    if own is not None and own.starts is not None:
        values += network.n_weights
    if not isinstance(problem, Problem):
        kinds = problem.training, problem.validation, problem.test
        rows = sum(sets.spans[:, -1].mean() for sets in kinds if sets is not None)
        values += rows * (network.n_inputs + network.n_outputs + 1) + network.n_weights
    return 1 + int(_MOST_VALUES_IN_A_PART / values)
