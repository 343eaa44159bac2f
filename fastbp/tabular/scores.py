"""Scores in the table's own units, and the words for them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fastbp._checks import Floats
from fastbp.data.dataset import Dataset
from fastbp.data.targets import Targets
from fastbp.preprocessing import link as links
from fastbp.preprocessing.scaling import Scaling
from fastbp.tabular.options import FitOptions
from fastbp.tabular.scorer import Scorer


def score_name(targets: Targets, loss: str | None) -> str:
    if targets.classes is not None:
        return "accuracy"
    return "R²" if loss in (None, "squared") else f"D² ({loss})"


def held_out_score(held: Dataset, outputs: Floats, options: FitOptions) -> float:
    """The score of a model's `outputs` for those rows. Several targets count equally."""
    y = held.y
    if options.loss == "poisson":
        outputs = links.log(outputs)
    elif held.targets.classes is None:
        scaling = Scaling.standard(y, held.weight)
        y = scaling.apply(y)
        outputs = scaling.apply(outputs)
    with np.errstate(over="ignore"):  # targets that hardly differ may score minus infinity
        return Scorer(held, y, np.arange(len(held)), options).score(outputs)


def score_texts(held: Dataset, outputs: Floats, options: FitOptions) -> list[str]:
    """For each target, a line with the scores of a model's `outputs` for those rows."""
    targets = held.targets
    suffixes = _target_suffixes(targets)
    if targets.classes is None:
        return [
            _regression_text(replace(held, y=held.y[:, [j]]), outputs[:, [j]], options, suffix)
            for j, suffix in enumerate(suffixes)
        ]
    actual = targets.class_indices(held.y).reshape(len(held), -1)
    predicted = targets.class_indices(outputs).reshape(len(held), -1)
    share = held.weight / held.weight.sum()
    return [
        _accuracy_text(actual[:, j], predicted[:, j], share, suffix)
        for j, suffix in enumerate(suffixes)
    ]


def _target_suffixes(targets: Targets) -> list[str]:
    """The words that say which target a score is for."""
    if targets.names:
        return [f" for {name!r}" for name in targets.names]
    return [f" for target {j}" for j in range(targets.count)] if targets.count > 1 else [""]


def _accuracy_text(
    actual: NDArray[np.intp], predicted: NDArray[np.intp], share: Floats, suffix: str
) -> str:
    """The accuracy, beside that of the commonest class and the balanced accuracy."""
    right = actual == predicted
    class_shares = np.bincount(actual, share)
    present = class_shares > 0
    recalls = np.bincount(actual, share * right)[present] / class_shares[present]
    return (
        f"accuracy {share @ right:.4f}{suffix} (always the commonest class: "
        f"{class_shares.max():.4f}; mean over classes: {recalls.mean():.4f})"
    )


def _regression_text(held: Dataset, outputs: Floats, options: FitOptions, suffix: str) -> str:
    """The score of one target, beside a figure in its own units."""
    name = score_name(held.targets, options.loss)
    score = held_out_score(held, outputs, options)
    if np.isnan(score):
        return f"{name} is undefined{suffix}, which is constant"
    errors = (outputs - held.y)[:, 0]
    share = held.weight / held.weight.sum()
    if options.loss == "quantile":
        return f"{name} {score:.4f}{suffix}; {share @ (errors >= 0):.1%} of rows at or below"
    if options.loss == "absolute":
        return f"{name} {score:.4f}, mean absolute error {share @ abs(errors):.4g}{suffix}"
    largest = abs(errors).max() or 1  # so that the squares cannot overflow
    rmse = largest * np.sqrt(share @ np.square(errors / largest))
    return f"{name} {score:.4f}, RMSE {rmse:.4g}{suffix}"
