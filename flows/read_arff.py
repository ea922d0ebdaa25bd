"""ARFF, as Weka and other programs write it."""

import re

import polars as pl

from flowtruth.flows.read_csv import check_columns

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"(?im)^[ \t]*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\w+|{{)")
_VALUE = rf" *(?:{_QUOTED}) *[,\t]|[^,\t]*[,\t]"
_COMMENTED = rf"""^((?:{_QUOTED}|[^%'"])*)%.*"""
_ESCAPES = {"\\\\": "\\", "\\'": "'", '\\"': '"', "\\%": "%", "\\n": "\n", "\\r": "\r", "\\t": "\t"}


def read_arff(text: str) -> pl.DataFrame:
    if not (data := re.search(r"(?im)^[ \t]*@data\b.*$", text)) or not (
        attributes := _ATTRIBUTE.findall(text, 0, data.start())
    ):
        raise ValueError("it needs @attribute lines and then @data")
    names = pl.select(_text(pl.lit(pl.Series([name for name, _ in attributes])))).to_series()
    check_columns(names.to_list())
    if names.is_duplicated().any():
        raise ValueError(f"it has two attributes {names.filter(names.is_duplicated())[0]!r}")
    values = _values(_rows(text[data.end() :]), len(attributes))
    texts = pl.DataFrame(values.list.get(index).alias(name) for index, name in enumerate(names))
    texts = texts.select(_text(pl.all().str.strip_chars(", \t")).name.keep())
    return texts.with_columns(
        _as_numbers(texts[name])
        for name, (_, kind) in zip(names, attributes, strict=True)
        if kind.lower() in ("numeric", "real", "integer")
    )


def _rows(body: str) -> pl.Series:
    lines = pl.Series(body.split("\n"))
    if "%" in body:
        lines = lines.str.replace(_COMMENTED, "${1}")
    if "\t" in body:
        lines = lines.str.replace_all(r"\t*,\t+|\t+,", ",")
    lines = lines.str.strip_chars().str.strip_chars_end(", \t")
    if lines.str.starts_with("{").any():
        raise ValueError("its rows are sparse; write them out with Weka's SparseToNonSparse filter")
    return lines.filter(lines != "")


def _values(rows: pl.Series, width: int) -> pl.Series:
    values = (rows + ",").str.extract_all(_VALUE)
    if len(uneven := (values.list.len() != width).arg_true()):
        raise ValueError(f"row {uneven[0] + 1} does not have {width} values")
    return values


def _text(value: pl.Expr) -> pl.Expr:
    inner = value.str.slice(1).str.head(-1).str.replace_many(_ESCAPES)
    return pl.when(value.str.contains("^['\"]")).then(inner).when(value != "?").then(value)


def _as_numbers(texts: pl.Series) -> pl.Series:
    whole = texts.cast(pl.Int64, strict=False)
    if whole.count() == texts.count():
        return whole
    numbers = texts.cast(pl.Float64, strict=False)
    if len(rows := (numbers.is_null() & (texts != "")).arg_true()):
        raise ValueError(
            f"row {rows[0] + 1}: {texts.name} is numeric, but holds {texts[rows[0]]!r}"
        )
    return numbers
