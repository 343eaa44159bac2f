"""Learning from a stream, one sample at a time."""

from fastbp.online.adaptive_filter import AdaptiveFilter
from fastbp.online.curves import LearningCurve, run_learners
from fastbp.online.gain import gain_db
from fastbp.online.learner import OnlineLearner
from fastbp.online.rules import NBP, OnlineBP

__all__ = [
    "NBP",
    "AdaptiveFilter",
    "LearningCurve",
    "OnlineBP",
    "OnlineLearner",
    "gain_db",
    "run_learners",
]
