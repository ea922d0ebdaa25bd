"""Failures that must not cost what was collected, as words for the manifest and the user."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from flowtruth.common.errors import FlowtruthError


def describe(error: Exception) -> str:
    """An unforeseen error's own words may quote a cookie, so only its kind and place are given."""
    if isinstance(error, FlowtruthError | OSError):
        return str(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} in {Path(place.filename).name}, line {place.lineno}"


@contextmanager
def noting(problems: list[str], consequence: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        problems.append(f"{consequence}: {describe(error)}")
