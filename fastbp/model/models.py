"""A model for each group of a table, kept in a few arrays."""

from __future__ import annotations

import io
import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from fastbp._checks import Floats, check_count, float_dtype, real_array
from fastbp._frames import as_table, is_frame
from fastbp.data.groups import Groups, Label, labels_in
from fastbp.engine import loader
from fastbp.engine.records import Units
from fastbp.files.outputs import FilePath
from fastbp.model.file import Contents, read_model, write_model
from fastbp.model.model import Model, refuse_row
from fastbp.model.trend import Trend
from fastbp.model.uncertainty import Uncertainty, interval_of_each, outside
from fastbp.network.network import Network
from fastbp.preprocessing import link as links
from fastbp.preprocessing.preprocessor import Preprocessor

if TYPE_CHECKING:
    import pandas as pd


class Models(Mapping[Label, Model]):
    """What `fit_many` makes: a read-only dict from each group's label to its `Model`.

    `weights` is ``(groups, members, network.n_weights)``, and the scalings have a row a group.
    """

    __module__ = "fastbp"  # the name that pickles carry

    def __init__(
        self,
        network: Network,
        weights: Floats,
        dtype: str,
        preparation: Preprocessor,
        groups: Groups,
        uncertainty: Uncertainty | None = None,
        trend: Trend | None = None,
    ) -> None:
        self.network = network
        self.dtype = float_dtype(dtype)
        self.weights = real_array("weights", weights).view()
        self.weights.flags.writeable = False
        self.preparation = preparation
        self.uncertainty = uncertainty
        self.trend = trend
        self._groups = groups
        lengths = {len(array) for array in (self.weights, *preparation.arrays)}
        if self.weights.ndim != 3 or lengths != {len(self)} or not self:
            raise ValueError("there must be weights and a scaling for each group")
        if uncertainty is not None:
            uncertainty.check(preparation)
        if trend is not None:
            trend.check(preparation.encoding.transforms, network.n_outputs)
        self._model(0)  # checks the parts that they share

    @classmethod
    def of_contents(cls, contents: Contents) -> Models:
        """The models that a file holds."""
        if contents.groups is None:
            raise ValueError("it holds no groups")
        return cls(
            contents.network,
            contents.weights,
            contents.dtype,
            contents.preprocessor,
            contents.groups,
            contents.uncertainty,
            contents.trend,
        )

    def _model(self, k: int, with_uncertainty: bool = True) -> Model:
        """The model of the k-th group."""
        uncertainty = self.uncertainty if with_uncertainty else None
        return Model(
            self.network,
            self.weights[k, 0] if self.weights.shape[1] == 1 else self.weights[k],
            self.dtype,
            self.preparation.with_arrays(*(array[k] for array in self.preparation.arrays)),
            uncertainty=uncertainty and uncertainty.take(k),
            trend=self.trend and Trend(*(array[k] for array in self.trend)),
        )

    def __getitem__(self, label: Any) -> Model:
        if not 0 <= (k := self._groups.position(label)) < len(self):
            raise KeyError(f"{label!r} {self._groups.why_absent(label)}")
        return self._model(k)

    __eq__, __hash__ = object.__eq__, object.__hash__  # as for a `Model`

    def __iter__(self) -> Iterator[Label]:
        return iter(self._groups.labels)

    def __len__(self) -> int:
        return len(self._groups.labels)

    @property
    def by(self) -> str | None:
        """The column in which `predict` looks for the labels."""
        return self._groups.column

    @property
    def classes(self) -> NDArray[Any] | None:
        """Those of the whole table, in the order of `predict_proba`; None for regression."""
        return self.preparation.targets.classes

    @property
    def failures(self) -> dict[Label, str]:
        """The groups that have no model, and why."""
        return dict(self._groups.failures)

    @property
    def scores(self) -> pd.Series[float]:
        """Each group's cross-validated R² or accuracy; NaN if it is too small or is constant."""
        return self.to_frame()["score"]

    def to_frame(self) -> pd.DataFrame:
        """Each group's number of rows, penalty and score."""
        import pandas as pd

        groups = self._groups
        columns = {"rows": groups.rows, "penalty": groups.penalties, "score": groups.scores}
        return pd.DataFrame(columns, pd.Index(groups.labels, name=self.by))

    def predict(self, X: Any, by: Any = None) -> NDArray[Any]:
        """Predict each row with its group's model. `by` is a column, or a label for each row."""
        return self.preparation.targets.predictions(self.outputs(X, by))

    def predict_proba(self, X: Any, by: Any = None) -> Floats:
        """As `Model.predict_proba`, for the classes of the whole table."""
        return self.preparation.targets.probabilities(self.outputs(X, by))

    def predict_interval(self, X: Any, level: float = 0.9, by: Any = None) -> tuple[Floats, Floats]:
        """As `Model.predict_interval`, from each group's own held-out rows.

        The ends are NaN, with a warning, for the rows of a group that had too few for the level.
        """
        which, cells = self._encoded(X, by)
        outputs = self._outputs(self.weights, which, cells)
        own = which, self._groups.labels
        return interval_of_each(self.uncertainty, self.preparation, cells, outputs, level, *own)

    def outside(self, X: Any, by: Any = None) -> NDArray[np.bool_]:
        """Whether each row lies beyond the training rows of its own group."""
        which, cells = self._encoded(X, by)
        return outside(self.uncertainty, self.preparation, cells, which)

    def jacobian(self, X: Any, by: Any = None) -> Floats:
        """As `Model.jacobian`. The column of labels is not among its columns."""
        which, cells = self._encoded(X, by)
        check_count("the Jacobian", cells.size * self.network.n_outputs)
        outputs = self._outputs(self.weights, which, cells)  # which refuses bad rows
        if self.trend is None:
            by_cells = self._network_jacobian(which, cells)
        else:
            by_cells = self._network_jacobian(which, self.trend.clipped(cells, which))
            self.trend.set_derivatives(by_cells, cells, self.preparation.encoding.transforms, which)
        if not self._is_direct:
            by_cells *= links.slopes(self.preparation.link[which], outputs)[..., None]
        return self.preparation.columns.by_columns(by_cells, cells)

    def _network_jacobian(self, which: NDArray[np.int64], cells: Floats) -> Floats:
        """As `Model.network_jacobian`. To make a `Model` of each group would take far longer."""
        engine = loader.engine(self.dtype)
        encoding, complete, *scalings = self._units
        by_cells = np.empty((len(cells), self.network.n_outputs, cells.shape[1]))
        for k, rows in _rows_of_each(which):
            own_encoding = replace(encoding, transforms=encoding.transforms[k])
            units = Units(own_encoding, complete, *(array[k] for array in scalings))
            predictor = engine.Predictor(self.network.layers, self.weights[k], units)
            own = np.zeros((len(rows), *by_cells.shape[1:]))
            predictor.add_jacobians(cells[rows], own)
            by_cells[rows] = own
        return by_cells

    def hessian(self, X: Any, by: Any = None, *, threads: int | None = None) -> Floats:
        """As `Model.hessian`. The column of labels is not among its columns."""
        which, cells = self._encoded(X, by)
        count = self.preparation.columns.count
        shape = *self._outputs(self.weights, which, cells).shape, count, count
        check_count("the Hessian", math.prod(shape))
        found = np.empty(shape)
        for k, rows in _rows_of_each(which):
            model = self._model(k, with_uncertainty=False)
            found[rows] = model.hessian_of_cells(cells[rows], threads)
        return found

    def spread(self, X: Any, by: Any = None) -> Floats:
        """As `Model.spread`."""
        rows = self._encoded(X, by)
        count = self.weights.shape[1]
        members = (self._outputs(self.weights[:, [k]], *rows) for k in range(count))
        return self.preparation.targets.spread(self._outputs(self.weights, *rows), members, count)

    def outputs(self, X: Any, by: Any = None) -> Floats:
        """As `Model.outputs`."""
        return self._outputs(self.weights, *self._encoded(X, by))

    def _encoded(self, X: Any, by: Any) -> tuple[NDArray[np.int64], Floats]:
        """The position of each row's model, and the rows' cells."""
        columns = self.preparation.columns
        X = as_table(X, columns.used_names)
        labels, position = labels_in(X, self.by if by is None else by)
        if is_frame(X) and position is not None and columns.names is None:
            X = X.drop(columns=X.columns[position])
        inputs = columns.cells(X)
        if len(inputs) != len(labels):
            raise ValueError(f"X has {len(inputs)} rows, but there are {len(labels)} labels")
        return self._groups.positions(labels), inputs

    def _outputs(self, weights: Floats, which: NDArray[np.int64], cells: Floats) -> Floats:
        """The outputs in the user's units, for those members' `weights`."""
        outputs = outputs_of_each(
            self.network, weights, self._units, which, cells, self.dtype, self.trend
        )
        return outputs if self._is_direct else links.to_user(self.preparation.link[which], outputs)

    # These two are kept, so that a short call does not pass over all the groups.
    @cached_property
    def _units(self) -> Units:
        return self.preparation.units

    @cached_property
    def _is_direct(self) -> bool:
        return self.preparation.is_direct

    def save(self, path: FilePath | io.BytesIO) -> None:
        """Write all the models to one file, which `fastbp.load` reads."""
        shared = self.network, self.weights, self.dtype, self.preparation
        write_model(path, Contents(*shared, self.uncertainty, self.trend, groups=self._groups))

    def export(self, path: FilePath) -> NoReturn:
        raise ValueError(
            "an export holds one model: choose a group, as in "
            f"models[{self._groups.labels[0]!r}].export({os.fspath(path)!r})"
        )

    def __getstate__(self) -> bytes:
        """A pickle holds the models' file."""
        self.save(file := io.BytesIO())
        return file.getvalue()

    def __setstate__(self, file: bytes) -> None:
        vars(self).update(vars(read_model(file, Models.of_contents)))

    def __repr__(self) -> str:
        by = "" if self.by is None else f" by {self.by!r}"
        failed = f"; {len(self.failures):,} failed" if self.failures else ""
        return f"<{len(self):,} models of {self.network}{by}{failed}>"


def _rows_of_each(which: NDArray[np.int64]) -> Iterator[tuple[int, NDArray[np.intp]]]:
    """The position of each model that has rows, with those rows."""
    order = which.argsort(kind="stable")
    present, starts = np.unique(which[order], return_index=True)
    return zip(present.tolist(), np.split(order, starts)[1:], strict=True)


def outputs_of_each(
    network: Network,
    weights: Floats,
    units: Units,
    which: NDArray[np.int64],
    X: Floats,
    dtype: str = "float64",
    trend: Trend | None = None,
) -> Floats:
    """Row i goes through the members in `weights[which[i]]`, between that model's scalings."""
    check_count("the prediction", len(X) * network.n_outputs)
    result = np.empty((len(X), network.n_outputs))
    weights, X = (np.require(array, np.float64, ["C", "A"]) for array in (weights, X))
    row = loader.engine(dtype).predict_each(network.layers, weights, units, which, X, result, trend)
    if row >= 0:
        refuse_row(row)
    return result
