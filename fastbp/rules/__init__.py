"""The training rules, and their names."""

import functools
from collections.abc import Callable, Hashable, Mapping
from typing import Any, cast

from fastbp import _checks
from fastbp.rules import batch
from fastbp.rules.base import ONLINE_RULES, RULES, TRIAL_RULES, Kernel, Rule, Trainable
from fastbp.rules.minibatch import SGD, SGDBB, STOCHASTIC_RULES, minibatch_kernel
from fastbp.rules.online import NBP

__all__ = [
    "NBP",
    "ONLINE_RULES",
    "RULES",
    "SGD",
    "STOCHASTIC_RULES",
    "TRIAL_RULES",
    "VARIANTS",
    "Rule",
    "kernel_of",
    "resolve_any_rule",
    "resolve_online_rule",
    "resolve_rule",
    "resolve_trial_rule",
]

# Names for other defaults of a class. They serve batches and streams alike.
VARIANTS: Mapping[str, Callable[..., Rule]] = {"plain": NBP.plain}


def __getattr__(name: str) -> Any:
    """Pickles of release 0.1.0 look for the batch rules here."""
    if name.startswith("_"):
        raise AttributeError(name)
    return getattr(batch, name)


def resolve_rule(rule: Rule | str) -> Rule:
    """A rule for full batches. A name means the class with its defaults."""
    found = _resolve(rule, "rule", RULES)
    _require_full_batches(found)
    return found


def resolve_trial_rule(rule: Rule | str) -> Rule:
    """A rule for trials. `kernel_of` says whether it suits their problem."""
    return _resolve(rule, "rule", TRIAL_RULES)


def kernel_of(rule: Rule, problem: Trainable) -> Kernel:
    """What the engine runs. Raises if the rule cannot train the problem."""
    if problem.batch_size is not None:
        return minibatch_kernel(rule, problem, problem.batch_size)
    _require_full_batches(rule)
    return rule.kernel_on(problem)


def _require_full_batches(rule: Rule) -> None:
    if not (rule.kernel and rule.takes_full_batches):
        remedy = "give the problem a batch_size, or " if rule.kernel else ""
        raise ValueError(
            f"{rule.name} takes no full batches; {remedy}choose from {', '.join(RULES)}"
        )


def resolve_any_rule(rule: Rule | str) -> Rule:
    """A rule for `fit`, on full batches or on mini-batches."""
    if getattr(rule, "name", rule) == SGDBB.name:
        raise ValueError(f"{SGDBB.name} is a rule for trials; for a fit, choose another")
    return _resolve(rule, "rule", {**RULES, "sgd": SGD})


def resolve_online_rule(rule: Rule | str) -> Rule:
    found = _resolve(rule, "online rule", ONLINE_RULES)
    if not found.online_kernel:
        raise TypeError(
            "a stream is learnt by Kalman(), BlockKalman(), NBP(), NBP.plain() or OnlineBP(rate), "
            f"not {rule!r}"
        )
    return found


@functools.cache
def _with_defaults(kind: Any) -> Rule:
    """A built-in rule never changes, and checking its settings would slow a short call."""
    rule: Rule = kind()
    return rule


def _resolve(rule: Rule | str, what: str, classes: Mapping[str, type[Rule]]) -> Rule:
    if isinstance(rule, Rule):
        return rule
    if isinstance(rule, type) and issubclass(rule, Rule):
        return rule()
    if isinstance(rule, str) and rule in classes:
        return _with_defaults(cast(Hashable, classes[rule]))
    named: dict[str, Callable[..., Rule]] = {**classes, **VARIANTS}
    return named[_checks.choice(what, rule, named)]()
