"""The arguments of a `Problem` on a user's table, encoded and scaled."""

from dataclasses import replace
from typing import Any, TypeGuard

import numpy as np

from fastbp._checks import real_number, seed_value
from fastbp._frames import as_pandas
from fastbp.data.columns import Columns
from fastbp.data.dataset import ClassWeight, Dataset, Hidden
from fastbp.data.splits import split
from fastbp.data.targets import Targets
from fastbp.network.activations import UnitName
from fastbp.preprocessing.preprocessor import Preprocessor
from fastbp.preprocessing.scaling import Scaling

# A fraction of the rows given, rows of their own as (X, y) or (X, y, sample_weight), or none.
HeldRows = float | tuple[Any, ...] | None


def regression_arguments(y: Any, **options: Any) -> dict[str, Any]:
    """The arguments of `Problem`, from those of `Problem.regression`."""
    return _arguments(Targets.numeric(y), y=y, **options)


def classification_arguments(labels: Any, **options: Any) -> dict[str, Any]:
    """The arguments of `Problem`, from those of `Problem.classification`."""
    return _arguments(Targets.labelled(labels), y=labels, **options)


def _arguments(
    targets: Targets,
    *,
    X: Any,
    y: Any,
    hidden: Hidden,
    activation: UnitName,
    sample_weight: Any,
    validation: HeldRows,
    test: HeldRows,
    split_seed: int,
    class_weight: ClassWeight = None,
    goal_rmse: float | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Read the table, hold rows out, and scale them all as the training rows. `options` pass on."""
    X = as_pandas(X)
    dataset = Dataset.of(Columns.of(X), targets, X, y, sample_weight)
    training, held_out = _hold_out(dataset, validation, test, class_weight, split_seed)

    loss = str(options["loss"]).lower()
    preparation = Preprocessor.standard(training, loss)
    if goal_rmse is not None:
        if loss != "squared":
            raise ValueError(f"goal_rmse needs the squared loss, not {loss}")
        if options["goal"] is not None:
            raise ValueError("goal_rmse stands in place of goal: give one of them")
        preparation, options["goal"] = _rmse_goal(training, preparation, goal_rmse)

    rows = preparation.scaled(training.rows, loss)
    return {
        "network": training.network(hidden, activation),
        "X": rows.X,
        "y": rows.y,
        "sample_weight": None if (rows.weight == 1).all() else rows.weight,
        "preparation": preparation,
        **{role: preparation.scaled(part.rows, loss) for role, part in held_out.items()},
        **options,
    }


def _hold_out(
    dataset: Dataset, validation: HeldRows, test: HeldRows, class_weight: ClassWeight, seed: int
) -> tuple[Dataset, dict[str, Dataset]]:
    """The training rows, and any "test" and "validation" rows, all with their class weights.

    Test rows are set aside first, so that they take no part in balancing the training classes.
    """
    held_out = {}
    if _is_fraction(test):
        dataset, tested = split(dataset.weighed(None), test, seed_value(seed), role="test")
        held_out["test"] = tested.weighed(class_weight)
    dataset = dataset.weighed(class_weight)
    for role, given in (("test", test), ("validation", validation)):
        if isinstance(given, tuple | list):
            if len(given) not in (2, 3):
                raise ValueError(f"{role} must be a fraction, (X, y) or (X, y, sample_weight)")
            own_rows = Dataset.of(dataset.columns, dataset.targets, *given)
            held_out[role] = own_rows.weighed(class_weight)
    if _is_fraction(validation):
        dataset, held_out["validation"] = split(dataset, validation, seed_value(seed))
    return dataset, held_out


def _is_fraction(held: HeldRows) -> TypeGuard[float]:
    """Whether it is meant as one. `split` checks its value."""
    return held is not None and not isinstance(held, tuple | list)


def _rmse_goal(
    dataset: Dataset, preparation: Preprocessor, rmse: float
) -> tuple[Preprocessor, float]:
    """A preparation with one scale for all targets, and the E that is then the user's RMSE."""
    rmse = real_number("goal_rmse", rmse, above=0)
    outputs = preparation.outputs
    scale = float(outputs.scale.max()) or 1.0
    shared = Scaling(outputs.centre, np.full_like(outputs.scale, scale))
    scaled_rmse = rmse / scale
    goal = 0.5 * scaled_rmse * scaled_rmse * dataset.weight.sum() * dataset.targets.count
    return replace(preparation, outputs=shared), float(goal)
