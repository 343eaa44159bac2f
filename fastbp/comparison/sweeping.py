"""A grid of settings, each run from the same seeds."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastbp import _checks, limits
from fastbp._checks import Floats
from fastbp._pickles import public
from fastbp.comparison import sweep_plots
from fastbp.comparison.details import method_note
from fastbp.problems import resolve_problem
from fastbp.reports.figures import check_plot_path, save_plot
from fastbp.reports.table import Report, Row, Table
from fastbp.rules import Rule
from fastbp.training.problem import Problem
from fastbp.training.setup import Setup, Variation
from fastbp.training.stack import Stack
from fastbp.trials.trials import Trials, kept_weights_name, run_batch, with_records
from fastbp.trials.varied_trials import checked_values, with_values

if TYPE_CHECKING:
    from concurrent.futures import Executor

    import pandas as pd
    from matplotlib.figure import Figure

    from fastbp.training.run import Run

# What a combination of settings can be judged by. The first that a problem has is its default.
MEASURES = ("test_error", "success", "epochs", "error")

_HEADINGS = {
    "test_error": "median test error",
    "success": "success %",
    "epochs": "epochs per success",
    "error": "median error",
}
_MOST_ROWS_SHOWN = 20


def sweep(
    problem: Problem | Stack | str,
    rule: Rule | str,
    settings: Mapping[str, ArrayLike],
    n: int = 8,
    *,
    seed: int = 0,
    restarts: bool | None = None,
    device: str = "cpu",
    threads: int | None = None,
    executor: Executor | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = False,
    keep_weights: bool = False,
    record: Iterable[str] | str | None = None,
    at: ArrayLike | None = None,
) -> Sweep:
    """Run every combination of the settings, each as trials 0 to `n` − 1 of that seed.

    settings: a list of values for each of some numeric settings of the rule, the problem's
        "penalty", or its initialiser's "gain". The other arguments are those of `run_trials`.
    """
    setup = Setup.checked(resolve_problem(problem), rule, seed, restarts)
    n = _checks.whole_number("n", n, 1, limits.MAX_TRIALS)
    axes = {name: np.atleast_1d(each) for name, each in checked_values(setup, settings).items()}
    if not axes:
        raise ValueError("a sweep needs a setting to vary, as in {'rate': [0.1, 1]}")
    for name, values in axes.items():
        if values.ndim > 1 or not len(values):
            raise ValueError(f"{name} needs a list of one value or more, not shape {values.shape}")
    shape = *map(len, axes.values()), n
    count = _checks.whole_number("the number of trials", math.prod(shape), 1, limits.MAX_TRIALS)
    setup = with_records(setup, count, record, at)

    *columns, numbers = np.meshgrid(*axes.values(), np.arange(n, dtype=np.int64), indexing="ij")
    trials = Variation.plain(range(count))._replace(numbers=numbers.ravel())
    variation = with_values(setup, trials, dict(zip(axes, map(np.ravel, columns), strict=True)))
    setup = replace(setup, variation=variation)
    batch = run_batch(setup, count, threads, executor, checkpoint, progress, keep_weights, device)
    return Sweep(batch, axes)


@public
@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Report):
    """The result of `sweep`. Its arrays have an axis for each setting, and a last for the seeds.

    They are those of `trials`, which holds them all in one row, under the same names.
    """

    trials: Trials
    settings: dict[str, NDArray[Any]]  # the values along each axis

    @property
    def shape(self) -> tuple[int, ...]:
        lengths = tuple(map(len, self.settings.values()))
        return *lengths, len(self.trials) // math.prod(lengths)

    def _on_grid(self, values: NDArray[Any]) -> NDArray[Any]:
        return values.reshape(*self.shape, *values.shape[1:])

    @property
    def error(self) -> Floats:
        return self._on_grid(self.trials.error)

    @property
    def success(self) -> NDArray[np.bool_]:
        return self._on_grid(self.trials.success)

    @property
    def diverged(self) -> NDArray[np.bool_]:
        return self._on_grid(self.trials.diverged)

    @property
    def status(self) -> NDArray[np.object_]:
        return self._on_grid(self.trials.status)

    @property
    def epochs(self) -> NDArray[np.int32]:
        return self._on_grid(self.trials.epochs)

    @property
    def test_error(self) -> Floats:
        return self._on_grid(self.trials.test_error)

    @property
    def test_score(self) -> Floats:
        return self._on_grid(self.trials.test_score)

    @property
    def weights(self) -> Floats:
        return self._on_grid(self.trials.weights)

    @property
    def records(self) -> dict[str, Floats]:
        return {name: self._on_grid(values) for name, values in self.trials.records.items()}

    def replay(self, *index: int) -> Run:
        """The trial at that index of the arrays, as a run with a history and a model."""
        if len(index) != len(self.shape):
            raise ValueError(f"give an index for each of {', '.join(self.settings)} and the seed")
        places = [
            _checks.whole_number("an index", k, -length, length - 1) % length
            for k, length in zip(index, self.shape, strict=True)
        ]
        return self.trials.replay(int(np.ravel_multi_index(places, self.shape)))

    def summary(self, measure: str | None = None) -> Floats:
        """One figure for each combination, over its seeds: the arrays' shape without the last axis.

        measure: "success", in per cent; "epochs", per success; or the median "error" or
            "test_error", in which a trial that diverged is infinite. By default "test_error" if
            there are test rows, else "success" if there is a goal, and else "error".
        """
        measure = check_measure(measure, self.trials.problem)
        if measure == "success":
            return np.asarray(100 * self.success.mean(axis=-1))
        if measure == "epochs":
            solved = self.success.sum(axis=-1)
            return np.where(solved, self.epochs.sum(axis=-1) / np.maximum(solved, 1), np.inf)
        errors = self.trials.error if measure == "error" else self.trials.test_error
        with np.errstate(over="ignore"):  # the mean of the two middle values
            return np.asarray(np.median(self._on_grid(self.trials.unless_diverged(errors)), -1))

    def plot(
        self, path: str | os.PathLike[str] | None = None, measure: str | None = None
    ) -> Figure:
        """Draw the `summary`, and save it if given a .png, .svg or .pdf path.

        One setting gives a curve, and two a heat map. Any further ones give a panel for each of
        their combinations.
        """
        measure = check_measure(measure, self.trials.problem)
        check_plot(self.settings, path)
        label = _HEADINGS[measure]
        if measure.endswith("error"):
            label += f" at {kept_weights_name([self.trials.problem])}"
        figures = sweep_plots.Figures(
            self.summary(measure),
            label,
            is_percentage=measure == "success",
            infinity="no success" if measure == "epochs" else "diverged",
        )
        figure = sweep_plots.draw(self._title(), self.settings, figures)
        if path is not None:
            save_plot(figure, path)
        return figure

    def to_frame(self) -> pd.DataFrame:
        """A row for each trial, with its settings, and its number among the seeds as `trial`."""
        frame = self.trials.to_frame().reset_index(drop=True)
        numbers = np.arange(len(frame)) % self.shape[-1]
        frame.insert(len(self.settings), "trial", numbers, allow_duplicates=True)
        return frame

    def rows_of_data(self) -> list[Row]:
        rows: Any = self.to_frame().to_dict("records")
        return list(rows)

    def tables(self) -> list[Table]:
        """The figures of each combination; or of the best, if there are many."""
        problem = self.trials.problem
        figures = {name: self.summary(name).ravel() for name in _measures_of(problem)}
        costs = [values for name, values in figures.items() if name != "success"]
        count = len(costs[0])
        shown = np.arange(count)
        notes = [f"Errors are at {kept_weights_name([problem])}; a trial that diverged ranks last."]
        if count > _MOST_ROWS_SHOWN:
            shown = np.lexsort(costs[::-1])[:_MOST_ROWS_SHOWN]
            heading = _HEADINGS[next(name for name in figures if name != "success")]
            notes.append(f"The best {len(shown)} of {count:,} combinations, by the {heading}.")
        places = np.unravel_index(shown, self.shape[:-1])
        columns = {
            name: values[chosen]
            for (name, values), chosen in zip(self.settings.items(), places, strict=True)
        }
        columns |= {_HEADINGS[name]: values[shown] for name, values in figures.items()}
        columns["diverged"] = self.diverged.sum(axis=-1).ravel()[shown]
        rows = [{name: each[k].item() for name, each in columns.items()} for k in range(len(shown))]
        notes.append(f"Each combination had {method_note([self.trials], self.shape[-1])}")
        return [Table(rows, self._title(), notes, key_columns=len(self.settings))]

    def _title(self) -> str:
        problem = self.trials.problem
        rule = _label_without(self.trials.rule, self.settings)
        return f"{rule} on {problem.name or 'a problem'} ({problem.network})"


def _label_without(rule: Rule, swept: Iterable[str]) -> str:
    """The rule's label, less the swept settings, whose values in it no trial used."""
    # Resetting them would not do: some settings have no default.
    label = rule.label
    for name in swept:
        setting = rf"{re.escape(name)}=[^,()]*"
        label = re.sub(rf", {setting}|(?<=\(){setting}(, )?", "", label)
    return label.removesuffix("()")


