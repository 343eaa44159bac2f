"""What each build offers. Arrays are C-contiguous float64 unless said otherwise."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

from fastbp.engine.records import Criteria, Feed, Layer, Outcomes, Plan, Recording, Units

_Array: TypeAlias = NDArray[Any]
_Rows: TypeAlias = tuple[_Array, _Array, _Array]  # inputs, targets, row weights

fused: bool  # whether this build has fused multiply-add
lanes_per_vector: int
most_rule_settings: int  # the length of the arrays of settings in a GPU's `Job`
saved_scalars: int  # the room for all that a thread saves between launches, other than arrays

class Objective:
    trials_per_vector: int
    def __init__(
        self,
        layers: tuple[Layer, ...],
        plan: Plan,
        training: _Rows,
        validation: _Rows | None,
        loss: str,
        quantile: float,
        penalty: float,
        recipe: _Array,
    ) -> None: ...
    def draw(self, seed: int, trial: int, restart: int, weights: _Array) -> None:
        """Write a trial's starting weights."""

class Evaluator:
    def __init__(self, objective: Objective) -> None: ...

class Passes:
    def __init__(self, layers: tuple[Layer, ...], plan: Plan, most_rows: int) -> None: ...
    def run(
        self,
        nets: int,
        rows: int,
        shared: bool,
        weights: _Array,
        inputs: _Array,
        cotangents: _Array | None,
        results: _Array,
    ) -> bool:
        """Write the outputs or, given cotangents, the gradients; all in the build's dtype.

        Stops and returns False at a given value that is not finite.
        """
    def addresses(self) -> tuple[int, int]:
        """Of the C function `forward_row`, and of its first argument."""

class Derivatives:
    shards: int
    shard_reals: int
    def __init__(self, objective: Objective) -> None: ...
    def at_vector(self, weights: _Array, gradient: _Array | None) -> float | None:
        """E, or None unless `weights` is a plain float64 vector and everything is finite."""
    def product_at_vector(self, weights: _Array, direction: _Array, product: _Array) -> bool:
        """Write the Hessian times `direction`. Returns False where `at_vector` returns None."""
    def at_points(
        self,
        count: int,
        weights: _Array,
        directions: _Array | None,
        errors: _Array | None,
        vectors: _Array | None,
        shard_results: tuple[_Array, _Array] | None = None,
        shard: int = -1,
    ) -> bool:
        """Write E and its gradients or, given directions, their products with the Hessian.

        Returns whether everything is finite. With a `shard`, it only writes that row of the
        `shard_results`: errors, and (shards, shard_reals) zeros of the build's dtype.
        """
    def addresses(self) -> tuple[int, int]:
        """Of the C function `error_and_gradient`, and of its first argument."""

class Trainer:
    def __init__(
        self,
        objective: Objective,
        kernel: str,
        settings: dict[str, float],
        criteria: Criteria,
        seed: int,
        first_trial: int,
        start: _Array | None,
        groups: int,
        results: Outcomes,
        own: Feed | None = None,
        curve_epochs: _Array | None = None,
        minibatch: Objective | None = None,
        records: Recording | None = None,
        code: int = 0,
    ) -> None:
        """If `own` has rows, the objective gives only the shape and the most rows of a trial.

        `curve_epochs` (int32, rising) are those of the columns of `results.curves`. With a
        `minibatch`, which is not lone, an epoch is a pass of steps on as many rows as it has.
        `code` is the address of a `CompiledRule`, which reads the settings in their order.
        """
    @property
    def finished(self) -> int:
        """How many trials have ended."""
    def advance(self, budget: int, history: _Array | None = None) -> int:
        """Run up to `budget` epochs of every lane, and say how many were run."""
    def report_running(self) -> None:
        """Write the first trial's results so far, as out of epochs, unless it has ended."""
    def prepare_shards(self) -> None: ...
    def evaluate_shard(self, evaluator: Evaluator, shard: int) -> None:
        """Do a part of the next evaluation. Threads may do different parts at once."""
    def advance_on_shards(self, history: _Array) -> int:
        """Run one epoch on the parts already evaluated."""
    def begin_epoch(self, fresh: _Array, active: _Array) -> int:
        """Evaluate all the rows for a custom rule, and return the steps in its epoch."""
    def observe(self, step: int, weights: _Array, errors: _Array, gradients: _Array) -> None:
        """Write a row for each trial, of what the rule is to see at that step."""
    def accept(self, weights: _Array, rates: _Array) -> None:
        """Take the rule's proposals."""
    def end_epoch(self, history: _Array | None = None) -> None:
        """End or restart trials."""

