"""Opens the pickles of release 0.1.0, which name each class by the module that held it then."""

import importlib
import sys
import types
from typing import Any

# fastbp.model, fastbp.fitting and fastbp.comparison still exist, and ask here themselves.
_FORMER_MODULES = (
    *("_rows", "_stepping", "columns", "initial", "network", "online.rules", "problem", "report"),
    *("results", "scaling", "targets", "training", "trials"),
)
_MOVED_CLASSES = {
    "Columns": "model.columns.Columns",
    "Comparison": "comparison.comparison.Comparison",
    "Fit": "fitting.warm.Fit",
    "History": "batch.results.History",
    "Initialiser": "model.initial.Initialiser",
    "Layer": "engine.records.Layer",
    "Model": "model.model.Model",
    "NBP": "rules.online.NBP",
    "Network": "model.network.Network",
    "OnlineBP": "rules.online.OnlineBP",
    "Outcomes": "engine.records.Outcomes",
    "Preparation": "model.preparation.Preparation",
    "Problem": "batch.problem.Problem",
    "Progress": "batch.results.Progress",
    "Rows": "model.rows.Rows",
    "Run": "batch.training.Run",
    "Scaling": "model.scaling.Scaling",
    "Settings": "fitting.options.FitOptions",
    "Setup": "batch.stepping.Setup",
    "Status": "engine.records.Status",
    "Table": "reports.table.Table",
    "Targets": "model.targets.Targets",
    "Trials": "batch.trials.Trials",
}


def find_moved_class(name: str) -> Any:
    if name not in _MOVED_CLASSES:
        raise AttributeError(name)
    module, _, present_name = _MOVED_CLASSES[name].rpartition(".")
    return getattr(importlib.import_module(f"fastbp.{module}"), present_name)


def register_former_modules() -> None:
    for name in _FORMER_MODULES:
        module = sys.modules[f"fastbp.{name}"] = types.ModuleType(f"fastbp.{name}")
        vars(module)["__getattr__"] = find_moved_class
