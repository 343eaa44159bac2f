"""Tables of results, for a terminal, a notebook, a paper or a file."""

from __future__ import annotations

import abc
import html
import io
import json
import math
import os
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastbp.archive import atomic_write

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]

SUFFIXES = (".csv", ".json", ".md", ".tex", ".html", ".txt")

_NOTE_WIDTH = 100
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


class Report(abc.ABC):
    """A result that can be shown, and saved in several forms."""

    @abc.abstractmethod
    def tables(self) -> list[Table]:
        """What a reader is shown."""

    @abc.abstractmethod
    def rows_of_data(self) -> list[Row]:
        """What a program is given."""

    def __repr__(self) -> str:
        return "\n\n".join(table._text() for table in self.tables())

    def _repr_html_(self) -> str:
        return "\n".join(table._html() for table in self.tables())

    def to_markdown(self) -> str:
        """Pipe tables, each between its title and notes."""
        return "\n\n".join(table._markdown() for table in self.tables())

    def to_latex(self) -> str:
        """`table` environments that need no package; title and notes are their captions."""
        return "\n\n".join(table._latex() for table in self.tables())

    def to_frame(self) -> pd.DataFrame:
        """The data as a pandas DataFrame."""
        import pandas as pd

        return pd.DataFrame(self.rows_of_data())

    def to_csv(self) -> str:
        """The data as CSV."""
        from fastbp.tables import write_csv

        text = io.StringIO()
        write_csv(self.to_frame(), text)
        return text.getvalue()

    def to_json(self) -> str:
        """The data as a list of objects."""
        return json_text(self.rows_of_data())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the form that the extension names: .csv, .json, .md, .tex, .html or .txt."""
        render = {
            ".csv": self.to_csv,
            ".json": self.to_json,
            ".md": self.to_markdown,
            ".tex": self.to_latex,
            ".html": lambda: '<!doctype html><meta charset="utf-8">\n' + self._repr_html_(),
            ".txt": self.__repr__,
        }[output_suffix(path)]
        write_text(path, render())


@dataclass(frozen=True, repr=False)
class Table(Report):
    """Rows of named values, with a title above and notes below.

    None and NaN show as a dash. The forms made for reading round to four digits; the DataFrame,
    CSV and JSON keep every digit. Text stays text in each form, whatever marks it holds.
    """

    rows: list[Row]
    title: str = ""
    notes: Sequence[str] = ()

    def tables(self) -> list[Table]:
        return [self]

    def rows_of_data(self) -> list[Row]:
        return self.rows

    def _text(self) -> str:
        notes = [textwrap.fill(note, _NOTE_WIDTH, break_on_hyphens=False) for note in self.notes]
        return "\n".join(filter(None, [self.title, self._grid("simple"), *notes]))

    def _html(self) -> str:
        title = self.title and f"<p><b>{html.escape(self.title)}</b></p>"
        notes = [f"<p><small>{html.escape(note)}</small></p>" for note in self.notes]
        return "\n".join(filter(None, [title, self._grid("unsafehtml", html.escape), *notes]))

    def _markdown(self) -> str:
        title = self.title and f"**{_as_markdown(self.title)}**"
        blocks = [title, self._grid("pipe", _as_markdown), *map(_as_markdown, self.notes)]
        return "\n\n".join(filter(None, blocks))

    def _latex(self) -> str:
        lines = [r"\begin{table}", r"\centering", self._grid("latex_raw", _as_latex)]
        title = self.title and self.title.removesuffix(".") + "."
        if caption := " ".join([title, *self.notes]).strip():
            lines.append(rf"\caption{{{_as_latex(caption)}}}")
        return "\n".join([*lines, r"\end{table}"])

    def _grid(self, style: str, escape: Callable[[str], str] = str) -> str:
        from tabulate import tabulate

        names = list(dict.fromkeys(name for row in self.rows for name in row))
        values = [[row.get(name) for name in names] for row in self.rows]
        is_text = [
            any(isinstance(v, str) and v for v in column) for column in zip(*values, strict=True)
        ]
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


def json_text(value: object) -> str:
    """Strict JSON: NaN and infinity become null."""
    return json.dumps(_json_value(value), indent=1)


def format_value(value: object) -> str:
    """A cell as people read it: four significant digits, but large numbers in full."""
    if value is None or (isinstance(value, Real) and math.isnan(value)):
        return "–"
    if isinstance(value, Real) and not isinstance(value, Integral):
        return f"{value:.0f}" if 1e3 <= math.fabs(value) < 1e12 else f"{value:.4g}"
    return " ".join(str(value).split())


def _as_markdown(text: str) -> str:
    return format_value(text).translate(_MARKDOWN)


def _as_latex(text: str) -> str:
    return format_value(text).translate(_LATEX)


def _json_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _json_value(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_json_value(item) for item in value]
    if hasattr(value, "tolist"):  # a NumPy array or scalar
        return _json_value(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value
