"""Fast CPU training of small feed-forward networks, with learning rates that set themselves."""

import importlib
from typing import Any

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

_LATER = {
    "model": ["Model", "load"],
    "fitting": ["fit"],
    "tables": ["read_table"],
    "comparison": ["compare", "Comparison"],
}


def __getattr__(name: str) -> Any:
    for module, names in _LATER.items():
        if name in names:
            return getattr(importlib.import_module(f"fastbp.{module}"), name)
    raise AttributeError(f"module 'fastbp' has no attribute {name!r}")
