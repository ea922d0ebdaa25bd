"""The folder that `collect` fills. Browsing may be beyond repeating, so no failure empties it."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from flowtruth.common.errors import FlowtruthError, RunError
from flowtruth.common.files import hand_over, make_folder
from flowtruth.flows.dataset import CAPTURE, MANIFEST
from flowtruth.groundtruth.browser.failures import describe


def require_free(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        held = "a data set" if (folder / MANIFEST).exists() else "something"
        raise FlowtruthError(f"{folder} already holds {held}; choose another --out")


def _claim(folder: Path, stack: ExitStack) -> None:
    """It stays empty until the browsing ends, so only a lock tells that it is taken."""
    handle = os.open(folder, os.O_RDONLY)
    stack.callback(os.close, handle)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise FlowtruthError(f"another collect is filling {folder}; choose another --out") from None
    require_free(folder)


@contextmanager
def collecting_in(folder: Path, is_private: bool) -> Iterator[None]:
    is_new = not folder.exists()
    make_folder(folder)
    with ExitStack() as stack:
        _claim(folder, stack)
        if is_private:
            folder.chmod(0o700)
        try:
            yield
        except Exception as error:
            if not (folder / CAPTURE).exists():
                raise
            raise RunError(
                f"cannot finish {folder} ({describe(error)}); {CAPTURE} is kept there, "
                "and `flowtruth flows` reads it"
            ) from error
        finally:
            hand_over(folder)
            if is_new:
                with suppress(OSError):  # unless it holds something
                    folder.rmdir()