def shuffle_rows(seed: int, trial: int, epoch: int, order: _Array) -> None:
    """Write the order (int32) of the rows in the trial's pass from that epoch."""

def draw_uniform(seed: int, numbers: _Array, draw: int, count: int, out: _Array) -> None:
    """Write `count` numbers from (-1, 1) for each of those trials (int64). Each `draw` differs."""

def record_columns(records: Any, weights: int) -> tuple[dict[str, int], int]:
    """Where each kind of record starts in a trial's row, as a `Columns`; and that row's width."""

def find_input_ranges(sets: Any, low: _Array, high: _Array) -> None:
    """Write each set's least and greatest inputs over its rows in use, each (sets, inputs)."""

def describe_problem(objective: Objective) -> tuple[dict[str, int], list[dict[str, int]]]:
    """For a GPU: the problem's sizes, by their names in gpu/constants.pxd, and its layers."""

def describe_rule(
    objective: Objective, kernel: str, settings: dict[str, float]
) -> tuple[dict[str, int], tuple[str, ...]]:
    """Likewise a built-in rule's sizes, and its settings' names in order."""

def copy_packed_rows(objective: Objective, out: _Array) -> None:
    """Write one lane of the training and validation blocks, in the build's dtype."""

def copy_table(objective: Objective, out: _Array) -> None:
    """Write the training rows as mini-batches are drawn from them: TABLE_REALS in that dtype."""

def pack_job(members: dict[str, Any]) -> bytes:
    """The `Job` of gpu/job.pxd with those members."""

class Minibatches:
    """Its vectors are "weights", "mean", "square" and "average". Rows are chosen by int64."""

    def __init__(
        self,
        layers: tuple[Layer, ...],
        encoding: Any,
        centre: _Array,
        scale: _Array,
        table: _Rows,
        loss: str,
        quantile: float,
        settings: dict[str, float],
        shards: int,
        tally: _Array,
    ) -> None: ...
    def exchange(self, name: str, values: _Array, store: bool) -> None:
        """Store flat `values` in that vector, or read it into them."""
    def advance(self, chosen: _Array, size: int, factors: _Array) -> None:
        """A step for each `size` of the rows, at that factor times the rate."""
    def evaluate_shard(self, batch: _Array, index: int) -> None:
        """Do a part of the next step. Threads may do different parts at once."""
    def update(self, rows: int, factor: float) -> None:
        """Take the step whose parts are done."""
    def predict(self, name: str, chosen: _Array, outputs: _Array) -> float:
        """Returns the summed loss."""

def expand(encoding: Any, centre: _Array, scale: _Array, cells: _Array, inputs: _Array) -> None:
    """Write the inputs in the build's dtype, with NaN for a missing number."""

class Predictor:
    def __init__(
        self, layers: tuple[Layer, ...], weights: _Array, units: Units, trend: Any = None
    ) -> None:
        """`trend` is a model's `Trend`. Predictions follow it, and derivatives do not."""
    def predict_row(self, row: _Array, outputs: _Array) -> bool:
        """Returns False unless it is one plain float64 row, and all is finite."""
    def add_hessians(self, inputs: _Array, hessians: _Array) -> None:
        """As `add_jacobians`, for rows by outputs by cells by cells. It sees no signals."""
    def predict(self, inputs: _Array, outputs: _Array) -> int:
        """Returns the first row whose input or output is not finite, or -1."""
    def add_jacobians(self, inputs: _Array, jacobians: _Array) -> None:
        """Add the derivatives, rows by outputs by cells, of rows that `predict` accepts."""

def predict_each(
    layers: tuple[Layer, ...],
    weights: _Array,
    units: Units,
    which: _Array,
    inputs: _Array,
    outputs: _Array,
    trend: Any = None,
) -> int:
    """`Predictor.predict`, with model `which[row]` (int64). Each model has its own units."""

def apply(function: str, values: _Array, out: _Array, repeats: int = 1) -> None:
    """Apply exp, log1p or an activation, `repeats` times over, to values of the build's dtype."""

def spin_fma(count: int) -> int:
    """Keep the FMA units busy, and return the floating-point operations done."""
