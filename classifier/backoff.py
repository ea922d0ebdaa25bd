"""Has this machine's switches look for a lost controller each second, and not every 8 s."""

from collections.abc import Callable
from contextlib import suppress
from typing import Self

from flowtruth.common.errors import RunError
from flowtruth.common.system import run

LEAST_MS = 1000  # that Open vSwitch allows
NOTE = "flowtruth"  # on a record that we changed, in case we are killed before we change it back


def _vsctl(*words: object) -> str:
    return run("ovs-vsctl", "--timeout=5", "--bare", *words)


class ShortBackoff:
    """Sets `max_backoff` where the user has not, for as long as its block lasts."""

    def __init__(self, connected: Callable[[], frozenset[int]]) -> None:
        self._connected = connected
        self._seen: frozenset[int] = frozenset()
        self._changed: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for record in self._changed:
            with suppress(RunError):
                _vsctl("clear", "Controller", record, "max_backoff")
                _vsctl("remove", "Controller", record, "external_ids", NOTE)

    def mend(self) -> None:
        seen, self._seen = self._seen, self._connected()
        ours = f"max_backoff={LEAST_MS}", f"external_ids:{NOTE}=max_backoff"
        with suppress(RunError, FileNotFoundError):  # the switches may be on another machine
            records = [record for switch in self._seen - seen for record in _controllers(switch)]
            for record in records:
                if _is_ours_to_set(record):
                    self._changed.add(record)
                    _vsctl("set", "Controller", record, *ours)
            if records:
                _reconfigure()


def _is_ours_to_set(record: str) -> bool:
    backoff, notes = _vsctl("get", "Controller", record, "max_backoff", "external_ids").splitlines()
    return backoff == "[]" or (backoff == str(LEAST_MS) and NOTE in notes)


def _controllers(switch: int) -> list[str]:
    return _vsctl("--columns=controller", "find", "Bridge", f'datapath_id="{switch:016x}"').split()


def _reconfigure() -> None:
    """Open vSwitch 3.1 ignores `max_backoff` until its database changes while it is connected."""
    _vsctl("set", "Open_vSwitch", ".", "external_ids:flowtruth=1")
    _vsctl("remove", "Open_vSwitch", ".", "external_ids", "flowtruth")
