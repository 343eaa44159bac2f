"""Fitting and predicting, for both estimators."""

from __future__ import annotations

import hashlib
import warnings
from dataclasses import replace
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from fastbp import _checks
from fastbp._frames import as_table, is_frame, is_series
from fastbp.data.dataset import Dataset
from fastbp.data.encoding import Kind
from fastbp.data.targets import Targets, complete_labels, missing_targets
from fastbp.engine.records import Status
from fastbp.model.model import Model
from fastbp.network.activations import UnitName
from fastbp.preprocessing.link import LOGGED
from fastbp.preprocessing.scaling import in_user_units
from fastbp.sklearn._epochs import TrainingState
from fastbp.sklearn._parameters import FORMER_DEFAULTS, Parameters
from fastbp.sklearn._warm import Bookmark, Fit, validation_scores
from fastbp.tabular.cleaning import clean_targets
from fastbp.tabular.fit import ReadTable, fit_table
from fastbp.tabular.omissions import warn_of_rows
from fastbp.tabular.options import FitOptions
from fastbp.tabular.pipeline import Fitted
from fastbp.tabular.reading.arguments import Table
from fastbp.tabular.training.executor import watched_error

# scikit-learn's network, for training by mini-batches.
_HIDDEN = (100,)
_ACTIVATION: UnitName = "relu"
# What `validate_data` lets through in a matrix.
_ARRAY = {"accept_sparse": "csr", "ensure_all_finite": "allow-nan"}
# Pickles of releases up to 0.4.0 have no version.
_PICKLE_VERSION = 1

# What a paused fit was given: the digest of its data, and its settings.
_FitKey: TypeAlias = tuple[bytes, dict[str, Any]]


