"""All that stands between a user's table and a network."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastbp._checks import Floats
from fastbp.data.columns import Columns
from fastbp.data.dataset import Dataset
from fastbp.data.encoding import HIGH, LOW, UNIT, Encoding
from fastbp.data.targets import Targets
from fastbp.engine.records import Units
from fastbp.network.network import Network
from fastbp.network.rows import Rows
from fastbp.preprocessing import link as links
from fastbp.preprocessing.scaling import Scaling


@dataclass(frozen=True, eq=False)
class Preprocessor:
    """A table's `columns` give cells, their `encoding` gives inputs, and those are scaled.

    The network's outputs are scaled back, and go through the `link` to give the `targets`.
    The preprocessor of many models has a first axis over them in each of its `arrays`.
    """

    columns: Columns
    targets: Targets
    inputs: Scaling
    outputs: Scaling
    encoding: Encoding
    link: Floats

    @classmethod
    def plain(
        cls, columns: Columns, targets: Targets, inputs: Scaling, outputs: Scaling
    ) -> Preprocessor:
        """One with those scalings, and without transforms or a link."""
        models = inputs.centre.shape[:-1]
        encoding = columns.encoding
        if models:
            encoding = replace(encoding, transforms=np.tile(encoding.transforms, (*models, 1, 1)))
        link = np.tile(links.DIRECT, (*models, targets.n_outputs, 1))
        return cls(columns, targets, inputs, outputs, encoding, link)

    @classmethod
    def standard(
        cls,
        dataset: Dataset,
        loss: str | None = None,
        link: Floats | None = None,
        inputs: Scaling | None = None,
    ) -> Preprocessor:
        """One that standardises the inputs, and the targets of a regression, after any `link`."""
        columns = dataset.columns
        link = links.for_loss(dataset.targets.n_outputs, loss) if link is None else link
        inputs = inputs or Scaling.for_inputs(dataset.inputs, dataset.weight)
        outputs = output_scaling(dataset, loss, link)
        return cls(columns, dataset.targets, inputs, outputs, dataset.encoding, link)

    @classmethod
    def bare(cls, network: Network) -> Preprocessor:
        """One that changes nothing, for a network that reads numbers as they are."""
        n = network.n_inputs
        m = network.n_outputs
        return cls.plain(Columns(n), Targets(m), Scaling.identity(n), Scaling.identity(m))

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Pickles of releases up to 0.2.0 have no encoding."""
        vars(self).update(state if "encoding" in state else vars(self.plain(**state)))

    @property
    def arrays(self) -> tuple[Floats, ...]:
        """All that differs between the models of groups."""
        return (
            self.inputs.centre,
            self.inputs.scale,
            self.outputs.centre,
            self.outputs.scale,
            self.encoding.transforms,
            self.link,
        )

    def with_arrays(self, *arrays: Floats) -> Preprocessor:
        """A copy with other `arrays`."""
        inputs = Scaling(*arrays[:2])
        outputs = Scaling(*arrays[2:4])
        encoding = replace(self.encoding, transforms=arrays[4])
        return Preprocessor(self.columns, self.targets, inputs, outputs, encoding, arrays[5])

    def with_transforms(self, transforms: Floats, rows: Rows) -> Preprocessor:
        """A copy with those transforms, and the inputs standardised afresh on those rows."""
        encoding = replace(self.encoding, transforms=transforms)
        inputs = Scaling.for_inputs(encoding.expand(rows.X), rows.weight)
        return replace(self, encoding=encoding, inputs=inputs)

    @property
    def units(self) -> Units:
        """The encoding and the scalings, as the engine takes them."""
        arrays = self.inputs.centre, self.inputs.divisor, self.outputs.centre, self.outputs.scale
        copies = (np.array(array, np.float64, order="C") for array in arrays)
        return Units(self.encoding, self.columns.complete, *copies)

    @property
    def is_direct(self) -> bool:
        """Whether the link changes nothing."""
        return bool((self.link == links.DIRECT).all())

    def scaled_inputs(self, cells: Floats) -> Floats:
        """What the network reads for those rows, as ``(rows, n_inputs)``."""
        return self.inputs.apply(self.encoding.expand(cells))

    def scaled_targets(self, y: Floats, loss: str | None) -> Floats:
        """The targets as the loss reads them. Poisson's takes the logarithm itself."""
        if loss == "poisson":
            return y / links.exp(self.outputs.centre)
        return self.outputs.apply(links.to_network(self.link, y))

    def scaled(self, rows: Rows, loss: str | None = None) -> Rows:
        """Rows of cells and targets, as the network trains on them."""
        return Rows(self.scaled_inputs(rows.X), self.scaled_targets(rows.y, loss), rows.weight)

    def in_user_units(self, outputs: Floats) -> Floats:
        """The network's outputs, scaled back and through the link."""
        return links.to_user(self.link, outputs * self.outputs.scale + self.outputs.centre)

    def check(self, network: Network) -> None:
        """Raise ValueError unless every part fits `network`."""
        columns = self.columns
        targets = self.targets
        transforms = self.encoding.transforms
        sides = ((self.inputs, network.n_inputs), (self.outputs, network.n_outputs))
        fits = (
            (self.encoding.n_inputs, targets.n_outputs) == (network.n_inputs, network.n_outputs)
            and all(s.centre.shape == s.scale.shape == (size,) for s, size in sides)
            and all(p.names is None or len(p.names) == p.count for p in (columns, targets))
            and all(0 <= j < columns.count and values for j, values in columns.categories.items())
            and transforms.shape == (len(columns.sources), 4)
            and (transforms[:, LOW] <= transforms[:, HIGH]).all()
            and (transforms[:, UNIT] >= 0).all()
            and self.link.shape == (network.n_outputs, 3)
            and (self.link[:, links.LEAST] <= self.link[:, links.MOST]).all()
            and (targets.count == 1 or not targets.flat)
            and (targets.classes is None or len(targets.classes) >= 2)
            and (targets.classes is None or targets.output == network.output)
        )
        if not fits:
            raise ValueError("the columns, labels or scaling do not fit the network")


def output_scaling(dataset: Dataset, loss: str | None, link: Floats) -> Scaling:
    """The scaling under which a network learns the dataset's targets, after the `link`."""
    if dataset.targets.classes is not None:
        return Scaling.identity(dataset.targets.n_outputs)
    if loss == "poisson":
        mean = Scaling.standard(dataset.y, dataset.weight).centre
        if dataset.y.min() < 0 or not mean.all():
            raise ValueError("the Poisson loss needs targets of 0 or more, and not all 0")
        return Scaling(links.log(mean), np.ones_like(mean))
    y = links.to_network(link, dataset.y)
    if loss in ("absolute", "quantile"):  # which an outlier must not sway
        winsorised = y.clip(*np.quantile(y, [0.05, 0.95], axis=0))
        robust = Scaling.standard(winsorised, dataset.weight)
        if robust.scale.all():
            return robust
    return Scaling.standard(y, dataset.weight)
