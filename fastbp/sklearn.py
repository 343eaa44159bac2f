"""scikit-learn estimators over `fastbp.fit`. docs/sklearn.md lists what differs from its MLPs."""

from __future__ import annotations

import hashlib
import numbers
import warnings
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.utils import check_random_state
    from sklearn.utils.metaestimators import available_if
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data
except ImportError as error:
    raise ImportError("the estimators need scikit-learn: pip install scikit-learn") from error

from fastbp import _checks, limits
from fastbp._checks import Floats
from fastbp._threads import usable_cores
from fastbp.engine.records import Status
from fastbp.fitting.choice import Chosen
from fastbp.fitting.course import divergence
from fastbp.fitting.epochs import SCHEDULES, Journey, Regime
from fastbp.fitting.fit import fit_examples
from fastbp.fitting.options import FitOptions
from fastbp.fitting.reading import read_examples, row_names
from fastbp.fitting.warm import Bookmark, Fit, validation_scores
from fastbp.fitting.workshop import watched_error
from fastbp.model.encoding import Kind
from fastbp.model.examples import ClassWeight, Examples, Hidden
from fastbp.model.frames import as_pandas, as_table, is_frame, is_series
from fastbp.model.model import Model
from fastbp.model.scaling import in_user_units
from fastbp.model.targets import Targets, complete_labels
from fastbp.rules import Rule, resolve_any_rule
from fastbp.rules.batch import Adam
from fastbp.rules.minibatch import MINIBATCH_RULES, SGD, stride_of
from fastbp.rules.online import NBP

_MINIBATCH_KEYWORDS = ("batch_size", "learning_rate_init", "shuffle", "beta_1", "beta_2", "epsilon")
# scikit-learn's defaults, for training by mini-batches.
_HIDDEN, _ACTIVATION, _BATCH_SIZE, _RATE, _ALPHA = (100,), "relu", 200, 0.001, 1e-4
_LOSSES = {"squared_error": "squared", "absolute_error": "absolute"}


def _takes_minibatches(estimator: _MLP) -> bool:
    solver = estimator.solver
    if (solver.name if isinstance(solver, Rule) else solver) not in ("auto", *MINIBATCH_RULES):
        raise AttributeError(f"partial_fit needs mini-batches, which {solver!r} does not take")
    return True


