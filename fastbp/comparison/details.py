"""The table of one problem, and the notes that say how its batches were run."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from fastbp.comparison import measures
from fastbp.comparison.statistics import Estimate, success_rate
from fastbp.reports.table import Row, Table
from fastbp.trials.trials import Trials, error_name, notes_on_test_rows

_MOST_NAMED = 4  # rules, in a note that could say "all"


def figures(trials: Trials, confidence: float) -> Row:
    """Some of them are `Estimate`s."""
    row = trials.summary()
    if trials.problem.test is not None:
        row["test error"] = measures.estimate(trials, measures.TEST_ERROR, confidence)
    if trials.problem.goal is None:
        return {key: row[key] for key in ("min", "mean", "max", "s.d.")} | {
            "median": measures.estimate(trials, measures.ERROR, confidence).value,
            **row,
            "mean epochs": float(trials.epochs.mean()),
            "ms/trial": 1e3 * trials.seconds / len(trials),
        }
    restarts = float(trials.restarts.mean())
    return row | {
        "success %": Estimate(*(100 * x for x in success_rate(trials.success, confidence))),
        "epochs/success": measures.estimate(trials, measures.EPOCHS, confidence),
        "ms/success": measures.estimate(trials, measures.TIME, confidence).value,
        "restarts/trial": restarts if restarts or trials.restarts_enabled else None,
        "diverged": int(trials.diverged.sum()),
    }


def flat_figures(trials: Trials, confidence: float) -> Row:
    """With the ends of each interval in columns of their own."""
    # Batches with and without a goal share the columns min to s.d., but not their meaning.
    problem = trials.problem
    described = error_name([problem]) if problem.goal is None else "epochs of the solved trials"
    row: Row = {}
    for column, value in figures(trials, confidence).items():
        if isinstance(value, Estimate):
            row |= {column: value.value, f"{column} low": value.low, f"{column} high": value.high}
        else:
            row[column] = value
    return row | {"statistics of": described}


def settings_columns(trials: Trials) -> Row:
    """A batch's settings, for a row that already has columns for the problem and the rule."""
    settings = trials.settings()
    del settings["problem"]
    return {"settings": settings.pop("rule")} | settings


def problem_table(name: str, batches: dict[str, Trials], confidence: float) -> Table:
    rows = [{"rule": label} | figures(trials, confidence) for label, trials in batches.items()]
    trials = measures.first_of(batches)
    problem = trials.problem
    if problem.goal is None:
        error = error_name([problem])
        what = error if problem.test is None else f"training and test {error}"
        notes = ["min to median are of the training error; min to s.d. leave out diverged trials."]
    else:
        what = f"epochs to E ≤ {problem.goal:g}"
        notes = [
            restart_note(batches.items()),
            "min to s.d. are of the solved trials alone; costs per success count the failures too.",
        ]
    notes += notes_on_test_rows(problem)
    if problem.goal is not None or problem.test is not None:
        notes[-1] += f" In brackets: {100 * confidence:g}% intervals."
    times = "those of the GPU's launches" if trials.target == "cuda" else "CPU times"
    notes.append(f"{method_note([trials])} Times are {times}.")
    idle = {key for key in ("restarts/trial", "diverged") if not any(row.get(key) for row in rows)}
    shown = [
        {k: str(v) if isinstance(v, Estimate) else v for k, v in row.items() if k not in idle}
        for row in rows
    ]
    return Table(shown, f"{name} ({problem.network}): {what}", notes, key_columns=1)


def method_note(batches: list[Trials], n: int | None = None) -> str:
    """For batches of one seed and size. `n` stands in place of that size."""
    trials, limits = batches[0], np.unique([each.problem.max_epochs for each in batches])
    epochs = f"{limits[0]:,}" + f" to {limits[-1]:,}" * (len(limits) > 1)
    sizes = sorted({each.problem.batch_size for each in batches if each.problem.batch_size})
    steps = f", in mini-batches of {' or '.join(map(str, sizes))}" if sizes else ""
    dtypes = " and ".join(dict.fromkeys(each.problem.dtype for each in batches))
    return (
        f"{n or len(trials):,} trials of up to {epochs} epochs{steps}, seed {trials.seed}; "
        f"fastbp {trials.version}, {trials.target}, {dtypes}."
    )


def restart_note(batches: Iterable[tuple[str, Trials]]) -> str:
    """Of labelled batches. A rule may have several."""
    ways = "Never restarted", "Restarted by its own test", "Restarted on a stall"
    by_rule: dict[str, int] = {}
    for label, trials in batches:
        way = 2 if trials.restarts_enabled else int(trials.restarts.any())
        by_rule[label] = max(way, by_rule.get(label, 0))
    used = dict.fromkeys(by_rule.values())
    named = {way: [label for label in by_rule if by_rule[label] == way] for way in used}
    commonest = max(named, key=lambda way: len(named[way]))
    if len(named[commonest]) > _MOST_NAMED:
        del named[commonest]
        named[commonest] = ["all the others" if named else "all the rules"]
    note = " ".join(f"{ways[way]}: {', '.join(labels)}." for way, labels in named.items())
    if 2 in used and len(used) > 1:
        note += " Turn restarts on or off for all to compare the rules alone."
    return note
