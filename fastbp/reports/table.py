"""Tables of results, for a terminal, a notebook, a paper or a file."""

from __future__ import annotations

import abc
import html
import os
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from fastbp.files.characters import printable, visible
from fastbp.files.outputs import output_suffix, write_text
from fastbp.files.table_writer import csv_text
from fastbp.reports.text import as_latex, as_markdown, format_value, json_text

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]

REPORT_SUFFIXES = (".csv", ".json", ".md", ".tex", ".html", ".txt")

_NOTE_WIDTH = 100


class Report(abc.ABC):
    """A result that can be shown, and saved in several forms."""

    @abc.abstractmethod
    def tables(self) -> list[Table]:
        """What a reader is shown."""

    @abc.abstractmethod
    def rows_of_data(self) -> list[Row]:
        """What a program is given."""

    def __repr__(self) -> str:
        return printable(self._as_text())

    def _as_text(self) -> str:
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

        return csv_text(self.to_frame())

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
            ".txt": self._as_text,
        }[output_suffix(path, REPORT_SUFFIXES)]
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

    def __post_init__(self) -> None:
        vars(self).update(title=visible(self.title), notes=list(map(visible, self.notes)))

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
        title = self.title and f"**{as_markdown(self.title)}**"
        blocks = [title, self._grid("pipe", as_markdown), *map(as_markdown, self.notes)]
        return "\n\n".join(filter(None, blocks))

    def _latex(self) -> str:
        lines = [r"\begin{table}", r"\centering", self._grid("latex_raw", as_latex)]
        title = self.title and self.title.removesuffix(".") + "."
        if caption := " ".join([title, *self.notes]).strip():
            lines.append(rf"\caption{{{as_latex(caption)}}}")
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