@dataclass(eq=False, repr=False)
class _MLP(BaseEstimator):  # type: ignore[misc]
    hidden_layer_sizes: Hidden | None = None
    activation: str | None = None
    _: KW_ONLY
    solver: Rule | str = "auto"
    alpha: float | None = None
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float | None = None
    power_t: float = 0.5
    max_iter: int = FitOptions.max_epochs
    shuffle: bool = True
    random_state: Any = None
    tol: float = FitOptions.tolerance
    verbose: int = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: int = FitOptions.patience
    max_fun: int = 15000
    n_starts: int | None = None
    average: bool = True
    dtype: str = FitOptions.dtype
    n_jobs: int | None = None

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = None
    ) -> Self:
        """Fit to a raw table. `groups` and `time` are as in `fastbp.fit`."""
        warm = _checks.flag("warm_start", self.warm_start) and self.__sklearn_is_fitted__()
        if not warm:
            self.__dict__.pop("model_", None)  # a fit that fails must not leave the last one behind
        options = self._options(warm)
        examples = self._examples(X, y, warm, sample_weight, groups, time, same_classes=True)
        ramped = warm and len(self.model_.preparation.encoding.cells_of(Kind.RAMPS))
        if self._by_minibatches() or ramped:
            self._go(examples, options, warm)
        else:
            # Where the user counts or watches the epochs, they begin with untrained weights.
            afresh = self.early_stopping or options.max_epochs < FitOptions.max_epochs
            self._fit_whole(examples, replace(options, afresh=afresh), warm, row_names(X))
        if self.status_ == Status.OUT_OF_EPOCHS:
            message = (
                f"training reached its limit of {options.max_epochs} iterations before converging"
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> Self:
        if self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True")
        warm = self.__sklearn_is_fitted__()
        options = replace(self._options(warm), max_epochs=1)
        self._go(self._examples(X, y, warm, sample_weight, classes=classes), options, warm)
        return self

    def _fit_whole(self, examples: Examples, options: FitOptions, warm: bool, names: Any) -> None:
        # The runs hold the training data, so they are kept only where they may be resumed.
        paused, key, before = getattr(self, "_paused", None), None, 0
        if not self.warm_start:
            model, chosen, mean_weight = fit_examples(examples, options, names)
        else:
            key = _digest(examples), _settings(options)
            if (
                warm
                and paused
                and key[0] == paused[0][0]
                and paused[0][1].items() <= key[1].items()
            ):
                fit, before = Fit.resumed(paused[1], examples, options), len(self.loss_curve_)
            elif warm:
                penalty = self.alpha_ if self.alpha is None else self.alpha
                fit = Fit.of(examples, replace(options, penalty=penalty), self.model_)
            else:
                fit = Fit.of(examples, options)
            model, chosen, mean_weight = fit.model(), fit.chosen(), fit.mean_weight
        self._paused: tuple[Any, Fit | Bookmark] | None = key and (key, fit)
        self._journey: dict[str, Any] | None = None
        self._describe_whole(model, chosen, mean_weight, options, before)

    def _describe_whole(
        self, model: Model, chosen: Chosen, mean_weight: float, options: FitOptions, before: int
    ) -> None:
        self.alpha_ = None if chosen.penalty is None else chosen.penalty * mean_weight
        best = min(chosen.runs, key=watched_error, default=None)
        curve = chosen.curve[chosen.curve[:, 0] > 0]
        scores = validation_scores(best, chosen, options) if self.early_stopping else None
        member = chosen.runs.index(best) if best and self.average else 0
        self._describe(model, member, curve[:, 1].tolist(), scores, before)
        self.status_ = str(best.status if best else Status.CONVERGED)
        if best:
            self.loss_ = float(best.error / chosen.examples.weight.sum())
        self.t_ = int(curve[-1, 0] * len(chosen.examples))
        for iteration, loss in enumerate(self.loss_curve_[before:], before + 1):
            self._tell(iteration, loss)

    def _go(self, examples: Examples, options: FitOptions, warm: bool) -> None:
        if not warm:
            hidden = _HIDDEN if options.hidden is None else options.hidden
            journey = Journey.begin(examples, hidden, options.activation or _ACTIVATION, options)
        elif stored := getattr(self, "_journey", None):
            journey = Journey(**stored)
        else:
            journey = Journey.after(self.model_)
        before, rule = len(journey.losses), self._minibatch_rule()
        alpha = _ALPHA if options.penalty is None else options.penalty
        size = _BATCH_SIZE if self.batch_size == "auto" else self.batch_size
        schedule = _checks.choice("learning_rate", self.learning_rate, SCHEDULES)
        regime = Regime(
            # Without a decay of the rate, NBP's steps need their noise averaged out.
            stride_of(rule)._replace(penalty=alpha, averaging=0.2 * isinstance(rule, NBP)),
            _checks.whole_number("batch_size", size, 1, limits.MAX_ROWS),
            _checks.flag("shuffle", self.shuffle),
            schedule if isinstance(rule, SGD) else "constant",
            _checks.real_number("power_t", self.power_t, at_least=0, at_most=10),
        )
        status = journey.go(examples, options, regime, self._tell)
        if status is Status.DIVERGED:
            raise divergence(rule)
        self._paused, self._journey = None, vars(journey)
        self.alpha_, self.status_, self.t_ = alpha, str(status), journey.rows_seen
        self._describe(
            journey.model,
            0,
            journey.losses,
            journey.scores if self.early_stopping else None,
            before,
        )

    def _tell(self, iteration: int, loss: float) -> None:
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
        network, preparation = model.network, model.preparation
        weights = model.weights.reshape(-1, network.n_weights)[member]
        layers = in_user_units(network.unflatten(weights), preparation.inputs, preparation.outputs)
        self.coefs_ = [matrix.T for matrix, _ in layers]
        self.intercepts_ = [biases for _, biases in layers]
        self.loss_curve_: list[float] = losses
        self.n_iter_, self.loss_ = len(losses) - before, losses[-1]
        self.validation_scores_ = scores
        self.best_validation_score_ = max(scores) if scores else None
        self.best_loss_ = None if scores else min(losses)
        self.n_layers_, self.n_outputs_ = len(network.sizes), network.n_outputs
        self.out_activation_ = "identity" if network.output == "linear" else network.output
        if preparation.link[:, 0].all():
            self.out_activation_ = "exp"
        self.model_: Model = model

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
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _examples(
        self,
        X: Any,
        y: Any,
        warm: bool,
        sample_weight: Any,
        groups: Any = None,
        time: Any = None,
        classes: Any = None,
        same_classes: bool = False,
    ) -> Examples:
        X, y = as_pandas(X), as_pandas(y)
        y = y.toarray() if hasattr(y, "toarray") else y
        if np.asarray(y).dtype.kind in "OU" and y is not None:
            complete_labels(y)  # it names the row, which scikit-learn does not
        if not is_frame(X):
            X, checked = validate_data(self, X, y, not warm, multi_output=True, **_ARRAY)
            y = y if is_frame(y) or is_series(y) else checked  # keeps the targets' names
        elif not warm:
            validate_data(self, X, y, skip_check_array=True)
        y = self._checked_target(y)
        if warm:
            columns, targets = self.model_.preparation.columns, self.model_.preparation.targets
            given = y if same_classes else classes
            if targets.flat and targets.classes is not None and given is not None:
                _require_classes(targets.classes, np.unique(given), same_classes)
        else:
            columns, targets = None, self._targets(y, classes)
        examples = read_examples(X, y, targets, sample_weight, groups, time, columns)
        return examples.weighed(getattr(self, "class_weight", None))

    def _checked_target(self, y: Any) -> Any:
        return y

    def _targets(self, y: Any, classes: Any) -> Targets:
        raise NotImplementedError

    def _checked_inputs(self, X: Any) -> Any:
        check_is_fitted(self)
        columns = self.model_.preparation.columns
        X = as_table(X, columns.used_names)
        if is_frame(X) or columns.categories or columns.dates or columns.left_out:
            return X  # the model matches columns by name
        return validate_data(self, X, reset=False, **_ARRAY)

    def _by_minibatches(self) -> bool:
        if isinstance(self.solver, SGD) or self.solver == "sgd":
            return True
        name = self.solver.name if isinstance(self.solver, Rule) else self.solver
        asked = any(getattr(self, key) != getattr(_MLP, key) for key in _MINIBATCH_KEYWORDS)
        return asked and name in ("auto", *MINIBATCH_RULES)

    def _minibatch_rule(self) -> Rule:
        if isinstance(self.solver, Rule):
            return self.solver
        rate = _RATE if self.learning_rate_init is None else self.learning_rate_init
        if self.solver == "sgd":
            return SGD(rate, self.momentum, self.nesterovs_momentum)
        if self.solver == "adam" or (
            self.learning_rate_init,
            self.beta_1,
            self.beta_2,
            self.epsilon,
        ) != (None, 0.9, 0.999, 1e-8):
            return Adam(rate, self.beta_1, self.beta_2, self.epsilon)
        return NBP() if self.solver == "auto" else resolve_any_rule(self.solver)

    def _options(self, warm: bool) -> FitOptions:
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
        alpha, hidden, loss = self.alpha, self.hidden_layer_sizes, getattr(self, "loss", None)
        patience = limits.MAX_EPOCHS if self.n_iter_no_change == np.inf else self.n_iter_no_change
        epochs = partial(_checks.whole_number, low=1, high=limits.MAX_EPOCHS)
        most = epochs("max_iter", self.max_iter)
        if self.solver in ("auto", "lbfgs") and not self._by_minibatches():
            most = min(most, epochs("max_fun", self.max_fun))
        loss = _LOSSES.get(loss, loss)
        return FitOptions(
            hidden=None if hidden is None else tuple(np.atleast_1d(hidden).tolist()),
            activation="linear" if self.activation == "identity" else self.activation,
            rule=None if self.solver == "auto" else self.solver,
            loss=None if loss == "squared" else loss,
            quantile=getattr(self, "quantile", None),
            penalty=None if alpha is None else _checks.real_number("alpha", alpha, at_least=0),
            starts=self.n_starts,
            average=self.average,
            max_epochs=most,
            tolerance=self.tol,
            patience=epochs("n_iter_no_change", patience),
            validation=self.validation_fraction if early_stopping else None,
            dtype=self.dtype,
            seed=seed,
            threads=threads,
        )


@dataclass(eq=False, repr=False, kw_only=True)
class MLPRegressor(RegressorMixin, _MLP):  # type: ignore[misc]
    """A regression network that encodes its own data and chooses its own shape and penalty.

    The parameters are scikit-learn's, and None or "auto" leaves the choice to `fastbp.fit`.
    `loss` may also be "absolute_error", or "quantile" at the given `quantile`. `n_starts` networks
    are averaged or, without `average`, the best is kept. `dtype` is that of training, and `n_jobs`
    the number of threads (by default all). `model_` is the `fastbp.Model`.
    """

    loss: str = "squared_error"
    quantile: float | None = None

    @available_if(_takes_minibatches)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """One epoch on these rows. The first rows fix the encoding."""
        return self._partial_fit(X, y, sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _targets(self, y: Any, classes: Any) -> Targets:
        targets = Targets.numeric(y)
        return replace(targets, flat=targets.count == 1)


@dataclass(eq=False, repr=False, kw_only=True)
class MLPClassifier(ClassifierMixin, _MLP):  # type: ignore[misc]
    """A classification network, with the parameters of `MLPRegressor` but for its loss.

    `class_weight` is "balanced", or a dict of weights by label.
    """

    class_weight: ClassWeight = None

    @available_if(_takes_minibatches)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One epoch on these rows. The first call fixes the encoding, and names all the `classes`."""
        if classes is None and not self.__sklearn_is_fitted__():
            raise ValueError("classes must be passed on the first call to partial_fit")
        return self._partial_fit(X, y, sample_weight, classes)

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

    def _targets(self, y: Any, classes: Any) -> Targets:
        check_classification_targets(y)
        if classes is None:
            return Targets.labelled(y)
        layout = Targets.numeric(y)
        return replace(layout, classes=Targets.labelled(classes if layout.flat else [0, 1]).classes)


_ARRAY = {"accept_sparse": "csr", "ensure_all_finite": "allow-nan"}


def _require_classes(known: NDArray[Any], given: NDArray[Any], warm_start: bool) -> None:
    if not np.array_equal(known, given):
        raise ValueError(
            "warm_start can only be used where `y` has the same classes as in the previous call "
            f"to fit. Previously got {known}, `y` has {given}"
            if warm_start
            else f"the classes {given} differ from those of the first call, {known}"
        )


def _settings(options: FitOptions) -> dict[str, Any]:
    """Those that must stay the same for a fit to go on."""
    return vars(replace(options, max_epochs=0, afresh=False))


def _digest(examples: Examples) -> bytes:
    digest = hashlib.sha256()
    for array in (examples.inputs, examples.y, examples.weight):
        digest.update(np.ascontiguousarray(array).data)
    return digest.digest()
