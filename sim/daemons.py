"""The privileged processes that make up an emulated network."""

import os
import signal
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from flowtruth.common.errors import RunError
from flowtruth.common.system import favour, wait_until

START_SECONDS = 180


def log_tail(log: Path, lines: int = 15) -> str:
    text = log.read_text(errors="replace").strip().splitlines()[-lines:]
    return "".join(f"\n  | {line[:300]}" for line in text)


class Daemon:
    """A process that must stay up until it is stopped."""

    def __init__(self, name: str, command: Sequence[object], folder: Path) -> None:
        self.name = name
        self.log = folder / f"{name}.log"
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | {"PYTHONFAULTHANDLER": "1"},
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    def favour(self) -> None:
        favour(self.process.pid)

    def hurry(self, priority: int) -> None:
        """Put its main thread ahead of the applications, as real hardware would be.

        Containers may forbid this. What matters is how late packets are, and that is measured.
        """
        self.favour()
        with suppress(PermissionError):
            policy = os.SCHED_FIFO | os.SCHED_RESET_ON_FORK
            os.sched_setscheduler(self.process.pid, policy, os.sched_param(priority))

    def check(self) -> None:
        if (status := self.process.poll()) is not None:
            raise RunError(f"{self.name} ended with status {status}{log_tail(self.log)}")

    def wait_for(self, condition: Callable[[], object]) -> None:
        def over() -> object:
            return self.process.poll() is not None or condition()

        try:
            wait_until(over, f"{self.name} to start", START_SECONDS)
        except RunError as error:
            self.process.send_signal(signal.SIGABRT)  # Python then logs where it was stuck
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(10)
            raise RunError(f"{error}{log_tail(self.log, 40)}") from None
        self.check()

    def finish(self) -> None:
        """Ask it to write its results and end."""
        self.check()
        self.process.terminate()
        if self.process.wait(60):
            self.check()
