"""A table as LaTeX, to `\\input` in a paper that loads booktabs."""

from collections.abc import Sequence

from flowtruth.common.page import Table
from flowtruth.common.wording import ABSENT, printable

_ESCAPES = str.maketrans(
    {
        **{letter: f"\\{letter}" for letter in "&%$#_{}"},
        **{letter: f"{{{letter}}}" for letter in "[*"},  # which would be read as part of a \\
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        ABSENT: "--",
        "\N{PLUS-MINUS SIGN}": r"$\pm$",
    }
)


def _text(cell: str) -> str:
    return printable(cell).translate(_ESCAPES)


def _row(cells: Sequence[str]) -> str:
    return " & ".join(map(_text, cells)) + r" \\"


def tabular(table: Table, notes: Sequence[str] = ()) -> str:
    """Each note is a line under the table, so that a warning cannot be left behind."""
    columns = len(table.head)
    lines = [
        rf"\begin{{tabular}}{{{'l' * table.labels}{'r' * (columns - table.labels)}}}",
        r"\toprule",
        _row(table.head),
        r"\midrule",
        *map(_row, table.rows),
        r"\bottomrule",
        *(rf"\multicolumn{{{columns}}}{{l}}{{\footnotesize {_text(note)}}} \\" for note in notes),
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"
