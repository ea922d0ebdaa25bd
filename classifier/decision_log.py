"""Each change in a flow's class or mark, written as a line of JSON once the switches have it."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import polars as pl

from flowtruth.classifier.policy import Treatment
from flowtruth.flows.meter import Endpoints

SCHEMA = pl.Schema(
    {
        "time_ns": pl.Int64,
        "confirmed_ns": pl.Int64,
        "src_ip": pl.String,
        "src_port": pl.Int32,
        "dst_ip": pl.String,
        "dst_port": pl.Int32,
        "protocol": pl.Int32,
        "verdict": pl.String,
        "qos_class": pl.String,
        "dscp": pl.UInt8,
        "confidence": pl.Float64,
    }
)


def entry(
    time_ns: int, ends: Endpoints, verdict: str, treatment: Treatment, confidence: float
) -> dict[str, Any]:
    decided = {"verdict": verdict, "qos_class": treatment.qos_class, "dscp": treatment.dscp}
    return {"time_ns": time_ns, **ends._asdict(), **decided, "confidence": round(confidence, 4)}


class DecisionLog:
    def __init__(self, file: IO[str]) -> None:
        self._file = file
        self._waiting: dict[int, list[dict[str, Any]]] = {}

    def add(self, request: int, entries: list[dict[str, Any]]) -> None:
        self._waiting[request] = entries

    def unanswered(self) -> dict[int, int | None]:
        """Answers for the requests that are waiting, if no real one will come."""
        return dict.fromkeys(self._waiting)

    def confirm(self, answers: Mapping[int, int | None]) -> None:
        """Takes a table from request to the time of its confirmation, if any."""
        lines = [
            json.dumps(row | {"confirmed_ns": time_ns}) + "\n"
            for request, time_ns in answers.items()
            for row in self._waiting.pop(request, ())
        ]
        self._append("".join(lines).encode())

    def _append(self, data: bytes) -> None:
        """All or nothing, so that a full disk leaves no half line."""
        descriptor, written = self._file.fileno(), 0
        try:
            while written < len(data):
                written += os.write(descriptor, data[written:])
        except OSError:
            with suppress(OSError):  # a pipe
                os.ftruncate(descriptor, os.lseek(descriptor, -written, os.SEEK_END))
            raise


def read_decisions(path: Path) -> pl.DataFrame:
    return pl.DataFrame([json.loads(line) for line in path.read_text().splitlines()], SCHEMA)
