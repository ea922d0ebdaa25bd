"""Stored object files. They run as machine code, often as root, so only trusted ones are loaded.

A folder or file is trusted if nobody can change it but root, this user, and whoever can already
change this package's source. Both are judged once open, so that neither can be swapped meanwhile.
"""

import hashlib
import os
import secrets
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from flowtruth.common.progress import progress

PACKAGE = Path(__file__).parent
CHECKSUM_BYTES = 32


def _folders() -> Iterator[Path]:
    yield PACKAGE / "__pycache__"
    with suppress(RuntimeError):  # a user with no home
        yield Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "flowtruth"


def _require_trust(descriptor: int) -> None:
    found, source = os.fstat(descriptor), PACKAGE.stat()
    allowed = source.st_mode if found.st_gid == source.st_gid else source.st_mode & stat.S_IWOTH
    too_open = found.st_mode & (stat.S_IWGRP | stat.S_IWOTH) & ~allowed
    if too_open or found.st_uid not in (0, os.geteuid(), source.st_uid):
        raise PermissionError


@contextmanager
def _trusted(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        _require_trust(descriptor)
        yield descriptor
    finally:
        os.close(descriptor)


def _read(folder: int, name: str) -> bytes:
    with open(name, "rb", opener=partial(os.open, dir_fd=folder)) as file:
        _require_trust(file.fileno())
        return file.read()


def _write(folder: int, name: str, data: bytes) -> None:
    """Not `files.atomic`, which goes by path and would give root's file to the user behind sudo."""
    draft = f".{name}.{secrets.token_hex(4)}.partial"
    try:
        with open(draft, "xb", opener=partial(os.open, mode=0o644, dir_fd=folder)) as file:
            file.write(data)
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=folder)


def cached(name: str, build: Callable[[], bytes]) -> bytes:
    """The stored object file `name`, built if it is missing, untrusted or fails its checksum."""
    for path in _folders():
        with suppress(OSError), _trusted(path) as folder:
            stored = _read(folder, name)
            checksum, image = stored[:CHECKSUM_BYTES], stored[CHECKSUM_BYTES:]
            if hashlib.sha256(image).digest() == checksum:
                return image
    with progress("Compiling the packet loops, this once"):
        image = build()
    for path in _folders():
        with suppress(OSError):
            path.mkdir(0o755, parents=True, exist_ok=True)
            with _trusted(path) as folder:
                _write(folder, name, hashlib.sha256(image).digest() + image)
            break
    return image
