"""Keeps two commands from filling one folder."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from flowtruth.common.errors import FlowtruthError
from flowtruth.common.files import make_folder


@contextmanager
def sole_use(folder: Path) -> Iterator[None]:
    """Make the folder if need be, and hold it. The lock leaves no file, even after `kill -9`."""
    make_folder(folder)
    handle = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            message = f"another run is writing to {folder}; choose another --out"
            raise FlowtruthError(message) from None
        yield
    finally:
        os.close(handle)
