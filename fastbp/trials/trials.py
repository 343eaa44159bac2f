"""Batches of seeded trials."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Generator, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastbp import _checks, limits
from fastbp._checks import Floats
from fastbp._pickles import public
from fastbp._threads import check_threads, pool_or
from fastbp._version import __version__
from fastbp.engine import loader
from fastbp.engine.records import STATUSES, Outcomes, Status
from fastbp.reports.table import Table
from fastbp.rules import Rule
from fastbp.training.problem import Problem
from fastbp.training.results import Curves
from fastbp.training.scores import score_name
from fastbp.training.setup import CURVE_TRIALS, Setup
from fastbp.trials.ledger import Ledger
from fastbp.trials.scheduling import Part, Schedule, train_part

if TYPE_CHECKING:
    from concurrent.futures import Executor

    import pandas as pd

    from fastbp.gpu.card import Card
    from fastbp.training.run import Run
    from fastbp.training.stack import Stack

DEVICES = ("cpu", "cuda")

# A batch that should take less than this runs in the calling thread: a pool would cost more.
_SHORT_BATCH_SECONDS = 0.002
# How long a part should last on a thread.
_THREAD_PART_SECONDS = 0.4
# And on an executor, which may have to send it the data.
_EXECUTOR_PART_SECONDS = 3.0


def run_trials(
    problem: Problem | Stack,
    rule: Rule | str = "abb",
    n: int = 100,
    *,
    seed: int = 0,
    restarts: bool | None = None,
    device: str = "cpu",
    threads: int | None = None,
    executor: Executor | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = False,
    keep_weights: bool = False,
    keep_curves: bool = False,
    settings: Mapping[str, ArrayLike] | None = None,
    weights: ArrayLike | None = None,
    record: Iterable[str] | str | None = None,
    at: ArrayLike | None = None,
) -> Trials:
    """Train `n` networks. Trial i depends on the seed and on i, never on `n` or the workers.

    restarts: whether to draw new weights on a stall; by default only "abb" does, given a goal.
    device: "cuda" runs a tiny network's trials on an NVIDIA GPU, and needs the `cuda` extra.
    threads: by default all the usable cores. With an executor, how many workers to keep busy (32).
    executor: any `concurrent.futures` executor, such as Dask's `client.get_executor()`.
    checkpoint: a folder that keeps finished trials, so that the same call goes on from there.
    progress: shows a bar, on a terminal.
    keep_weights: keeps each trial's weights. `Trials.replay` can find them again without.
    keep_curves: records `Trials.curves` on the way, which otherwise runs its trials again.
    settings: a value for each trial, (n,), of any numeric settings of the rule, of the problem's
        "penalty", or of its initialiser's "gain".
    weights: the start of each trial, (n, n_weights), or one for all.
    record, at: what `Trials.records` is to hold, and at which epochs; by default at all. Choose
        from "error", "validation_error", "test_error", "gradient_norm", "rate" and "weights".
    """
    setup = Setup.checked(problem, rule, seed, restarts)
    n = _checks.whole_number("n", n, 1, limits.MAX_TRIALS)
    if _checks.flag("keep_curves", keep_curves):
        setup = replace(setup, curve_trials=CURVE_TRIALS)
    setup = with_records(setup, n, record, at)
    if settings is not None or weights is not None:
        from fastbp.trials.varied_trials import checked_variation

        setup = replace(setup, variation=checked_variation(setup, n, settings, weights))
    return run_batch(setup, n, threads, executor, checkpoint, progress, keep_weights, device)


def with_records(
    setup: Setup, n: int, record: Iterable[str] | str | None, at: ArrayLike | None
) -> Setup:
    """The setup, with the records that a user asks of `n` trials."""
    if record is None and at is None:
        return setup
    from fastbp.trials.recording import checked_recording

    return replace(setup, recording=checked_recording(setup.problem, n, record, at))


def run_batch(
    setup: Setup,
    n: int,
    threads: int | None = None,
    executor: Executor | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = False,
    keep_weights: bool = False,
    device: str = "cpu",
) -> Trials:
    """`run_trials`, once the setup and `n` are checked."""
    kept = setup.problem.network.n_weights if _checks.flag("keep_weights", keep_weights) else 0
    _checks.whole_number("the number of weights kept", n * kept, 0, limits.MAX_VALUES)
    if card := check_device(device, setup, executor):
        from fastbp.trials.on_gpu import run_parts

        check_threads(threads)
        ledger = _open_ledger(setup, n, kept, checkpoint)
        _gather(run_parts(card, setup, ledger.pending(), kept), ledger, setup, progress)
        return Trials(setup, ledger.outcomes, ledger.seconds, "cuda", ledger.version)

    is_short = n * setup.trial_seconds < _SHORT_BATCH_SECONDS and not setup.rule.is_custom
    if is_short and executor is None and checkpoint is None and not progress:
        check_threads(threads)
        part = train_part(setup, range(n), kept)
        return Trials(setup, part.outcomes, part.seconds, loader.isa(), __version__)

    part_seconds = _EXECUTOR_PART_SECONDS if executor else _THREAD_PART_SECONDS
    with pool_or(executor, threads) as (pool, workers):
        ledger = _open_ledger(setup, n, kept, checkpoint)
        schedule = Schedule(setup, ledger.pending(), kept, workers, part_seconds)
        _gather(schedule.run(pool), ledger, setup, progress)
    return Trials(setup, ledger.outcomes, ledger.seconds, loader.isa(), ledger.version)


def check_device(device: str, setup: Setup, executor: Executor | None = None) -> Card | None:
    """The GPU that a user asks for, or None for the CPU. Raises if it cannot run the batch."""
    if _checks.choice("device", device, DEVICES) == "cpu":
        return None
    if executor is not None:
        raise ValueError('device="cuda" runs on this machine\'s GPU, and takes no executor')
    from fastbp.trials.on_gpu import card_for

    return card_for(setup)


def _gather(
    parts: Generator[Part, None, None], ledger: Ledger, setup: Setup, progress: bool
) -> None:
    """Enter the parts as they end. Any that are in flight are dropped, if that is interrupted."""
    with contextlib.closing(parts):
        if progress:
            from fastbp.trials.progress import gather_with_bar

            gather_with_bar(parts, setup, ledger)
        else:
            for part in parts:
                ledger.add(part)


def _open_ledger(
    setup: Setup, n: int, kept_weights: int, checkpoint: str | os.PathLike[str] | None
) -> Ledger:
    """A ledger that holds the checkpoint's trials, if there is one."""
    if checkpoint is None:
        return Ledger(setup, n, kept_weights)
    from fastbp.trials.resuming import CheckpointedLedger

    return CheckpointedLedger(setup, n, kept_weights, checkpoint)


