"""All that a full-batch fit settles before its final training: encoding, penalty and starts."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastbp._checks import Floats
from fastbp.batch.problem import Problem
from fastbp.fitting import line
from fastbp.fitting.folds import Candidate, Folds
from fastbp.fitting.judge import HeldOut, Judge
from fastbp.fitting.options import FitOptions
from fastbp.fitting.search import FIRST_PENALTY, Search
from fastbp.fitting.structure import find_clumps, with_chance_twins
from fastbp.fitting.taming import bent_preparations, link_for
from fastbp.fitting.workshop import Steps, Stopping, Workshop
from fastbp.model import link as links
from fastbp.model.encoding import Kind
from fastbp.model.examples import Examples
from fastbp.model.initial import scale_inputs
from fastbp.model.model import Model
from fastbp.model.network import Network
from fastbp.model.preparation import Preparation
from fastbp.model.rows import Rows, distinct
from fastbp.model.splits import Splits, deal, split
from fastbp.model.tails import is_lopsided
from fastbp.rules import Rule, resolve_rule

SMALL_HIDDEN, SMALL_ACTIVATION, SMALL_RULE = (32,), "tanh", "lbfgs"
# With no more distinct rows than this, a table of classes is a truth table: it is to be learnt
# whole, and no row of it can be told from the others.
_TRUTH_TABLE_ROWS = 16
_SMALL_TABLE_PENALTY = 0.01
_ENOUGH_HELD_ROWS = 600
# A line does as well as a network within so much R², and so many standard errors.
LINE_SHORTFALL, _LINE_MARGIN = 0.001, 2.5
_NEARLY_EXACT = 0.02  # unexplained


class Course(NamedTuple):
    """`rows` are those of the `examples`, scaled. The penalty is for rows of mean weight 1."""

    examples: Examples
    preparation: Preparation
    rows: Rows
    watched: Rows | None
    penalty: float
    starts: Floats
    held: HeldOut | None = None
    lead_in: tuple[Floats, ...] = ()  # the mean errors of the search, on the way to the first start
    is_line: bool = False  # then `starts` holds its weights, and nothing is left to train


def arranged(examples: Examples) -> tuple[Examples, float]:
    """Merged, with any clumps as subjects, and divided by their mean weight, which comes second."""
    examples = with_chance_twins(with_clumps(examples.merged()))
    mean_weight = float(examples.weight.mean())
    if mean_weight != 1:
        examples = replace(examples, weight=examples.weight / mean_weight)
    return examples, mean_weight


def with_clumps(examples: Examples) -> Examples:
    unasked = examples.subjects is None and examples.times is None
    clumps = find_clumps(examples) if unasked else None
    return examples if clumps is None else replace(examples, subjects=clumps)


def small_network(examples: Examples, options: FitOptions) -> Network:
    hidden = SMALL_HIDDEN if options.hidden is None else options.hidden
    return examples.network(hidden, options.activation or SMALL_ACTIVATION)


def workshop_for(
    examples: Examples, options: FitOptions, network: Network | None = None, traced: bool = False
) -> Workshop:
    network = network or small_network(examples, options)
    pattern = Problem(
        network,
        np.zeros((1, network.n_inputs)),
        np.eye(1, network.n_outputs),
        loss=options.loss_for(examples.targets),
        quantile=options.quantile,
        init="glorot",
        dtype=options.dtype,
        **final_stopping(options)._asdict(),
    )
    return Workshop(
        pattern, resolve_rule(options.rule or SMALL_RULE), options.seed, options.threads, traced
    )


def final_stopping(options: FitOptions) -> Stopping:
    # On tiles, since a lone fit's one network would fill a single lane.
    return Stopping(options.max_epochs, options.tolerance, options.patience, "tiles")


def plan_course(
    examples: Examples,
    options: FitOptions,
    workshop: Workshop,
    penalty: float | None,
    earlier: Model | None = None,
    scored: bool = False,
) -> Steps[Course]:
    """For `arranged` examples. A `penalty` ends the search; `scored` still cross-validates it.

    An `earlier` model of the same shape gives the preparation and the starts.
    """
    watched, held, loss, lead_in = None, None, options.loss, ()
    if options.validation is not None:
        examples, watched = split(examples, options.validation, options.seed)
    plain = (
        earlier.preparation if earlier else examples.preparation(loss, link_for(examples, options))
    )
    rows = plain_rows = plain.scaled(examples.rows, loss)
    choices = [plain]
    if earlier is None and not options.is_linear:
        choices = bent_preparations(examples, plain, rows.X)
    preparation = choices[0]
    if preparation is not plain:
        rows = preparation.scaled(examples.rows, loss)
    starts = [] if earlier is None else [member.weights for member in earlier.members]

    if (penalty is None or scored) and (splits := search_splits(examples, options.seed)):
        folds = Folds(examples, rows, splits, options, workshop)
        first = FIRST_PENALTY if penalty is None else penalty
        found = yield from folds.fit(first, folds.even, folds.fresh)
        if penalty is None:
            for bent in choices[1:]:
                bent_rows = bent.scaled(examples.rows, loss)
                others = Folds(examples, bent_rows, splits, options, workshop)
                rival = yield from others.fit(first, others.even, others.fresh)
                if folds.judge.beats(rival.losses, found.losses, 1.0):
                    preparation, rows, folds, found = bent, bent_rows, others, rival
            found = yield from Search(folds).best(found, options.hidden is not None)
            held = HeldOut(folds.held_rows, found.outputs)
            if straight := line_course(
                examples, options, plain, plain_rows, splits, held, folds.judge
            ):
                return straight
            penalty, starts = found.penalty, [found.weights[0]]
            if found.relevance is not folds.even:
                preparation, starts = _focused(preparation, found, workshop.network)
                rows = preparation.scaled(examples.rows, loss)
            weight = examples.weight[splits.training[0]].sum()
            lead_in = tuple(curve / weight for curve in found.curves)
            if options.afresh:
                starts, lead_in = [], ()
        held = HeldOut(folds.held_rows, found.outputs)
    count = options.starts or 1
    return Course(
        examples,
        preparation,
        rows,
        None if watched is None else preparation.scaled(watched.rows, loss),
        _SMALL_TABLE_PENALTY if penalty is None else penalty,
        np.array([*starts, *workshop.fresh(count)[len(starts) :]][:count]),
        held,
        lead_in,
    )


def _focused(
    preparation: Preparation, found: Candidate, network: Network
) -> tuple[Preparation, list[Floats]]:
    """With the inputs' relevance in their scaling, and the first fold's weights to match."""
    relevance = np.sqrt(np.square(found.relevance).mean(axis=0))
    inputs = replace(preparation.inputs, scale=preparation.inputs.scale / relevance)
    start = scale_inputs(network, found.weights[0], 1 / relevance)
    return replace(preparation, inputs=inputs), [start]


def may_be_a_line(examples: Examples, options: FitOptions) -> bool:
    squares = options.loss_for(examples.targets) == "squared"
    narrow = (
        examples.columns.encoding.n_inputs <= line.MOST_INPUTS
        and examples.targets.count <= SMALL_HIDDEN[0]
    )
    return squares and narrow and options.leaves_the_shape


def line_course(
    examples: Examples,
    options: FitOptions,
    plain: Preparation,
    rows: Rows,
    splits: Splits,
    rival: HeldOut,
    judge: Judge,
) -> Course | None:
    """A line through the `plain` inputs, unless the rival does better on the held-out rows."""
    if not may_be_a_line(examples, options):
        return None
    losses, straight = judge.losses(rival.outputs), plain
    allowed = judge.mean(losses) + LINE_SHORTFALL * judge.null_loss
    if not plain.is_direct:
        straight = examples.preparation()
        rows = straight.scaled(examples.rows)
    elif line.least_loss(rows.take(rival.rows)) > allowed:
        return None
    found = line.fit_line(rows, splits)
    values = straight.in_user_units(found.outputs)
    if (values[:, plain.link[:, links.LOGGED] != 0] <= 0).any():
        return None
    own = judge.losses(plain.scaled_targets(values, None))
    if judge.mean(own) > allowed or judge.beats(losses, own, _LINE_MARGIN):
        return None
    # A line follows a heavy-tailed input to any height, and few held-out rows can show that.
    risky = is_lopsided(rows.X)[straight.encoding.kinds == Kind.NUMBER].any()
    if (
        risky
        and judge.mean(own) > _NEARLY_EXACT * judge.null_loss
        and not judge.beats(own, losses, 2)
    ):
        return None
    held = HeldOut(rival.rows, found.outputs)
    return Course(
        examples, straight, rows, None, found.penalty, found.weights[None], held, is_line=True
    )


def search_splits(examples: Examples, seed: int) -> Splits | None:
    """None for a table too small to cross-validate."""
    if examples.targets.classes is None:
        if len(examples) <= 4:
            return None
    elif len(distinct(examples.inputs)[0]) <= _TRUTH_TABLE_ROWS:
        return None
    count = 10 if len(examples) < 50 else 5
    # A large table says enough in fewer folds, unless its rows come in runs.
    used = min(max(round(_ENOUGH_HELD_ROWS * count / len(examples)), 1), count)
    if examples.subjects is not None:
        independent = len(np.unique(examples.subjects))
        used = min(max(round(_ENOUGH_HELD_ROWS / 5 * count / independent), used), count)
    elif examples.times is not None:
        used = max(used, 3)
    return deal(examples, count, used, seed, examples.companions)


def divergence(rule: Rule) -> ValueError:
    return ValueError(f"training with {rule.label} diverged: lower its rate")
