"""Values as text for people, Markdown, LaTeX and JSON."""

import json
import math
from numbers import Integral, Real
from typing import Any

from fastbp.files.characters import visible

_MARKDOWN = str.maketrans({mark: "\\" + mark for mark in "\\`*_[]<>|$~&#"})
_LATEX = str.maketrans(
    {mark: "\\" + mark for mark in "&%$#_{}"}
    | {mark: f"{{{mark}}}" for mark in "[]*"}  # or they would be options of the line break before
    | {mark: f"${mark}$" for mark in "<>|"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\^{}",
        "~": r"\~{}",
        "–": "--",
    }
    | {"μ": r"$\mu$", "≤": r"$\le$", "≥": r"$\ge$"}
)


def json_text(value: object) -> str:
    """Strict JSON: NaN and infinity become null."""
    return json.dumps(_json_value(value), indent=1)


def format_value(value: object) -> str:
    """A cell as people read it: four significant digits, but large numbers in full."""
    if value is None or (isinstance(value, Real) and math.isnan(value)):
        return "–"
    if isinstance(value, Real) and not isinstance(value, Integral):
        return f"{value:.0f}" if 1e3 <= math.fabs(value) < 1e12 else f"{value:.4g}"
    return visible(" ".join(str(value).split()))


def as_markdown(text: str) -> str:
    return format_value(text).translate(_MARKDOWN)


def as_latex(text: str) -> str:
    return format_value(text).translate(_LATEX)


def _json_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _json_value(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_json_value(item) for item in value]
    if hasattr(value, "tolist"):  # a NumPy array or scalar
        return _json_value(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value
