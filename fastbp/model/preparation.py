"""All that stands between a user's table and a network."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastbp._checks import Floats
from fastbp.engine.records import Units
from fastbp.model import link as links
from fastbp.model.columns import Columns
from fastbp.model.encoding import HIGH, LOW, UNIT, Encoding
from fastbp.model.network import Network
from fastbp.model.rows import Rows
from fastbp.model.scaling import Scaling
from fastbp.model.targets import Targets


@dataclass(frozen=True, eq=False)
class Preparation:
    """A table's `columns` give cells, their `encoding` gives inputs, and those are scaled.

    The network's outputs are scaled back, and go through the `link` to give the `targets`.
    The preparation of many models has a first axis over them in each of its `arrays`.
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
    ) -> Preparation:
        """Without bends or a link."""
        models, encoding = inputs.centre.shape[:-1], columns.encoding
        if models:
            encoding = replace(encoding, bends=np.tile(encoding.bends, (*models, 1, 1)))
        link = np.tile(links.DIRECT, (*models, targets.n_outputs, 1))
        return cls(columns, targets, inputs, outputs, encoding, link)

    @classmethod
    def bare(cls, network: Network) -> Preparation:
        n, m = network.n_inputs, network.n_outputs
        return cls.plain(Columns(n), Targets(m), Scaling.identity(n), Scaling.identity(m))

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Pickles of releases up to 0.2.0 have no encoding."""
        vars(self).update(state if "encoding" in state else vars(self.plain(**state)))

    @property
    def arrays(self) -> tuple[Floats, ...]:
        """All that differs between the models of groups."""
        inputs, outputs = self.inputs, self.outputs
        return (
            inputs.centre,
            inputs.scale,
            outputs.centre,
            outputs.scale,
            self.encoding.bends,
            self.link,
        )

    def with_arrays(self, *arrays: Floats) -> Preparation:
        inputs, outputs = Scaling(*arrays[:2]), Scaling(*arrays[2:4])
        encoding = replace(self.encoding, bends=arrays[4])
        return Preparation(self.columns, self.targets, inputs, outputs, encoding, arrays[5])

    def with_bends(self, bends: Floats, rows: Rows) -> Preparation:
        """And with the inputs standardised afresh, on those rows of cells."""
        encoding = replace(self.encoding, bends=bends)
        inputs = Scaling.for_inputs(encoding.expand(rows.X), rows.weight)
        return replace(self, encoding=encoding, inputs=inputs)

    @property
    def units(self) -> Units:
        inputs, outputs = self.inputs, self.outputs
        arrays = inputs.centre, inputs.divisor, outputs.centre, outputs.scale
        copies = (np.array(array, np.float64, order="C") for array in arrays)
        return Units(self.encoding, self.columns.complete, *copies)

    @property
    def is_direct(self) -> bool:
        return bool((self.link == links.DIRECT).all())

    def scaled_inputs(self, cells: Floats) -> Floats:
        return self.inputs.apply(self.encoding.expand(cells))

    def scaled_targets(self, y: Floats, loss: str | None) -> Floats:
        """As the loss reads them. Poisson's takes the logarithm itself."""
        if loss == "poisson":
            return y / links.exp(self.outputs.centre)
        return self.outputs.apply(links.to_network(self.link, y))

    def scaled(self, rows: Rows, loss: str | None = None) -> Rows:
        return Rows(self.scaled_inputs(rows.X), self.scaled_targets(rows.y, loss), rows.weight)

    def in_user_units(self, outputs: Floats) -> Floats:
        return links.to_user(self.link, outputs * self.outputs.scale + self.outputs.centre)

    def check(self, network: Network) -> None:
        """Raise ValueError unless every part fits `network`."""
        columns, targets, bends = self.columns, self.targets, self.encoding.bends
        sides = ((self.inputs, network.n_inputs), (self.outputs, network.n_outputs))
        fits = (
            (self.encoding.n_inputs, targets.n_outputs) == (network.n_inputs, network.n_outputs)
            and all(s.centre.shape == s.scale.shape == (size,) for s, size in sides)
            and all(p.names is None or len(p.names) == p.count for p in (columns, targets))
            and all(0 <= j < columns.count and values for j, values in columns.categories.items())
            and bends.shape == (len(columns.sources), 4)
            and (bends[:, LOW] <= bends[:, HIGH]).all()
            and (bends[:, UNIT] >= 0).all()
            and self.link.shape == (network.n_outputs, 3)
            and (self.link[:, links.LEAST] <= self.link[:, links.MOST]).all()
            and (targets.count == 1 or not targets.flat)
            and (targets.classes is None or len(targets.classes) >= 2)
            and (targets.classes is None or targets.output == network.output)
        )
        if not fits:
            raise ValueError("the columns, labels or scaling do not fit the network")