@public
@dataclass(frozen=True, eq=False, repr=False)
class Trials:
    """The result of `run_trials`. Its arrays have one entry a trial."""

    _setup: Setup
    _outcomes: Outcomes
    seconds: float  # of CPU time, summed over the workers; or of a GPU's launches
    target: str  # the instruction set, or "cuda"
    version: str  # of the release that ran the trials

    def __getstate__(self) -> dict[str, Any]:
        state = {each.name: getattr(self, each.name) for each in fields(self)}
        return state | {"_setup": self._setup.__getstate__(), "_outcomes": tuple(self._outcomes)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        setup = Setup.unpickled(state["_setup"])
        vars(self).update(state, _setup=setup, _outcomes=Outcomes(*state["_outcomes"]))

    @property
    def problem(self) -> Problem | Stack:
        return self._setup.problem

    @property
    def rule(self) -> Rule:
        return self._setup.rule

    @property
    def seed(self) -> int:
        return self._setup.seed

    @property
    def restarts_enabled(self) -> bool:
        return self._setup.restarts

    @property
    def success(self) -> NDArray[np.bool_]:
        """Whether the trial reached the goal."""
        return self._outcomes.ended_as(Status.SOLVED)

    @property
    def diverged(self) -> NDArray[np.bool_]:
        return self._outcomes.ended_as(Status.DIVERGED)

    @property
    def status(self) -> NDArray[np.object_]:
        """Each trial's `Status`, which equals its text."""
        return np.array(STATUSES, object)[self._outcomes.codes]

    @property
    def epochs(self) -> NDArray[np.int32]:
        return self._outcomes.epochs

    @property
    def error(self) -> Floats:
        """E at the weights kept: the best seen, unless the problem has `select="last"`."""
        return self._outcomes.error

    @property
    def test_error(self) -> Floats:
        """The loss on the test rows at those weights: a sum over the rows, without the penalty."""
        return self._test[:, 0]

    @property
    def test_score(self) -> Floats:
        """R² or accuracy there."""
        return self._test[:, 1]

    @property
    def _test(self) -> Floats:
        if self.problem.test is None:
            raise AttributeError("the problem has no test rows: give it test=0.25, or test=(X, y)")
        return self._outcomes.test

    @cached_property
    def curves(self) -> Curves:
        """The learning curves of the first 100 trials."""
        errors = self._outcomes.curves
        count = min(len(self), CURVE_TRIALS)
        if len(errors) < count or np.isnan(errors).any():
            setup = replace(self._setup, curve_trials=CURVE_TRIALS, recording=None)
            again = run_batch(setup, count)
            for trial in range(count):
                self._require_repeat(trial, again.epochs[trial], again.error[trial])
            errors = again._outcomes.curves
        return Curves(self._setup.curve_epochs, errors)

    @cached_property
    def records(self) -> dict[str, Floats]:
        """Each record's values at `record_epochs`, (trials, epochs), and NaN after a trial's last.

        "weights" is (trials, epochs, n_weights). An error or a norm that overflowed is infinite.
        """
        from fastbp.trials.recording import by_name

        if self._setup.recording is None:
            return {}
        n_weights = self.problem.network.n_weights
        return by_name(self._setup.recording, self._outcomes.records, n_weights)

    @property
    def record_epochs(self) -> NDArray[np.int32]:
        recording = self._setup.recording
        return np.empty(0, np.int32) if recording is None else recording.epochs

    @property
    def restarts(self) -> NDArray[np.int32]:
        return self._outcomes.restarts

    @property
    def weights(self) -> Floats:
        if not self._outcomes.weights.size:
            raise AttributeError("weights were not kept: pass keep_weights=True, or use replay")
        return self._outcomes.weights

    def __len__(self) -> int:
        return len(self.epochs)

    def replay(self, trial: int) -> Run:
        """That trial as a run with a history and a model, bit for bit."""
        from fastbp.training.run import train
        from fastbp.trials.varied_trials import alone

        trial = _checks.whole_number("trial", trial, -len(self), len(self) - 1) % len(self)
        problem, rule, number, start = alone(self._setup, trial)
        restarts = self.restarts_enabled
        run = train(problem, rule, seed=self.seed, trial=number, weights=start, restarts=restarts)
        self._require_repeat(trial, run.epochs, run.error)
        return run

    def _require_repeat(self, trial: int, epochs: int, error: float) -> None:
        """Raise ValueError unless the trial, run again, has ended as it did in the batch."""
        if (epochs, error) != (self.epochs[trial], self.error[trial]):
            raise ValueError(
                f"trial {trial} does not repeat here: it ran on fastbp {self.version} "
                f"({self.target}), and this is {__version__} ({loader.isa()}). "
                "A custom rule must be deterministic, and keep its rows independent"
            )

    def best(self) -> Run:
        """Replay the trial of least error."""
        return self.replay(int(self.error.argmin()))

    def settings(self) -> dict[str, Any]:
        """What was run, as plain values."""
        problem = self.problem
        return {
            "problem": problem.name,
            "network": str(problem.network),
            "goal": problem.goal,
            "max_epochs": problem.max_epochs,
            "dtype": problem.dtype,
            "fingerprint": problem.fingerprint(),
            "rule": repr(self.rule),
            "restarts": self.restarts_enabled,
            "n": len(self),
            "seed": self.seed,
            "version": self.version,
            "target": self.target,
        } | self._unusual_settings()

    def _unusual_settings(self) -> dict[str, Any]:
        """Those that a plain batch on all the rows does not mention."""
        problem = self.problem
        found: dict[str, Any] = {}
        if problem.batch_size is not None or problem.select != "best":
            found |= {"batch_size": problem.batch_size, "select": problem.select}
        if own := self._setup.variation:
            starts = [] if own.starts is None else ["weights"]
            found["varied"] = ", ".join([*own.named_values(), *starts])
        return found

    def summary(self) -> dict[str, Any]:
        """The paper's columns: epochs of the solved trials, and their share in per cent.

        Without a goal, the same statistics of the error at the kept weights, and a count of the
        trials that are left out of them because they diverged. With test rows, the medians there,
        in which those trials rank last. A figure that does not exist is None.
        """
        problem = self.problem
        success = self.success
        diverged = self.diverged
        if problem.goal is None:
            row = _describe(self.error[~diverged]) | {"diverged": int(diverged.sum())}
        else:
            row = _describe(self.epochs[success]) | {"success %": 100 * float(success.mean())}
        if problem.test is not None:
            score = float(np.median(np.where(diverged, -np.inf, self.test_score)))
            row["test error"] = float(np.median(self.unless_diverged(self.test_error)))
            row[f"test {score_name(problem)}"] = score if np.isfinite(score) else None
        return row

    def unless_diverged(self, errors: Floats) -> Floats:
        """Those errors, but infinite for a trial that diverged: it failed, whatever it had seen."""
        return np.where(self.diverged, np.inf, errors)

    def table(self) -> Table:
        """The `summary`, under a title that says what its figures are of."""
        problem = self.problem
        what = error_name([problem]) if problem.goal is None else f"epochs to E ≤ {problem.goal:g}"
        counts = np.bincount(self._outcomes.codes)
        ends = ", ".join(f"{n:,} {end}" for end, n in zip(STATUSES, counts, strict=False) if n)
        restarts = ", with restarts" if self.restarts_enabled else ""
        varied = self._unusual_settings().get("varied")
        return Table(
            [{"rule": self.rule.label, **self.summary()}],
            title=f"{problem.name} ({problem.network}): {what}".lstrip(),
            notes=[
                f"{_counted(len(self), 'trial')}{restarts}: {ends}.",
                *([f"Each trial has its own {varied}."] if varied else []),
                *notes_on_test_rows(problem),
                f"Seed {self.seed}; fastbp {self.version}, {self.target}, {problem.dtype}.",
            ],
        )

    def to_frame(self) -> pd.DataFrame:
        """A row for each trial, with its own settings and its errors at its kept weights.

        `attrs` holds the settings of the batch.
        """
        import pandas as pd

        status = pd.Categorical.from_codes(self._outcomes.codes, pd.Index(map(str, STATUSES)))
        columns = {"status": status, "success": self.success, "epochs": self.epochs}
        frame = pd.DataFrame(columns | {"error": self.error, "restarts": self.restarts})
        if self.problem.test is not None:
            frame = frame.assign(test_error=self.test_error, test_score=self.test_score)
        own = self._setup.variation.named_values() if self._setup.variation else {}
        for place, (name, values) in enumerate(own.items()):
            frame.insert(place, f"{name} (setting)" if name in frame else name, values)
        frame.index.name = "trial"
        frame.attrs.update(self.settings())
        return frame

    def __repr__(self) -> str:
        return str(self.table())

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()


def kept_weights_name(problems: Iterable[Problem | Stack]) -> str:
    """What tables call the weights that those problems score: "the best weights", or the last."""
    return f"the {' or '.join(sorted({str(each.select) for each in problems}))} weights"


def error_name(problems: Iterable[Problem | Stack]) -> str:
    """What tables call `Trials.error`."""
    return f"error at {kept_weights_name(problems)}"


def notes_on_test_rows(problem: Problem | Stack) -> list[str]:
    """A table's note on the problem's test rows, or none if it has none."""
    if problem.test is None:
        return []
    rows = "each set's own test rows"
    if isinstance(problem, Problem):
        tested = len(problem.compiled_test.training.X)
        trained = len(problem.compiled.training.X)
        rows = f"{_counted(tested, 'row')} apart from the {trained:,} trained on"
    return [f"Test figures are medians, of {kept_weights_name([problem])}, on {rows}."]


def _counted(count: int, noun: str) -> str:
    """Such as "1 row" or "1,000 rows"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _describe(values: NDArray[Any]) -> dict[str, Any]:
    """The min, mean, max and s.d., each None where there are too few values."""
    if not len(values):
        return dict.fromkeys(["min", "mean", "max", "s.d."])
    with np.errstate(over="ignore", invalid="ignore"):  # a diverged trial's error may be huge
        mean = float(values.mean())
        deviation = float(values.std(ddof=1)) if len(values) > 1 and np.isfinite(mean) else None
    return {"min": values.min().item(), "mean": mean, "max": values.max().item(), "s.d.": deviation}
