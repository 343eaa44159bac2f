"""What all the candidate models of one fit are given."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fastbp._checks import Floats
from fastbp.data.dataset import Dataset
from fastbp.preprocessing import link as links
from fastbp.preprocessing.preprocessor import Preprocessor
from fastbp.preprocessing.scaling import Scaling
from fastbp.tabular.options import FitOptions
from fastbp.tabular.reading.duplicates import with_independent_duplicates, with_near_duplicates
from fastbp.tabular.training.executor import JobExecutor

# Fewer rows than this do not tell a target's shape.
_FEWEST_ROWS = 20
# A target spans decades if, without this share of its rows at either end, it still reaches...
_TRIMMED = 0.02
# ...so many times its median...
_ABOVE_MEDIAN = 10
# ...and its median is so many times its least value.
_BELOW_MEDIAN = 3


@dataclass(frozen=True, eq=False)
class FitProblem:
    """The rows to fit, with equal ones merged, and with weights whose mean is 1."""

    dataset: Dataset
    options: FitOptions
    executor: JobExecutor  # trains the small network
    mean_weight: float  # by which the rows' weights were divided
    found_groups: bool  # the dataset's groups are near-duplicates, and not the user's

    @classmethod
    def of(cls, dataset: Dataset, options: FitOptions, executor: JobExecutor) -> FitProblem:
        """For rows as they were read."""
        arranged = with_independent_duplicates(with_near_duplicates(dataset.merged()))
        mean_weight = float(arranged.weight.mean())
        if mean_weight != 1:
            arranged = replace(arranged, weight=arranged.weight / mean_weight)
        found_groups = dataset.groups is None and arranged.groups is not None
        return cls(arranged, options, executor, mean_weight, found_groups)

    @property
    def penalty(self) -> float | None:
        """The one that the options give, for rows of mean weight 1."""
        return None if self.options.penalty is None else self.options.penalty / self.mean_weight

    @property
    def loss(self) -> str:
        return self.options.loss_for(self.dataset.targets)

    @cached_property
    def input_scaling(self) -> Scaling:
        """The one that standardises the inputs of all the rows, without transforms."""
        return Scaling.for_inputs(self.dataset.inputs, self.dataset.weight)

    def standard_preprocessor(
        self, rows: Dataset, loss: str | None = None, link: Floats | None = None
    ) -> Preprocessor:
        """`Preprocessor.standard` for some or all of its rows. Candidates share the work on all."""
        inputs = self.input_scaling if rows is self.dataset else None
        return Preprocessor.standard(rows, loss, link, inputs)

    @cached_property
    def link(self) -> Floats:
        """The link under which networks learn: the logarithm for targets that span decades."""
        dataset = self.dataset
        link = links.for_loss(dataset.targets.n_outputs, self.loss)
        may_log = dataset.targets.classes is None and not self.options.is_linear
        if may_log and self.loss != "poisson" and len(dataset) >= _FEWEST_ROWS:
            link[:, links.LOGGED] = _span_decades(dataset.y)
        return link


def _span_decades(y: Floats) -> Floats:
    """For each target, whether it is positive and spans decades."""
    ordered = np.sort(y, axis=0)
    trimmed = 1 + int(_TRIMMED * len(y))
    low, median, high = ordered[[trimmed, len(y) // 2, -1 - trimmed]]
    wide = (high > _ABOVE_MEDIAN * median) & (median > _BELOW_MEDIAN * low)
    return np.asarray((ordered[0] > 0) & wide)
