"""scikit-learn estimators over `fastbp.fit`. docs/tables.md lists what differs from its MLPs."""

from __future__ import annotations

import hashlib
import numbers
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import check_random_state
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data
except ImportError as error:
    raise ImportError("the estimators need scikit-learn: pip install scikit-learn") from error

from fastbp import _checks, limits
from fastbp._checks import Floats
from fastbp._threads import usable_cores
from fastbp.fitting.fit import Fit, fit_examples
from fastbp.fitting.options import FitOptions
from fastbp.model.columns import Columns
from fastbp.model.examples import ClassWeight, Examples, Hidden
from fastbp.model.frames import as_pandas, as_table, is_frame, is_series
from fastbp.model.model import Model
from fastbp.model.scaling import in_user_units
from fastbp.model.targets import Targets, complete_labels
from fastbp.rules import Rule

# A fit that may go on, or in a pickle its bookmark.
_Paused = Fit | tuple[Model, float, int]


@dataclass(eq=False, repr=False)
class _MLP(BaseEstimator):  # type: ignore[misc]
    hidden_layer_sizes: Hidden = FitOptions.hidden
    activation: str = FitOptions.activation
    _: KW_ONLY
    solver: Rule | str = FitOptions.rule
    alpha: float | None = None
    max_iter: int = FitOptions.max_epochs
    tol: float = FitOptions.tolerance
    n_iter_no_change: int = FitOptions.patience
    early_stopping: bool = False
    validation_fraction: float = 0.1
    warm_start: bool = False
    random_state: Any = None
    n_starts: int = 1
    average: bool = True
    dtype: str = FitOptions.dtype
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to raw data: an array, or a named table that may hold text columns."""
        warm = _checks.flag("warm_start", self.warm_start) and self.__sklearn_is_fitted__()
        if not warm:
            self.__dict__.pop("model_", None)  # a fit that fails must not leave the last one behind
        options = self._options(warm)
        X, y = as_pandas(X), as_pandas(y)
        y = y.toarray() if hasattr(y, "toarray") else y
        if np.asarray(y).dtype.kind in "OU" and y is not None:
            complete_labels(y)  # it names the row, which scikit-learn does not
        if not is_frame(X):
            X, checked = validate_data(self, X, y, not warm, multi_output=True, accept_sparse="csr")
            y = y if is_frame(y) or is_series(y) else checked  # keeps the targets' names
        elif not warm:
            validate_data(self, X, y, skip_check_array=True)
        y = self._checked_target(y)
        if warm:
            columns, targets = self.model_.preparation.columns, self.model_.preparation.targets
        else:
            columns, targets = Columns.of(X), self._targets(y)
        class_weight = getattr(self, "class_weight", None)
        examples = Examples.of(columns, targets, X, y, sample_weight, class_weight)

        key = (_digest(examples), vars(replace(options, max_epochs=0))) if self.warm_start else None
        if not warm:
            fit = fit_examples(examples, options)
        elif self._paused is not None and self._paused[0] == key:
            fit = _resume(self._paused[1], examples, options)
        else:
            penalty = self.alpha_ if self.alpha is None else self.alpha
            fit = fit_examples(examples, replace(options, penalty=penalty), self.model_)
        # The runs hold the training data, so they are kept only where they may be resumed.
        self._paused: tuple[object, _Paused] | None = (key, fit) if self.warm_start else None
        self._describe(fit)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        X = self._checked_inputs(X)
        return self.model_.predict(X)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if (paused := state.get("_paused")) and isinstance(paused[1], Fit):
            state["_paused"] = paused[0], paused[1].bookmark()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if (paused := state.get("_paused")) and isinstance(paused[1], Fit):  # of release 0.1.0
            (digest, options), fit = paused
            state["_paused"] = (digest, vars(options)), fit.bookmark()
        super().__setstate__(state)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _checked_target(self, y: Any) -> Any:
        return y

    def _targets(self, y: Any) -> Targets:
        raise NotImplementedError

    def _checked_inputs(self, X: Any) -> Any:
        check_is_fitted(self)
        X = as_table(X, self.model_.input_names)
        if is_frame(X) or self.model_.preparation.columns.categories:
            return X  # the model matches columns by name
        return validate_data(self, X, reset=False, accept_sparse="csr")

    def _options(self, warm: bool) -> FitOptions:
        if self.solver == "sgd":
            raise ValueError(
                "solver 'sgd' takes minibatches, and fastbp trains on all rows at once: "
                "use 'lbfgs', 'adam', or fastbp.MBP(rate=...) for descent with momentum"
            )
        if isinstance(self.random_state, numbers.Integral):
            seed = int(self.random_state)
        elif warm:
            seed = self._seed
        else:
            seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        self._seed: int = seed
        threads = self.n_jobs
        if isinstance(threads, numbers.Integral) and threads < 0:
            threads = max(usable_cores() + 1 + threads, 1)
        early_stopping = _checks.flag("early_stopping", self.early_stopping)
        alpha = self.alpha
        patience = limits.MAX_EPOCHS if self.n_iter_no_change == np.inf else self.n_iter_no_change
        epochs = partial(_checks.whole_number, low=1, high=limits.MAX_EPOCHS)
        return FitOptions(
            hidden=tuple(np.atleast_1d(self.hidden_layer_sizes).tolist()),
            activation="linear" if self.activation == "identity" else self.activation,
            rule=self.solver,
            penalty=None if alpha is None else _checks.real_number("alpha", alpha, at_least=0),
            starts=self.n_starts,
            average=self.average,
            max_epochs=epochs("max_iter", self.max_iter),
            tolerance=self.tol,
            patience=epochs("n_iter_no_change", patience),
            validation=self.validation_fraction if early_stopping else None,
            dtype=self.dtype,
            seed=seed,
            threads=threads,
        )

    def _describe(self, fit: Fit) -> None:
        run, problem = fit.best, fit.best.problem
        network, history = problem.network, run.history
        total = len(problem.X) if problem.sample_weight is None else problem.sample_weight.sum()
        self.alpha_: float = fit.penalty
        scalings = problem.preparation.inputs, problem.preparation.outputs
        layers = in_user_units(network.unflatten(run.weights), *scalings)
        self.coefs_ = [matrix.T for matrix, _ in layers]
        self.intercepts_ = [biases for _, biases in layers]
        self.n_iter_ = run.epochs
        self.status_ = str(run.status)
        self.loss_ = float(run.error / total)
        self.loss_curve_ = (history.error[1:] / total).tolist()
        self.n_layers_, self.n_outputs_ = len(network.sizes), network.n_outputs
        self.out_activation_ = "identity" if network.output == "linear" else network.output
        self.model_: Model = fit.model


class MLPRegressor(RegressorMixin, _MLP):  # type: ignore[misc]
    """A regression network that scales its own data and chooses its own penalty.

    The parameters are scikit-learn's, and `alpha=None` means a search by cross-validation.
    `n_starts` networks are averaged or, without `average`, the best is kept. `dtype` is that of
    training, and `n_jobs` the number of threads (by default all). `model_` is the `fastbp.Model`.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _targets(self, y: Any) -> Targets:
        targets = Targets.numeric(y)
        return replace(targets, flat=targets.count == 1)


