"""The training rules, and their names."""

from collections.abc import Callable, Mapping
from typing import Any

from fastbp import _checks
from fastbp.rules import batch
from fastbp.rules.base import ONLINE_RULES, RULES, Rule
from fastbp.rules.minibatch import SGD
from fastbp.rules.online import NBP

__all__ = [
    "NBP",
    "ONLINE_RULES",
    "RULES",
    "SGD",
    "VARIANTS",
    "Rule",
    "resolve_any_rule",
    "resolve_online_rule",
    "resolve_rule",
]

# Names for other defaults of a class. They serve batches and streams alike.
VARIANTS: Mapping[str, Callable[..., Rule]] = {"plain": NBP.plain}


def __getattr__(name: str) -> Any:
    """Pickles of release 0.1.0 look for the batch rules here."""
    if name.startswith("_"):
        raise AttributeError(name)
    return getattr(batch, name)


def resolve_rule(rule: Rule | str) -> Rule:
    """A batch rule. A name means the class with its defaults."""
    found = _resolve(rule, "rule", RULES)
    if not found.kernel:
        raise ValueError(f"{found.name} takes no full batches; choose from {', '.join(RULES)}")
    return found


def resolve_any_rule(rule: Rule | str) -> Rule:
    """One for full batches or for mini-batches."""
    return _resolve(rule, "rule", {**RULES, "sgd": SGD})


def resolve_online_rule(rule: Rule | str) -> Rule:
    found = _resolve(rule, "online rule", ONLINE_RULES)
    if not found.online_kernel:
        raise TypeError(
            "a stream is learnt by Kalman(), BlockKalman(), NBP(), NBP.plain() or OnlineBP(rate), "
            f"not {rule!r}"
        )
    return found


def _resolve(rule: Rule | str, what: str, classes: Mapping[str, type[Rule]]) -> Rule:
    if isinstance(rule, Rule):
        return rule
    if isinstance(rule, type) and issubclass(rule, Rule):
        return rule()
    named: dict[str, Callable[..., Rule]] = {**classes, **VARIANTS}
    return named[_checks.choice(what, rule, named)]()
