"""CSV as flow meters, scripts and spreadsheets write it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from statistics import mode

import polars as pl

from flowtruth.common.limits import LONGEST_LINE, MOST_COLUMNS
from flowtruth.flows.columns import GROUND_TRUTH
from flowtruth.flows.write_table import unguard

SEPARATORS = ",;\t|"
SAMPLE_ROWS, SAMPLE_CHARACTERS = 60, 1 << 18
_NO_NUMBER = ("na", "n/a", "#n/a", "null", "none", "?", "-", "--", "#div/0!", "#num!", "#value!")
_SPACERS = "' \u00a0\u202f\u2019"  # between thousands
_FIGURES = rf"^[-+\u2212]?[\d.,]*\d[\d.,{_SPACERS}]*([eE][-+]?\d+)?$"
_ADDRESS = r"^\d+(\.\d+){3}$"
_EITHER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"


def _number(point: str, group: str) -> str:
    whole = rf"\d*|[1-9]\d{{0,2}}([{group}{_SPACERS}]\d{{3}})+"
    return rf"^[-+]?({whole})([{point}]\d*)?([eE][-+]?\d+)?$"


def check_columns(names: Sequence[str]) -> None:
    if len(names) > MOST_COLUMNS:
        raise ValueError(f"it has {len(names):,} columns, and the most is {MOST_COLUMNS:,}")
    if patterns := [name for name in names if re.fullmatch(r"\s*\^.*\$\s*", name)]:
        raise ValueError(f"Polars takes the column's name {patterns[0]!r} for a pattern; change it")


def read_csv(text: str) -> pl.DataFrame:
    """Titles above the header, empty rows, repeated headers and a row of totals are passed over."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    separator, skipped, header = _layout(_sample(text))
    check_columns(header)
    cells = _cells(text, separator, skipped, header)
    names = pl.select(_tidy(pl.lit(pl.Series(header)))).to_series().fill_null("").to_list()
    cells = pl.DataFrame(map(_tidied, cells))
    cells = cells.filter(~cells.select(pl.all_horizontal(pl.all().is_null())).to_series())
    cells = _without_headers(cells, names)
    if len(cells) and _ends_in_totals(cells):
        cells = cells.head(-1)
    cells.columns = _distinct(names)
    cells = cells[[c.name for c, name in zip(cells, names, strict=True) if name or c.count()]]
    return _typed(cells, separator)


def _tidied(column: pl.Series) -> pl.Series:
    """Most columns hold bare numbers, which is quicker to see than to tidy them."""
    if column.cast(pl.Float64, strict=False).count() == column.count():
        return column
    return column.to_frame().select(_tidy(pl.first()).alias(column.name)).to_series()


