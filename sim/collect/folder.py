"""The folder that `collect` fills. Browsing may be beyond repeating, so no failure empties it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from flowtruth.common.errors import FlowtruthError, RunError
from flowtruth.common.files import hand_over
from flowtruth.common.locks import sole_use
from flowtruth.flows.dataset import CAPTURE, MANIFEST
from flowtruth.groundtruth.browser.failures import describe


def require_free(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        held = "a data set" if (folder / MANIFEST).exists() else "something"
        raise FlowtruthError(f"{folder} already holds {held}; choose another --out")


@contextmanager
def collecting_in(folder: Path, is_private: bool) -> Iterator[None]:
    is_new = not folder.exists()
    with sole_use(folder):  # it stays empty until the browsing ends
        require_free(folder)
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