class MLP(Parameters):
    """What the regressor and the classifier share. A call is `warm` if it goes on from a model."""

    # Under metadata routing, groups go to the splitter alone unless the user asks for more.
    __metadata_request__fit: ClassVar = {"groups": False}

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = None
    ) -> Self:
        """Fit to a raw table. `groups` and `time` are as in `fastbp.fit`."""
        warm = _checks.flag("warm_start", self.warm_start) and self.__sklearn_is_fitted__()
        if not warm:
            self.__dict__.pop("model_", None)  # a fit that fails must not leave the last one behind
        options = self._options(warm)
        read = self._read(
            Table(X, y, sample_weight, groups, time), options, warm, same_classes=True
        )
        # Only mini-batches can go on with a model that has the piecewise linear encoding.
        has_ramps = warm and len(self.model_.preparation.encoding.cells_of(Kind.RAMPS))
        if self._fits_by_minibatches() or has_ramps:
            self._fit_epochs(_cleaned(read, options), options, warm)
        else:
            # Where the user counts or watches the epochs, they begin with untrained weights.
            afresh = self.early_stopping or options.max_epochs < FitOptions.max_epochs
            self._fit_whole(read, replace(options, afresh=afresh), warm)
        if self.status_ == Status.OUT_OF_EPOCHS:
            message = (
                f"training reached its limit of {options.max_epochs} iterations before converging"
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> Self:
        """Train for one epoch on these rows."""
        if self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True")
        warm = self.__sklearn_is_fitted__()
        options = replace(self._options(warm), max_epochs=1)
        _, dataset, absent = self._read(Table(X, y, sample_weight), options, warm, classes)
        warn_of_rows(len(dataset) + absent, absent, (), ())
        _warn_of_unread_cells(dataset, warm)
        self._fit_epochs(dataset, options, warm, stream=True)
        return self

    def _fit_whole(self, read: ReadTable, options: FitOptions, warm: bool) -> None:
        """Train as `fastbp.fit` does, and set the fitted attributes."""
        # The runs hold the training data, so they are kept only where they may be resumed.
        paused = getattr(self, "_paused", None)
        key = None
        before = 0  # the iterations of earlier calls
        if not self.warm_start:
            model, fitted = fit_table(read, options)
        else:
            dataset = _cleaned(read, options)
            key = _digest(dataset), _settings(options)
            if warm and paused and _can_resume(paused[0], key):
                fit = Fit.resumed(paused[1], dataset, options)
                before = len(self.loss_curve_)
            elif warm:
                penalty = self.alpha_ if self.alpha is None else self.alpha
                fit = Fit.of(dataset, replace(options, penalty=penalty), self.model_)
            else:
                fit = Fit.of(dataset, options)
            model, fitted = fit.finished()
        self._paused: tuple[Any, Fit | Bookmark] | None = key and (key, fit)
        self._training_state: dict[str, Any] | None = None
        self._describe_whole(model, fitted, options, before)

    def _describe_whole(
        self, model: Model, fitted: Fitted, options: FitOptions, before: int
    ) -> None:
        """Set the fitted attributes from the best run of a fit, and print its iterations."""
        result = fitted.result
        mean_weight = fitted.problem.mean_weight
        self.alpha_ = None if result.penalty is None else result.penalty * mean_weight
        best = min(result.runs, key=watched_error, default=None)
        curve = result.curve[result.curve[:, 0] > 0]
        scores = validation_scores(best, result, options) if self.early_stopping else None
        member = result.runs.index(best) if best and self.average else 0
        self._describe(model, member, curve[:, 1].tolist(), scores, before)
        self.status_ = str(best.status if best else Status.CONVERGED)
        if best:
            self.loss_ = float(best.error / result.dataset.weight.sum())
        self.t_ = int(curve[-1, 0] * len(result.dataset))
        for iteration, loss in enumerate(self.loss_curve_[before:], before + 1):
            self._print_progress(iteration, loss)

    def _fit_epochs(
        self, dataset: Dataset, options: FitOptions, warm: bool, stream: bool = False
    ) -> None:
        """Train by epochs of mini-batches, and set the fitted attributes."""
        state = self._state_so_far() if warm else _untrained_state(dataset, options, stream)
        before = len(state.losses)
        settings = self._epoch_settings()
        state, status = state.trained(dataset, options, settings, self._print_progress)
        self._paused = None
        self._training_state = vars(state)
        self.alpha_ = settings.alpha
        self.status_ = str(status)
        self.t_ = state.rows_seen
        scores = state.scores if self.early_stopping else None
        self._describe(state.model, 0, state.losses, scores, before)

    def _state_so_far(self) -> TrainingState:
        """Where the last epochs ended or, after another kind of fit, a state from its model."""
        stored = getattr(self, "_training_state", None)
        return TrainingState(**stored) if stored else TrainingState.from_model(self.model_)

    def _print_progress(self, iteration: int, loss: float) -> None:
        if self.verbose:
            print(f"Iteration {iteration}, loss = {loss:.8f}")

    def _describe(
        self,
        model: Model,
        member: int,
        losses: list[float],
        scores: list[float] | None,
        before: int,
    ) -> None:
        """Set scikit-learn's fitted attributes, with the coefficients of one `member`.

        `losses` and the validation `scores` are those of all iterations, of which `before` belong
        to earlier calls.
        """
        network = model.network
        preparation = model.preparation
        weights = model.weights.reshape(-1, network.n_weights)[member]
        layers = in_user_units(network.unflatten(weights), preparation.inputs, preparation.outputs)
        self.coefs_ = [matrix.T for matrix, _ in layers]
        self.intercepts_ = [biases for _, biases in layers]
        self.loss_curve_: list[float] = losses
        self.n_iter_ = len(losses) - before
        self.loss_ = losses[-1]
        self.validation_scores_ = scores
        self.best_validation_score_ = max(scores) if scores else None
        self.best_loss_ = None if scores else min(losses)
        self.n_layers_ = len(network.sizes)
        self.n_outputs_ = network.n_outputs
        self.out_activation_: str = "identity" if network.output == "linear" else network.output
        if preparation.link[:, LOGGED].all():
            self.out_activation_ = "exp"
        self.model_: Model = model

    def predict(self, X: Any) -> NDArray[Any]:
        """A value or a label for each row, shaped like the training targets."""
        X = self._checked_inputs(X)
        return self.model_.predict(X)

    def __getstate__(self) -> dict[str, Any]:
        """The attributes, with a bookmark in place of paused runs, which hold the training data."""
        state = dict(super().__getstate__())
        state["_pickle_version"] = _PICKLE_VERSION
        if (paused := state.get("_paused")) and isinstance(paused[1], Fit):
            key, fit = paused
            state["_paused"] = key, fit.bookmark()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.pop("_pickle_version", None) is None:
            _upgrade_unversioned(state)
        super().__setstate__(state)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _read(
        self,
        table: Table,
        options: FitOptions,
        warm: bool,
        classes: Any = None,
        same_classes: bool = False,
    ) -> ReadTable:
        """Check and encode the training rows; if `warm`, with the model's columns and targets.

        With `same_classes`, `y` itself must hold all the model's classes.
        """
        X = table.X
        y = table.y.toarray() if hasattr(table.y, "toarray") else table.y
        if np.asarray(y).dtype.kind in "OU" and y is not None:
            complete_labels(y)  # it names the row, which scikit-learn does not
        if not is_frame(X):
            X, checked = validate_data(self, X, y, not warm, multi_output=True, **_ARRAY)
            y = y if is_frame(y) or is_series(y) else checked  # keeps the targets' names
        elif not warm:
            validate_data(self, X, y, skip_check_array=True)
        table = replace(table, X=X, y=self._checked_target(y))
        absent = 0
        if options.missing:
            if (unnamed := missing_targets(table.y, (), None)).any():
                raise ValueError(f"the target of row {unnamed.argmax()} is missing (empty or NaN)")
            table, rows = table.with_targets(options.missing, None)
            absent = int(rows.sum())
        y = table.y
        if warm:
            columns = self.model_.preparation.columns
            targets = self.model_.preparation.targets
            given = y if same_classes else classes
            if targets.flat and targets.classes is not None and given is not None:
                _require_classes(targets.classes, np.unique(given), same_classes)
        else:
            columns = None
            targets = self._targets(y, classes)
        dataset = table.read(targets, options.missing, columns=columns)
        return ReadTable(table, dataset.weighed(getattr(self, "class_weight", None)), absent)

    def _checked_target(self, y: Any) -> Any:
        """`y` in the shape that this estimator reads."""
        return y

    def _targets(self, y: Any, classes: Any) -> Targets:
        """What the model is to predict. `classes` are those named to `partial_fit`, or None."""
        raise NotImplementedError

    def _checked_inputs(self, X: Any) -> Any:
        """`X` for prediction, with scikit-learn's checks if it is a matrix of numbers."""
        check_is_fitted(self)
        columns = self.model_.preparation.columns
        X = as_table(X, columns.used_names)
        if is_frame(X) or not columns.are_numbers:
            return X  # the model matches columns by name
        return validate_data(self, X, reset=False, **_ARRAY)


def _cleaned(read: ReadTable, options: FitOptions) -> Dataset:
    """The rows whose targets are real, as `fit` finds them, with a warning of the others."""
    dataset, left_out = clean_targets(read.dataset, options)
    read.warn_of(left_out)
    return dataset


def _untrained_state(dataset: Dataset, options: FitOptions, stream: bool) -> TrainingState:
    """The state before the first epoch, with scikit-learn's network unless another is given."""
    hidden = _HIDDEN if options.hidden is None else options.hidden
    network = dataset.network(hidden, options.activation or _ACTIVATION)
    if stream:
        return TrainingState.for_stream(network, options)
    return TrainingState.for_table(network, dataset, options)


def _warn_of_unread_cells(dataset: Dataset, warm: bool) -> None:
    """Warn of the columns that a stream's first rows left out, or of the categories they lacked."""
    columns = dataset.columns
    if warm:
        unread = []
        for column in columns.categories:
            if count := np.count_nonzero(dataset.rows.X[:, columns.sources.index(column)] < 0):
                unread.append(f"{columns.name(column)} in {count} rows (an unknown category)")
    else:
        unread = [f"{columns.name(column)} ({why})" for column, why in columns.left_out.items()]
    if unread:
        message = (
            f"partial_fit leaves out {', '.join(unread)}. Its first call fixes the columns and "
            "their categories, so give that call several rows of each category"
        )
        warnings.warn(message, stacklevel=4)


def _require_classes(known: NDArray[Any], given: NDArray[Any], warm_start: bool) -> None:
    """Raise ValueError if the classes have changed, for a warm start in scikit-learn's words."""
    if np.array_equal(known, given):
        return
    if warm_start:
        raise ValueError(
            "warm_start can only be used where `y` has the same classes as in the previous call "
            f"to fit. Previously got {known}, `y` has {given}"
        )
    raise ValueError(f"the classes {given} differ from those of the first call, {known}")


def _upgrade_unversioned(state: dict[str, Any]) -> None:
    """Bring the attributes in a pickle of a release up to 0.4.0 up to date, in place."""
    if (paused := state.get("_paused")) and isinstance(paused[1], Fit):  # of release 0.1.0
        (digest, options), fit = paused
        state["_paused"] = (digest, vars(options)), fit.bookmark()
    if stored := state.pop("_journey", None):
        renamed = {"state": "optimiser", "slowed": "rate_factor"}
        state["_training_state"] = {renamed.get(key, key): value for key, value in stored.items()}
    for keyword, default in FORMER_DEFAULTS.items():
        if state.get(keyword) == default:
            state[keyword] = None


def _can_resume(paused_key: _FitKey, key: _FitKey) -> bool:
    """Whether the data and the settings are the same. An older release stored fewer settings."""
    paused_digest, paused_settings = paused_key
    digest, settings = key
    return paused_digest == digest and paused_settings.items() <= settings.items()


def _settings(options: FitOptions) -> dict[str, Any]:
    """The options that must stay the same for a fit to go on, by name."""
    return vars(replace(options, max_epochs=0, afresh=False))


def _digest(dataset: Dataset) -> bytes:
    """A hash of the inputs, targets and weights."""
    digest = hashlib.sha256()
    for array in (dataset.inputs, dataset.y, dataset.weight):
        digest.update(np.ascontiguousarray(array).data)
    return digest.digest()
