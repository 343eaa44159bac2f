"""What every rule has: a name, checked settings, and a kernel in the engine."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import Field, field, fields, is_dataclass, replace
from typing import Any, ClassVar, NamedTuple, Protocol, Self

from fastbp import _checks, limits
from fastbp._checks import Floats
from fastbp.network.network import Network

# The built-in rules by name. Each class enters itself.
TRIAL_RULES: dict[str, type[Rule]] = {}  # for full batches, mini-batches or both
RULES: dict[str, type[Rule]] = {}  # for full batches
ONLINE_RULES: dict[str, type[Rule]] = {}

DEFAULT_RATE = 0.01


class Trainable(Protocol):
    """What a rule may ask of a problem."""

    @property
    def network(self) -> Network: ...
    @property
    def y(self) -> Floats: ...
    @property
    def sample_weight(self) -> Floats | None: ...
    @property
    def loss(self) -> str | None: ...
    @property
    def penalty(self) -> float: ...
    @property
    def rate(self) -> float | None: ...
    @property
    def batch_size(self) -> int | None: ...
    @property
    def dtype(self) -> str: ...


class Code(Protocol):
    """A kernel that is compiled at run time, for one network and dtype."""

    @property
    def fingerprint(self) -> str:
        """Equal for kernels of the same arithmetic."""

    def address(self, layout: str) -> int:
        """That of its `CompiledRule` for the engine in use. Raises if it cannot be compiled."""

    def source(self) -> tuple[str, int]:
        """For a GPU: C that defines that rule's `propose` in lanes, and its `memory_vecs`."""


class Kernel(NamedTuple):
    """What the engine runs for a rule on a problem."""

    name: str  # of its file in engine/rules, unless it has `code`
    settings: dict[str, float]
    code: Code | None = None


class Lines(NamedTuple):
    """What a rule may know of a filter's delay lines."""

    filling: int  # the samples that read some of the zeros with which they start
    is_real: bool
    taps: int  # of each reference; 0 if there is feedback too
    predicts: bool  # a signal from its own past


def setting(default: float | None, **bounds: float) -> Any:
    """A numeric field of a rule. `bounds` are those of `_checks.real_number`."""
    return field(default=default, metadata={"bounds": {"at_most": 1e30, **bounds}})


class Rule:
    """A way to choose the next weights. Subclasses are frozen dataclasses of its settings."""

    name: ClassVar[str]
    kernel: ClassVar[str] = ""  # its file in engine/rules, if it trains on batches
    online_kernel: ClassVar[str] = ""  # its file in engine/online/rules, if it learns streams
    takes_full_batches: ClassVar[bool] = True
    # Why its kernel cannot step on mini-batches, or "" if it can.
    against_minibatches: ClassVar[str] = "it is made for the gradient of all the rows"
    restarts_by_default: ClassVar[bool] = False
    counts_rows: ClassVar[bool] = False  # so that rows of weight 0 cannot serve as padding
    interleaved_weights: ClassVar[int] = 20  # up to which several vectors of trials run together

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("fastbp.") and "name" in vars(cls):
            cls.__module__ = "fastbp"  # the name that pickles carry
            if cls.kernel:
                TRIAL_RULES[cls.name] = cls
            if cls.kernel and cls.takes_full_batches:
                RULES[cls.name] = cls
            if cls.online_kernel:
                ONLINE_RULES[cls.name] = cls

    def _fields(self) -> Iterable[Field[Any]]:
        return fields(self) if is_dataclass(self) else ()

    def __post_init__(self) -> None:
        for each in self._fields():
            value = getattr(self, each.name)
            if "bounds" in each.metadata and not (value is None and each.default is None):
                vars(self)[each.name] = _checks.real_number(
                    each.name, value, **each.metadata["bounds"]
                )

    @property
    def is_custom(self) -> bool:
        """Whether it is a `CustomRule`, whose steps are taken in NumPy."""
        return self.kernel == "custom"

    @property
    def is_built_in(self) -> bool:
        return self.kernel not in ("custom", "compiled")

    @property
    def label(self) -> str:
        """The name, with the settings that differ from the defaults."""
        defaults = {each.name: each.default for each in self._fields()}
        changed = ", ".join(
            f"{key}={value:g}" if isinstance(value, float) else f"{key}={value!r}"
            for key, value in vars(self).items()
            if key not in defaults or value != defaults[key]
        )
        return f"{self.name}({changed})" if changed else self.name

    def current_settings(self) -> dict[str, Any]:
        """Those that `with_settings` can change."""
        return {each.name: getattr(self, each.name) for each in self._fields() if each.init}

    def with_settings(self, changes: Mapping[str, Any]) -> Self:
        """A copy with those changes."""
        self.check_setting_names(changes)
        return self._changed(changes) if changes else self

    def check_setting_names(self, names: Iterable[str]) -> None:
        known = self.current_settings()
        if unknown := [name for name in names if name not in known]:
            raise ValueError(
                f"{self.name} has no setting {unknown[0]!r}; it has {', '.join(known) or 'none'}"
            )

    def main_settings(self) -> Collection[str]:
        """Those for which tuning guesses ranges, if it has none."""
        return self.current_settings()

    def lane_settings(self, problem: Trainable) -> Collection[str]:
        """Those in which trials that run side by side may differ. Any other parts them."""
        return [each.name for each in self._fields() if "bounds" in each.metadata]

    def check_combinations(self, settings: Mapping[str, Any]) -> None:
        """Raise if settings that are each valid do not go together. Any may be an array."""

    def _changed(self, changes: Mapping[str, Any]) -> Self:
        rule: Any = self
        changed: Self = replace(rule, **changes)
        return changed

    def identity(self) -> str:
        """Equal for rules that give the same results."""
        return repr(self)

    def kernel_on(self, problem: Trainable) -> Kernel:
        """Raises if the rule cannot run on the problem."""
        return Kernel(self.kernel_name(), self.kernel_settings(problem))

    def kernel_settings(self, problem: Trainable) -> dict[str, float]:
        """The kernel's `Settings`, by name. Raises if the rule cannot run on the problem."""
        return dict(vars(self))

    def kernel_name(self) -> str:
        """`kernel`, unless the settings choose another."""
        return self.kernel

    def online_settings(self, network: Network, lines: Lines | None = None) -> dict[str, float]:
        """The online kernel's `Settings`, by name. Only a filter has `lines`."""
        return dict(vars(self))

    def most_lane_rows(self, network: Network) -> int:
        """With more, it runs on tiles whatever the problem's layout."""
        return limits.MAX_ROWS

    def multiplications(self, problem: Trainable, evaluation: int) -> int:
        """Roughly the cost of an epoch, given that of an evaluation."""
        return evaluation
