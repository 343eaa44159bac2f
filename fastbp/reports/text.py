"""Values as text for people, Markdown, LaTeX and JSON."""

import json
import math
import unicodedata
from collections import Counter
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

from fastbp.files.characters import visible

_MARKDOWN = str.maketrans({mark: "\\" + mark for mark in "\\`*_[]<>|$~&#"})
_GREEK = {
    letter: unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA").lower()
    for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
}
_SYMBOLS = (
    {letter: name.title() if letter.isupper() else name for letter, name in _GREEK.items()}
    | {"≤": "le", "≥": "ge", "≈": "approx", "∞": "infty", "×": "times", "·": "cdot"}
    | {"†": "dagger", "∇": "nabla", "→": "to"}
)
_LATEX = str.maketrans(
    {mark: "\\" + mark for mark in "&%$#_{}"}
    | {mark: f"{{{mark}}}" for mark in "[]*"}  # or they would be options of the line break before
    | {mark: f"${mark}$" for mark in "<>|"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\^{}",
        "~": r"\~{}",
        "–": "--",
        "−": "$-$",
    }
    | {mark: f"$\\{name}$" for mark, name in _SYMBOLS.items()}
    | {mark: f"$_{digit}$" for digit, mark in enumerate("₀₁₂₃₄₅₆₇₈₉")}
    | {"²": "$^2$"}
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


def distinct(labels: Iterable[str]) -> list[str]:
    """With a number after each label that repeats an earlier one: bbp, bbp #2."""
    taken: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for label in labels:
        unique = label
        while unique in taken:
            repeats[label] += 1
            unique = f"{label} #{repeats[label] + 1}"
        taken[unique] = None
    return list(taken)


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