def _measures_of(problem: Problem | Stack) -> list[str]:
    """The one that gives the verdict comes first."""
    tested = [] if problem.test is None else ["test_error"]
    return [*tested, *([] if problem.goal is None else ["success", "epochs"]), "error"]


def check_measure(measure: str | None, problem: Problem | Stack) -> str:
    """The measure, or the problem's default. Raises if the problem does not have it."""
    available = _measures_of(problem)
    if measure is None:
        return available[0]
    # Comparisons write these names with a space.
    measure = _checks.choice("measure", str(measure).replace(" ", "_"), MEASURES)
    if measure not in available:
        needed = "test rows" if measure == "test_error" else "a goal"
        raise ValueError(f"the measure {measure} needs {needed}; use {' or '.join(available)}")
    return measure


def check_plot(
    settings: Mapping[str, Sequence[Any] | NDArray[Any]], path: str | os.PathLike[str] | None
) -> None:
    """Refuse a plot that could not be made."""
    if path is not None:
        check_plot_path(path)
    lengths = [len(values) for values in settings.values() if len(values) > 1]
    if (panels := math.prod(lengths[2:])) > sweep_plots.MOST_PANELS:
        raise ValueError(
            f"the settings after the first two would need {panels:,} panels, and a plot has up to "
            f"{sweep_plots.MOST_PANELS}. Put the longest lists first"
        )