@dataclass(eq=False, repr=False, kw_only=True)
class MLPClassifier(ClassifierMixin, _MLP):  # type: ignore[misc]
    """A classification network, with the parameters of `MLPRegressor`.

    `class_weight` is "balanced", or a dict of weights by label.
    """

    class_weight: ClassWeight = None

    @property
    def classes_(self) -> NDArray[Any] | None:
        targets = self.model_.preparation.targets
        return targets.classes if targets.flat else np.arange(targets.count)

    def predict_proba(self, X: Any) -> Floats:
        X = self._checked_inputs(X)
        return self.model_.predict_proba(X)

    def predict_log_proba(self, X: Any) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _checked_target(self, y: Any) -> Any:
        return column_or_1d(y, warn=True) if np.shape(y)[1:] == (1,) else y

    def _targets(self, y: Any) -> Targets:
        check_classification_targets(y)
        return Targets.labelled(y)


def _resume(paused: _Paused, examples: Examples, options: FitOptions) -> Fit:
    if isinstance(paused, Fit):
        return paused.resume(options.max_epochs)
    earlier, penalty, epochs = paused
    return fit_examples(
        examples, replace(options, max_epochs=epochs + options.max_epochs), earlier, penalty
    )


def _digest(examples: Examples) -> bytes:
    digest = hashlib.sha256()
    for array in examples.rows:
        digest.update(np.ascontiguousarray(array).data)
    return digest.digest()
