"""What Python must know of each loss. The arithmetic is in fastbp/engine/losses."""

from fastbp import _checks
from fastbp.model.activations import UNITS

# The output units that each loss can score. The first loss that suits a network is its default.
LOSSES = {
    "squared": tuple(UNITS),
    "cross-entropy": ("logistic", "softmax"),
}


def check_loss(loss: str | None, output: str) -> str:
    suited = [name for name, outputs in LOSSES.items() if output in outputs]
    loss = suited[0] if loss is None else _checks.choice("loss", loss, LOSSES)
    if loss not in suited:
        raise ValueError(
            f"a {output} output needs the {' or '.join(suited)} loss; {loss} needs a "
            f"{' or '.join(LOSSES[loss])} output"
        )
    return loss
