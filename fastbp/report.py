"""A table of results, for a terminal, a notebook, a paper or a file."""

from __future__ import annotations

import html
import io
import json
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING

from fastbp.archive import atomic_write

if TYPE_CHECKING:
    import pandas as pd

SUFFIXES = (".csv", ".json", ".md", ".tex", ".html", ".txt")

_MARKDOWN = str.maketrans({mark: "\\" + mark for mark in "\\`*_[]<>|$~&#"})
_LATEX = str.maketrans(
    {mark: "\\" + mark for mark in "&%$#_{}"}
    | {mark: f"{{{mark}}}" for mark in "[]*"}  # or they would be options of the line break before
    | {mark: f"${mark}$" for mark in "<>|"}
    | {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}", "–": "--", "μ": r"$\mu$"}
)


@dataclass(frozen=True, repr=False)
class Table:
    """Rows of named values, with a title above and notes below.

    None and NaN show as a dash. The forms made for reading round to four digits; the DataFrame,
    CSV and JSON keep every digit. Text stays text in each form, whatever marks it holds.
    """

    rows: list[dict[str, object]]
    title: str = ""
    notes: Sequence[str] = ()

    def __str__(self) -> str:
        return "\n".join(filter(None, [self.title, self._grid("simple"), *self.notes]))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        title = self.title and f"<p><b>{html.escape(self.title)}</b></p>"
        notes = [f"<p><small>{html.escape(note)}</small></p>" for note in self.notes]
        return "\n".join(filter(None, [title, self._grid("unsafehtml", html.escape), *notes]))

    def to_frame(self) -> pd.DataFrame:
        """The rows as a pandas DataFrame."""
        import pandas as pd

        return pd.DataFrame(self.rows)

    def to_markdown(self) -> str:
        """A pipe table between its title and notes."""
        title = self.title and f"**{_markdown(self.title)}**"
        blocks = [title, self._grid("pipe", _markdown), *map(_markdown, self.notes)]
        return "\n\n".join(filter(None, blocks))

    def to_latex(self) -> str:
        """A `table` environment that needs no package; title and notes are its caption."""
        lines = [r"\begin{table}", r"\centering", self._grid("latex_raw", _latex)]
        title = self.title and self.title.removesuffix(".") + "."
        if caption := " ".join([title, *self.notes]).strip():
            lines.append(rf"\caption{{{_latex(caption)}}}")
        return "\n".join([*lines, r"\end{table}"])

    def to_csv(self) -> str:
        """The rows alone, as CSV."""
        from fastbp.tables import write_csv

        text = io.StringIO()
        write_csv(self.to_frame(), text)
        return text.getvalue()

    def to_json(self) -> str:
        """An object with the title, the notes and the rows; NaN and infinity become null."""
        rows = [{name: _json_value(value) for name, value in row.items()} for row in self.rows]
        return json.dumps({"title": self.title, "notes": list(self.notes), "rows": rows}, indent=1)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the form that the extension names: .csv, .json, .md, .tex, .html or .txt."""
        render = {
            ".csv": self.to_csv,
            ".json": self.to_json,
            ".md": self.to_markdown,
            ".tex": self.to_latex,
            ".html": lambda: '<!doctype html><meta charset="utf-8">\n' + self._repr_html_(),
            ".txt": self.__str__,
        }[output_suffix(path)]
        write_text(path, render())

    def _grid(self, style: str, escape: Callable[[str], str] = str) -> str:
        from tabulate import tabulate

        names = list(dict.fromkeys(name for row in self.rows for name in row))
        values = [[row.get(name) for name in names] for row in self.rows]
        is_text = [any(isinstance(v, str) for v in column) for column in zip(*values, strict=True)]
        return tabulate(
            [[escape(format_value(value)) for value in row] for row in values],
            headers=[escape(format_value(name)) for name in names],
            tablefmt=style,
            colalign=["left" if text else "right" for text in is_text],
            disable_numparse=True,
        )


def output_suffix(path: str | os.PathLike[str], allowed: Sequence[str] = SUFFIXES) -> str:
    """The extension of a file to write, checked so that a long run can refuse it beforehand."""
    path = Path(path)
    if path.suffix.lower() not in allowed:
        raise ValueError(f"cannot write {str(path)!r}: its name must end in {', '.join(allowed)}")
    if not path.parent.is_dir():
        raise ValueError(f"cannot write {str(path)!r}: there is no folder {str(path.parent)!r}")
    return path.suffix.lower()


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Write UTF-8 text atomically, ending in a newline."""
    with atomic_write(path) as file:
        file.write(text.removesuffix("\n").encode() + b"\n")


def format_value(value: object) -> str:
    """A cell as people read it: four significant digits, but large numbers in full."""
    if value is None or (isinstance(value, Real) and math.isnan(value)):
        return "–"
    if isinstance(value, Real) and not isinstance(value, Integral):
        return f"{value:.0f}" if 1e3 <= math.fabs(value) < 1e12 else f"{value:.4g}"
    return " ".join(str(value).split())


def _markdown(text: str) -> str:
    return format_value(text).translate(_MARKDOWN)


def _latex(text: str) -> str:
    return format_value(text).translate(_LATEX)


def _json_value(value: object) -> object:
    value = value.item() if hasattr(value, "item") else value  # a NumPy scalar
    return None if isinstance(value, float) and not math.isfinite(value) else value
