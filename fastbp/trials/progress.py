"""A batch's progress bar."""

from collections.abc import Iterator

from tqdm.auto import tqdm

from fastbp.training.setup import Setup
from fastbp.trials.ledger import Ledger
from fastbp.trials.scheduling import Part


def gather_with_bar(parts: Iterator[Part], setup: Setup, ledger: Ledger) -> None:
    """Enter the parts in the ledger, and count them on a progress bar."""
    label = f"{setup.problem.name} {setup.rule.label}".strip()
    n = len(ledger.outcomes.codes)
    done = n - sum(map(len, ledger.pending()))
    with tqdm(desc=label, total=n, initial=done, unit="trial", leave=False, disable=None) as bar:
        for part in parts:
            bar.update(len(part.outcomes.codes))
            ledger.add(part)