def _without_headers(cells: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """Files that were joined end to end repeat their header, perhaps with a byte-order mark."""
    repeats = pl.repeat(True, len(cells), eager=True)
    for column, name in zip(cells, names, strict=True):
        if name and repeats.any():
            repeats &= column.str.strip_chars_start("\ufeff ").eq_missing(name)
    return cells.filter(~repeats)


def _sample(text: str) -> str:
    """The first lines, whole: three at the least."""
    end = 0
    for number in range(4 * SAMPLE_ROWS):
        start, end = end, text.find("\n", end) + 1 or len(text)
        if end - start > LONGEST_LINE:
            raise ValueError(f"line {number + 1} is longer than {LONGEST_LINE:,} characters")
        if number >= 2 and end > SAMPLE_CHARACTERS:
            break
    return text[:end]


def _ends_in_totals(cells: pl.DataFrame) -> bool:
    """A spreadsheet's last row: a word that no row above has there, and sums."""
    (column, word), *sums = ((own, own[-1]) for own in cells if own[-1])
    return (
        bool(re.fullmatch(r"(?i)(grand )?(totals?|sum):?", word))
        and all(re.match(_FIGURES, cell) for _, cell in sums)
        and (column == word).sum() == 1
    )


def _rows(sample: str, separator: str) -> list[tuple[int, list[str]]]:
    """The first rows that hold anything, each with the number of lines up to its end."""
    reader = csv.reader(io.StringIO(sample), delimiter=separator, skipinitialspace=True)
    rows = ((reader.line_num, row) for row in reader if "".join(row).strip())
    try:
        return list(islice(rows, SAMPLE_ROWS))
    except csv.Error:
        return []


def _evenness(rows: list[tuple[int, list[str]]]) -> tuple[int, int]:
    widths = Counter(len(row) for _, row in rows if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _layout(sample: str) -> tuple[str, int, list[str]]:
    """The separator, the lines up to the end of the header, and the header."""
    separator = max(SEPARATORS, key=lambda candidate: _evenness(_rows(sample, candidate)))
    if not (rows := _rows(sample, separator)):
        raise ValueError("it is empty, or a quotation mark is never closed")
    filled = [[n for n, cell in enumerate(row) if cell.strip()] for _, row in rows]
    reach = mode(places[-1] for places in reversed(filled))
    most = mode(len(places) for places in reversed(filled))
    line, header = next(
        row
        for row, places in zip(rows, filled, strict=True)
        if (places[-1] >= reach - 1 and 2 * len(places) > most) or row is rows[-1]
    )
    numbers = [cell.strip() for cell in header if re.fullmatch(r"\s*-?[\d.,]+\s*", cell)]
    counted = [[str(n + first) for n in range(len(numbers))] for first in (0, 1)]
    if 2 * len(numbers) >= len(header) and numbers not in counted:
        raise ValueError(f"line {line} holds numbers where the columns' names should be; add them")
    spare = mode(len(row) for _, row in reversed(rows)) - len(header)
    if spare > 0 and reach >= len(header):
        raise ValueError(f"the rows have more values than line {line} has names; add the missing")
    return separator, line, header + [""] * spare


def _cells(text: str, separator: str, skipped: int, header: list[str]) -> pl.DataFrame:
    body = "".join(text.split("\n", skipped)[skipped:])
    schema = dict.fromkeys(map(str, range(len(header))), pl.String)
    if ' "' in body or '" ' in body:  # Polars takes no space round a quoted value
        body = re.sub(r' *("[^"]*(?:""[^"]*)*") *', r"\1", body)
    head = separator.join(schema) + "\n"
    try:
        cells = pl.read_csv((head + body).encode(), separator=separator, schema=schema)
    except pl.exceptions.PolarsError:
        _check_rows(body, separator, skipped, header)
        raise
    if body.count(separator) != len(cells) * (len(header) - 1) + _inside(cells, separator, body):
        _check_rows(body, separator, skipped, header)
    return cells


def _inside(cells: pl.DataFrame, separator: str, body: str) -> int:
    """How many separators are part of quoted values."""
    if '"' not in body:
        return 0
    return int(sum(cells.select(pl.all().str.count_matches(separator, literal=True).sum()).row(0)))


def _check_rows(body: str, separator: str, skipped: int, header: list[str]) -> None:
    """Name the first row with too many values or too few, since its others may be misplaced."""
    named = max(place for place, name in enumerate(header) if name.strip()) + 1
    rows, line = csv.reader(io.StringIO(body), delimiter=separator, strict=True), skipped + 1
    try:
        for row in rows:
            if not named <= len(row) <= len(header) and "".join(row).strip():
                raise ValueError(
                    f"line {line} has {len(row)} values, and the header has {named}; mend or "
                    "remove it, and put quotation marks round text that holds the separator"
                )
            line = skipped + rows.line_num + 1
    except csv.Error:
        raise ValueError(f"line {line} has a stray or unclosed quotation mark") from None


def _tidy(text: pl.Expr) -> pl.Expr:
    return unguard(text.str.strip_chars()).replace("", None)


def _distinct(names: list[str]) -> list[str]:
    """A repeated name is numbered, as pandas does it."""
    found: dict[str, None] = {}
    for place, name in enumerate(names):
        name = name or f"Unnamed: {place}"
        options = (f"{name}.{n}" if n else name for n in range(len(names) + 1))
        found[next(option for option in options if option not in found)] = None
    return list(found)


def _typed(cells: pl.DataFrame, separator: str) -> pl.DataFrame:
    free = [c for c in cells if c.name.lower() not in GROUND_TRUTH and not c.name.endswith("_hex")]
    figures = [values for column in free if (values := _figures(column)) is not None]
    plain = separator == "," and not any(c.str.contains(",", literal=True).any() for c in figures)
    point, group = (".", ",") if plain or _decimal_point(figures) else (",", ".")
    numbers = {column.name: _numbers(column, point, group) for column in figures}
    return cells.with_columns(numbers.get(column.name, _truths(column)) for column in free)


def _figures(column: pl.Series) -> pl.Series | None:
    """The column with null for the words that stand for no number, if the rest may be numbers."""
    if not len(odd := column.filter(column.cast(pl.Float64, strict=False).is_null()).drop_nulls()):
        return column if column.count() else None
    blank = odd.str.to_lowercase().is_in(_NO_NUMBER)
    if not (blank | odd.str.contains(_FIGURES)).all() or odd.str.contains(_ADDRESS).any():
        return None
    column = column.replace(odd.filter(blank).unique(), None)
    return column.str.replace("\u2212", "-", literal=True) if column.count() else None


def _decimal_point(columns: list[pl.Series]) -> bool:
    """Whether the file's decimal mark is the point, going by the numbers that leave no doubt."""
    votes, doubtful = [0, 0], None
    for column in columns:
        either = column.str.contains(_EITHER)
        point, comma = (column.str.contains(_number(*marks)) for marks in (".,", ",."))
        votes[0] += int((point & ~comma).sum())
        votes[1] += int((comma & ~point).sum())
        doubtful = doubtful or next(((column.name, v) for v in column.filter(either)), None)
    if doubtful and bool(votes[0]) == bool(votes[1]):
        raise ValueError(
            f"{doubtful[1]!r} in the column {doubtful[0]!r} may be a fraction or thousands; "
            "save the numbers with decimal points and no thousands separator"
        )
    return votes[0] >= votes[1]


def _numbers(column: pl.Series, point: str, group: str) -> pl.Series:
    """Codes with a zero in front stay text, and so does a column of other figures."""
    whole = column.cast(pl.Int64, strict=False)
    if whole.count() == column.count():
        return column if column.str.contains(r"^0\d").any() else whole
    numbers = column.cast(pl.Float64, strict=False)
    if point == "." and numbers.count() == column.count():
        return numbers
    local = column.str.contains(_number(point, group))
    bare = column.str.replace_all(rf"[{group}{_SPACERS}]", "").str.replace(",", ".")
    bare = bare.zip_with(local.fill_null(False), column)
    if bare.cast(pl.Float64, strict=False).count() < column.count():
        return column
    return _numbers(bare, ".", ",")


def _truths(column: pl.Series) -> pl.Series:
    if not column.count() or column.drop_nulls()[0].lower() not in ("true", "false"):
        return column
    lower = column.str.to_lowercase()
    return lower == "true" if lower.is_in(["true", "false"]).all() else column
