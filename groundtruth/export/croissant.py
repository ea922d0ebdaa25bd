"""Metadata in MLCommons' Croissant format, version 1.0."""

import datetime
import re
from collections.abc import Sequence
from typing import Any

import polars as pl

from flowtruth.groundtruth.export.card import CARD
from flowtruth.groundtruth.export.description import About, Exported, Written

CROISSANT = "croissant.json"
FORMAT_VERSION, VERSION_PREFIX = 1, "flowtruth/"
Node = dict[str, Any]

_TERMS = (
    *("citeAs", "column", "equivalentProperty", "extract", "field", "fileObject", "fileProperty"),
    *("fileSet", "format", "includes", "isLiveDataset", "jsonPath", "key", "md5", "parentField"),
    *("path", "recordSet", "references", "regex", "repeated", "replace", "samplingRate"),
    *("separator", "source", "subField", "transform"),
)
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    **{term: f"cr:{term}" for term in _TERMS},
}
_SPLITS = {"train": "cr:TrainingSplit", "test": "cr:TestSplit"}


def _named(kind: str, identifier: str, name: str | None = None) -> Node:
    return {"@type": kind, "@id": identifier, "name": name or identifier}


def _file(file: Written) -> Node:
    return _named("cr:FileObject", file.name) | {
        "contentUrl": file.name,
        "contentSize": f"{file.size} B",
        "encodingFormat": file.format.media_type,
        "sha256": file.sha256,
    }


def _field(records: str, file: Written, column: str, kind: pl.DataType) -> Node:
    node = _named("cr:Field", f"{records}/{re.sub(r'[^A-Za-z0-9_]', '_', column)}")
    if isinstance(kind, pl.List) and file.format.media_type != "text/csv":  # there it is JSON text
        node["repeated"], kind = True, kind.inner  # type: ignore[assignment]
    numeric = "Integer" if kind.is_integer() else "Float" if kind.is_float() else None
    node["dataType"] = f"sc:{numeric or ('Boolean' if kind == pl.Boolean else 'Text')}"
    node["source"] = {"fileObject": {"@id": file.name}, "extract": {"column": column}}
    if column == "split":
        node["references"] = {"field": {"@id": "splits/name"}}
    return node


def _records(file: Written, columns: pl.Schema) -> Node:
    name = f"{file.split}_{file.format.name}"
    fields = [_field(name, file, column, kind) for column, kind in columns.items()]
    key = {"key": {"@id": f"{name}/flow_id"}} if "flow_id" in columns else {}
    return _named("cr:RecordSet", name) | key | {"field": fields}


def _splits(exported: Exported) -> Node:
    return _named("cr:RecordSet", "splits") | {
        "dataType": "cr:Split",
        "key": {"@id": "splits/name"},
        "field": [
            _named("cr:Field", f"splits/{name}") | {"dataType": "sc:Text"}
            for name in ("name", "url")
        ],
        "data": [
            {"splits/name": name, "splits/url": url}
            for name, url in _SPLITS.items()
            if exported.runs(name)
        ],
    }


def croissant(exported: Exported, about: About, files: Sequence[Written]) -> Node:
    """The specification requires a licence, a creator and a URL, so a missing one says so."""
    licence = about.license or "not given"
    return {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "schemaVersion": f"{VERSION_PREFIX}{FORMAT_VERSION}",
        "name": about.name,
        "description": " ".join([exported.summary(), *exported.treatment()]),
        "license": licence if "://" in licence else {"@type": "sc:CreativeWork", "name": licence},
        "url": about.url or CARD,
        "creator": {"@type": "sc:Organization", "name": about.creator or "not given"},
        "datePublished": datetime.date.today().isoformat(),
        "version": "1.0.0",
        "keywords": ["network traffic", "traffic classification"],
        "distribution": [_file(file) for file in files],
        "recordSet": [_splits(exported), *(_records(f, f.columns) for f in files if f.columns)],
    }
