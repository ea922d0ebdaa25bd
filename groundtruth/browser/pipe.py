"""Chromium's one DevTools pipe, which we share with chromedriver.

A DevTools port would let any user of the machine drive the browser, and chromedriver's own port
would let them start programs. So the browser has no port, and chromedriver need not be in its
network: it starts only a stand-in, whose arguments and messages we carry to the real browser.
Each message ends in a zero byte.
"""

import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

STAND_IN = "stand-in"
_ARGUMENTS, _COMMANDS, _ANSWERS = "arguments", "commands", "answers"
_STAND_IN = f"""#!/bin/sh
exec 5>{_COMMANDS} 6<{_ANSWERS}
printf '%s\\0' "$@" >{_ARGUMENTS}
cat <&3 >&5 4>&- 6<&- &
exec cat <&6 >&4
"""
# The shell outlives the browser, since its end may kill the process that finishes the NetLog.
_BROWSER = (
    f'xargs -0 -x -a {_ARGUMENTS} "$0" 3<&0 4>&1 </dev/null >&2; '
    r"printf '\0\0'; exec cat >/dev/null"
)


def browser_command(browser: Path) -> list[str]:
    """It waits for the stand-in's arguments. Its standard input and output are the pipe."""
    return ["sh", "-c", _BROWSER, str(browser)]


def furnish(folder: Path) -> None:
    """Make the stand-in and its FIFOs in the folder in which both programs will run."""
    for name in (STAND_IN, _ARGUMENTS, _COMMANDS, _ANSWERS):
        (path := folder / name).unlink(missing_ok=True)
        if name == STAND_IN:
            path.write_text(_STAND_IN)
        else:
            os.mkfifo(path)
        path.chmod(0o700)
        os.chown(path, folder.stat().st_uid, -1)


def _messages(read: Callable[[int], bytes]) -> Iterator[bytes]:
    """Up to an empty one, which is the end."""
    begun: list[bytes] = []
    while piece := read(1 << 16):
        *ends, rest = piece.split(b"\0")
        for end in ends:
            if not (message := b"".join([*begun, end])):
                return
            begun.clear()
            yield message
        begun.append(rest)


def _write(file: BinaryIO, message: bytes) -> None:
    with suppress(OSError, ValueError):  # its reader has ended, or it is closed
        file.write(message + b"\0")
        file.flush()


class Pipe:
    """Carries chromedriver's commands by itself. Whoever reads it passes on the answers."""

    def __init__(self, browser: socket.socket, folder: Path) -> None:
        self._browser, self._lock = browser, threading.Lock()
        self._from_driver = (folder / _COMMANDS).open("r+b", 0)  # "+" waits for no other end
        self._to_driver: BinaryIO = (folder / _ANSWERS).open("r+b", 0)
        threading.Thread(target=self._carry, args=[folder], daemon=True).start()

    def _carry(self, folder: Path) -> None:
        with suppress(OSError), self._from_driver:
            for message in _messages(self._from_driver.read):
                if self._to_driver.readable():  # then writing would hang if chromedriver crashed
                    with self._to_driver:
                        self._to_driver = (folder / _ANSWERS).open("wb")
                self.send(message)
        with suppress(OSError):
            self._to_driver.close()

    def __iter__(self) -> Iterator[bytes]:
        with suppress(OSError):
            yield from _messages(self._browser.recv)

    def send(self, message: bytes) -> None:
        with self._lock, suppress(OSError):  # the browser has ended
            self._browser.sendall(message + b"\0")

    def pass_on(self, message: bytes) -> None:
        _write(self._to_driver, message)

    def close(self) -> None:
        _write(self._from_driver, b"\0")  # which ends `_carry`
        self._browser.close()
