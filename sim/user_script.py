"""Runs a user's Python file that describes a scenario or a plan."""

import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from flowtruth.common.errors import FlowtruthError


@contextmanager
def names_of(script: Path) -> Iterator[dict[str, Any]]:
    """What it defines. An error in it, or in the block, becomes one message with its line."""
    sys.path.append(str(script.resolve().parent))  # for its own modules
    try:
        yield runpy.run_path(str(script))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = [f", line {frame.lineno}" for frame in frames if frame.filename == str(script)][-1:]
        kind = "" if isinstance(error, FlowtruthError | ValueError) else f"{type(error).__name__}: "
        raise FlowtruthError(f"{script}{''.join(line)}: {kind}{error}") from None
