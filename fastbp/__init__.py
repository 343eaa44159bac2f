"""Fast CPU training of small feed-forward networks, with learning rates that set themselves."""

import importlib
from typing import TYPE_CHECKING

from fastbp import problems
from fastbp._version import __version__
from fastbp.custom import CustomRule
from fastbp.initial import Initialiser
from fastbp.network import Network
from fastbp.online import NBP, AdaptiveFilter, OnlineBP, OnlineLearner, gain_db, run_learners
from fastbp.problem import Problem
from fastbp.results import History, Progress, Status
from fastbp.rules import ABB, ABP, BBP, BP, LBFGS, LM, MBP, RBBP, SCG, Adam, Rprop, Rule
from fastbp.training import Run, train
from fastbp.trials import Trials, run_trials

# Imported at first use, which halves the time that `import fastbp` takes.
_DEFERRED = {
    "Comparison": "comparison",
    "compare": "comparison",
    "fit": "fitting",
    "Model": "model",
    "load": "model",
    "read_table": "tables",
}

if TYPE_CHECKING:
    from fastbp.comparison import Comparison, compare
    from fastbp.fitting import fit
    from fastbp.model import Model, load
    from fastbp.tables import read_table
else:

    def __getattr__(name: str) -> object:
        if name not in _DEFERRED:
            raise AttributeError(f"module 'fastbp' has no attribute {name!r}")
        return getattr(importlib.import_module(f"fastbp.{_DEFERRED[name]}"), name)

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "ABB",
    "ABP",
    "BBP",
    "BP",
    "LBFGS",
    "LM",
    "MBP",
    "NBP",
    "RBBP",
    "SCG",
    "Adam",
    "AdaptiveFilter",
    "Comparison",
    "CustomRule",
    "History",
    "Initialiser",
    "Model",
    "Network",
    "OnlineBP",
    "OnlineLearner",
    "Problem",
    "Progress",
    "Rprop",
    "Rule",
    "Run",
    "Status",
    "Trials",
    "__version__",
    "compare",
    "fit",
    "gain_db",
    "load",
    "problems",
    "read_table",
    "run_learners",
    "run_trials",
    "train",
]
