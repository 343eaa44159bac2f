"""A trained network that predicts in the user's units."""

from __future__ import annotations

import functools
import io
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from fastbp import limits
from fastbp._checks import Floats, check_count, finite, float_dtype, frozen
from fastbp._threads import check_threads
from fastbp.engine import loader
from fastbp.engine.records import Units
from fastbp.files.outputs import FilePath
from fastbp.model import second_derivatives
from fastbp.model.export import write_export
from fastbp.model.file import Contents, read_model, write_model
from fastbp.model.importing import parts_of_sklearn, parts_of_torch
from fastbp.model.report import Report
from fastbp.model.subject_effects import SubjectEffects, with_effects
from fastbp.model.trend import Trend
from fastbp.model.uncertainty import Uncertainty, interval, outside
from fastbp.network.network import Network
from fastbp.network.parts import each_in_order, slices
from fastbp.preprocessing import link as links
from fastbp.preprocessing.preprocessor import Preprocessor

if TYPE_CHECKING:
    from fastbp.engine.interface import Predictor

_FLOAT64 = np.dtype(np.float64)
# For so many networks, the preprocessor of a bare model is kept.
_KEPT_BARE_PREPROCESSORS = 8


class Model:
    """A network with its weights, or the average of several such members.

    `weights` is ``(network.n_weights,)``, or ``(members, network.n_weights)``. A model never
    changes, and may be used from many threads at once. The arguments after `preparation` are what
    `fit` adds.
    """

    __module__ = "fastbp"  # the name that pickles carry

    def __init__(
        self,
        network: Network,
        weights: ArrayLike,
        dtype: DTypeLike = "float64",
        preparation: Preprocessor | None = None,
        report: Report | None = None,
        uncertainty: Uncertainty | None = None,
        subject_effects: SubjectEffects | None = None,
        trend: Trend | None = None,
    ) -> None:
        self.network = network
        self.dtype = float_dtype(dtype)
        self.weights = frozen(finite("weights", network.shape_weights(weights, several=True)))
        if not len(self.weights):
            raise ValueError("a model needs at least one row of weights")
        if preparation is None:
            preparation, units = _bare(network)
            self._link = None
        else:
            preparation.check(network)
            units = preparation.units
            self._link = None if preparation.is_direct else preparation.link
        self.preparation = preparation
        self.report = report
        self.uncertainty = uncertainty
        self.subject_effects = subject_effects
        self.trend = trend
        self._check_parts()

        self._predictor: Predictor = loader.engine(self.dtype).Predictor(
            network.layers, self.weights, units, trend
        )
        # Looked up once here, because predicting one row takes less than a microsecond.
        columns = preparation.columns
        self._run = self._predictor.predict
        self._run_row = self._predictor.predict_row
        self._plain_row = (columns.count,) if columns.are_cells else None
        self._quick_size = columns.count if columns.are_cells and subject_effects is None else None
        self._n_outputs = network.n_outputs
        self._one_row = 1, network.n_outputs
        self._most_rows = limits.MAX_VALUES // network.n_outputs
        self._targets = preparation.targets

    def _check_parts(self) -> None:
        """Raise ValueError unless those that `fit` adds fit the preprocessor."""
        preprocessor = self.preparation
        if self.trend is not None:
            self.trend.check(preprocessor.encoding.transforms, self.network.n_outputs)
        if self.subject_effects is not None:
            self.subject_effects.check(preprocessor.encoding.n_cells, preprocessor.targets)
        for uncertainty in (self.uncertainty, self._uncertainty_of_subjects):
            if uncertainty is not None:
                uncertainty.check(preprocessor)

    @classmethod
    def of_contents(cls, contents: Contents) -> Model:
        """The model that a file holds."""
        return cls(
            contents.network,
            contents.weights,
            contents.dtype,
            contents.preprocessor,
            contents.report,
            contents.uncertainty,
            contents.subject_effects,
            contents.trend,
        )

    @classmethod
    def from_torch(cls, module: Any) -> Model:
        """The model of a PyTorch `Sequential` of `Linear` layers and activations.

        It computes in float64 if the module does, and else in float32. Any layer that has no equal
        here is refused by name.
        """
        return cls(*parts_of_torch(module))

    @classmethod
    def from_sklearn(cls, mlp: Any) -> Model:
        """The model of scikit-learn's fitted `MLPRegressor` or `MLPClassifier`, with its labels."""
        own = getattr(mlp, "model_", None)  # of fastbp's estimators of the same names
        return own if isinstance(own, Model) else cls(*parts_of_sklearn(mlp))

    def to_torch(self) -> Any:
        """A PyTorch module in the model's dtype, from ``(rows, columns)`` to `outputs`.

        One network between scalings gives a `Sequential`, with those folded into its weights.
        Any other gives a `torch.fx.GraphModule` of all its arithmetic. Text and dates are refused.
        """
        from fastbp.model.export.to_torch import module_of

        return module_of(self._contents)

    @property
    def _contents(self) -> Contents:
        return Contents(
            self.network,
            self.weights,
            self.dtype,
            self.preparation,
            self.uncertainty,
            self.trend,
            self.report,
            self.subject_effects,
        )

    @property
    def _uncertainty_of_subjects(self) -> Uncertainty | None:
        """The uncertainty with the intervals for rows of known subjects, if there are any."""
        if self.subject_effects is None or self.uncertainty is None:
            return None
        return self.uncertainty._replace(intervals=self.subject_effects.intervals)

    @property
    def classes(self) -> NDArray[Any] | None:
        """The labels, in the order of `predict_proba`; None for regression."""
        return self._targets.classes

    @property
    def input_names(self) -> tuple[str, ...] | None:
        return self.preparation.columns.names

    @property
    def target_names(self) -> tuple[str, ...] | None:
        return self.preparation.targets.names

    @property
    def members(self) -> list[Model]:
        """The averaged networks, each as a model of its own."""
        rows = self.weights.reshape(-1, self.network.n_weights)
        shared = self._contents._replace(report=None, uncertainty=None)
        return [Model.of_contents(shared._replace(weights=row)) for row in rows]

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict a value or label for each row of an array or a named table.

        Named columns are matched by name. The result is shaped like the training targets;
        a bare network gives ``(rows, outputs)``.
        """
        return self._targets.predictions(self.outputs(X))

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class, or of 1 in each of several label columns."""
        return self._targets.probabilities(self.outputs(X))

    def predict_interval(self, X: Any, level: float = 0.9) -> tuple[Floats, Floats]:
        """The low and high ends, between which that share of new targets should lie.

        They are shaped like predictions, and wider where held-out rows were missed by more.
        """
        cells = self.preparation.columns.cells(X)
        outputs = self.outputs_of_cells(cells)
        low, high = interval(self.uncertainty, self.preparation, cells, outputs, level)
        own = self._uncertainty_of_subjects
        # With too few held-out rows of known subjects, theirs keep the wider intervals.
        if self.subject_effects is not None and own is not None and own.reaches(level):
            known, _ = self.subject_effects.look_up(cells)
            if known.any():
                ends = interval(own, self.preparation, cells[known], outputs[known], level)
                low[known], high[known] = ends
        return low, high

    def outside(self, X: Any) -> NDArray[np.bool_]:
        """For each row, whether it lies beyond the training rows, so that the model is guessing."""
        return outside(self.uncertainty, self.preparation, self.preparation.columns.cells(X))

    def jacobian(self, X: Any) -> Floats:
        """The derivatives of `outputs`, as ``(rows, outputs, columns)`` in the table's units.

        The columns are those of `input_names`. A date's is per day. That of a category, a missing
        value or a column that was left out is 0.
        """
        cells = self.preparation.columns.cells(X)
        check_count("the Jacobian", cells.size * self._n_outputs)
        outputs = self._outputs_without_effects(cells)  # which refuses what cannot be predicted
        by_cells = self._with_link_and_effects(self._jacobian_before_link(cells), cells, outputs)
        return self.preparation.columns.by_columns(by_cells, cells)

    def hessian(self, X: Any, *, threads: int | None = None) -> Floats:
        """The second derivatives of `outputs`, as ``(rows, outputs, columns, columns)``.

        Columns and units are as for `jacobian`.
        """
        return self.hessian_of_cells(self.preparation.columns.cells(X), threads)

    def hessian_of_cells(self, cells: Floats, threads: int | None) -> Floats:
        """As `hessian`, for rows that have been read."""
        check_threads(threads)
        columns = self.preparation.columns
        width = max(cells.shape[1], columns.count)
        check_count("the Hessian", len(cells) * self._n_outputs * width**2)
        outputs = self._outputs_without_effects(cells)  # which refuses what cannot be predicted
        if self.trend is None:
            hessian = self._network_hessian(cells, threads)
        else:
            hessian = self._network_hessian(self.trend.clipped(cells), threads)
            self.trend.set_second_derivatives(hessian, cells, self.preparation.encoding.transforms)
        if self._link is None and self.subject_effects is None and columns.are_numbers:
            return hessian
        jacobian = self._jacobian_before_link(cells)
        if self._link is not None:
            second_derivatives.add_for_logarithms(self._link, jacobian, hessian)
        jacobian = self._with_link_and_effects(jacobian, cells, outputs)
        hessian = self._with_link_and_effects(hessian, cells, outputs)
        return second_derivatives.by_columns(columns, cells, jacobian, hessian)

    def _with_link_and_effects(self, derivatives: Floats, cells: Floats, outputs: Floats) -> Floats:
        """Scale ``(rows, outputs, ...)`` in place by the slopes of those two last steps."""
        by_output = derivatives.T  # whose last axes are the outputs and the rows
        if self._link is not None:
            by_output *= links.slopes(self._link, outputs).T
        if self.subject_effects is not None:
            known, effects = self.subject_effects.look_up(cells)
            by_output[..., known] *= effects[:, 0]
        return derivatives

    def _jacobian_before_link(self, cells: Floats) -> Floats:
        """Of the networks' mean and the trend, as ``(rows, outputs, cells)``."""
        if self.trend is None:
            return self.network_jacobian(cells)
        by_cells = self.network_jacobian(self.trend.clipped(cells))
        self.trend.set_derivatives(by_cells, cells, self.preparation.encoding.transforms)
        return by_cells

    def _network_hessian(self, cells: Floats, threads: int | None) -> Floats:
        """Of the networks' mean, as ``(rows, outputs, cells, cells)``."""
        width = cells.shape[1]
        hessian = np.zeros((len(cells), self._n_outputs, width, width))
        members = self.weights.size // self.network.n_weights
        units = members * sum(self.network.sizes[1:])
        cost = (self.weights.size + units * width) * (width + self._n_outputs) * self._n_outputs

        def add(rows: slice) -> None:
            self._predictor.add_hessians(cells[rows], hessian[rows])

        list(each_in_order(add, slices(len(cells), cost), threads))
        return hessian

    def network_jacobian(self, cells: Floats) -> Floats:
        """The derivatives of the networks' mean before the link, as ``(rows, outputs, cells)``."""
        by_cells = np.zeros((len(cells), self._n_outputs, cells.shape[1]))
        self._predictor.add_jacobians(cells, by_cells)
        return by_cells

    def spread(self, X: Any) -> Floats:
        """The members' standard deviation, for each predicted value or probability."""
        cells = self.preparation.columns.cells(X)
        members = self.members
        each = (member.outputs_of_cells(cells) for member in members)
        return self._targets.spread(self.outputs_of_cells(cells), each, len(members))

    def outputs(self, X: Any) -> Floats:
        """The output layer for each row, in the user's units, as ``(rows, outputs)``."""
        if type(X) is np.ndarray and X.size == self._quick_size:
            # One row. The engine declines whatever needs converting, or a message.
            outputs = np.empty(self._one_row)
            if self._run_row(X, outputs):
                return outputs if self._link is None else links.to_user(self._link, outputs)
        if not (
            type(X) is np.ndarray
            and X.dtype is _FLOAT64
            and X.shape[1:] == self._plain_row
            and X.flags.carray
        ):
            X = self.preparation.columns.cells(X)
        return self.outputs_of_cells(X)

    def outputs_of_cells(self, cells: Floats) -> Floats:
        """As `outputs`, for rows that have been read."""
        outputs = self._outputs_without_effects(cells)
        if self.subject_effects is not None:
            known, effects = self.subject_effects.look_up(cells)
            outputs[known] = with_effects(outputs[known], effects)
        return outputs

    def _outputs_without_effects(self, cells: Floats) -> Floats:
        """The networks' mean, continued by the trend and through the link. An error names a row."""
        if len(cells) > self._most_rows:
            check_count("the prediction", len(cells) * self._n_outputs)
        outputs = np.empty((len(cells), self._n_outputs))
        row = self._run(cells, outputs)
        if row >= 0:
            self.preparation.columns.require_usable(cells)
            refuse_row(row)
        return outputs if self._link is None else links.to_user(self._link, outputs)

    def save(self, path: FilePath | io.BytesIO) -> None:
        """Write the model to exactly `path`, atomically and without pickle."""
        write_model(path, self._contents)

    def export(self, path: FilePath) -> None:
        """Write the model, with its encodings, as ONNX (".onnx") or as one file of C (".c")."""
        write_export(path, self._contents)

    def __getstate__(self) -> bytes:
        """A pickle holds the model's file."""
        self.save(file := io.BytesIO())
        return file.getvalue()

    def __setstate__(self, file: bytes) -> None:
        vars(self).update(vars(read_model(file, Model.of_contents)))

    def __repr__(self) -> str:
        members = f", mean of {len(self.weights)}" if self.weights.ndim == 2 else ""
        classes = "" if self.classes is None else f", {len(self.classes)} classes"
        return f"<Model of {self.network}{members}{classes}>"


@functools.lru_cache(_KEPT_BARE_PREPROCESSORS)
def _bare(network: Network) -> tuple[Preprocessor, Units]:
    """The preprocessor that changes nothing, and its units. Making them costs more than a model."""
    preprocessor = Preprocessor.bare(network)
    return preprocessor, preprocessor.units


def refuse_row(row: int) -> NoReturn:
    raise ValueError(f"row {row} of X is so large that its prediction overflows")
