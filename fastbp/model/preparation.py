"""All that stands between a user's table and a network."""

from __future__ import annotations

from dataclasses import dataclass

from fastbp.model.columns import Columns
from fastbp.model.network import Network
from fastbp.model.rows import Rows
from fastbp.model.scaling import Scaling
from fastbp.model.targets import Targets


@dataclass(frozen=True, eq=False)
class Preparation:
    """The encodings of the columns and the targets, and the scaling of each."""

    columns: Columns
    targets: Targets
    inputs: Scaling
    outputs: Scaling

    @classmethod
    def bare(cls, network: Network) -> Preparation:
        n, m = network.n_inputs, network.n_outputs
        return cls(Columns(n), Targets(m), Scaling.identity(n), Scaling.identity(m))

    def scaled(self, rows: Rows) -> Rows:
        return Rows(self.inputs.apply(rows.X), self.outputs.apply(rows.y), rows.weight)

    def check(self, network: Network) -> None:
        """Raise ValueError unless every part fits `network`."""
        columns, targets = self.columns, self.targets
        sides = ((self.inputs, network.n_inputs), (self.outputs, network.n_outputs))
        fits = (
            (columns.n_inputs, targets.n_outputs) == (network.n_inputs, network.n_outputs)
            and all(s.centre.shape == s.scale.shape == (size,) for s, size in sides)
            and all(p.names is None or len(p.names) == p.count for p in (columns, targets))
            and all(0 <= j < columns.count and values for j, values in columns.categories.items())
            and (targets.count == 1 or not targets.flat)
            and (targets.classes is None or len(targets.classes) >= 2)
            and (targets.classes is None or targets.output == network.output)
        )
        if not fits:
            raise ValueError("the columns, labels or scaling do not fit the network")
