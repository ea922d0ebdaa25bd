"""What the journal says: which tab made each request, and which tab held each WebRTC port."""

import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

Tabs = frozenset[str]
Entry = dict[str, Any]
_UNBOUND = ("service_worker", "shared_worker", "prerender")  # these have no one parent


@dataclass
class Ask:
    """A request as its tab made it."""

    tabs: Tabs  # several for a worker that they share
    method: str
    url: str
    time_ns: int
    connections: set[int] = field(default_factory=set)
    answered: bool = False
    accept: str | None = None


def _entries(journal: str) -> dict[str, list[Entry]]:
    """By kind; answers stay in order among the requests."""
    kinds: dict[str, list[Entry]] = defaultdict(list)
    for line in journal.splitlines():
        with suppress(ValueError):  # a last line that was cut short
            entry = json.loads(line)
            is_answer = entry["kind"] in ("answer", "accept")
            kinds["request" if is_answer else entry["kind"]].append(entry)
    return kinds


class _Family:
    """Frames, workers and pop-ups belong to the tab that they descend from."""

    def __init__(self, entries: dict[str, list[Entry]]) -> None:
        self._targets = {entry["id"]: entry for entry in reversed(entries["target"])}
        self._names = {entry["target"]: entry["name"] for entry in entries["tab"]}
        self._planned = len(self._names)
        self._visitors: dict[tuple[str, str], set[str]] = defaultdict(set)  # by context and host
        for entry in entries["request"]:
            root = self._root(entry.get("target"))
            if root and root["type"] == "page":
                self._visitors[root["context"], urlsplit(entry["url"]).netloc] |= self.tabs(
                    root["id"]
                )

    def _root(self, target: str | None) -> Entry | None:
        entry = self._targets.get(target)
        while entry and entry["id"] not in self._names and entry["type"] not in _UNBOUND:
            if entry["parent"] not in self._targets:
                break
            entry = self._targets[entry["parent"]]
        return entry

    def tabs(self, target: str | None) -> Tabs:
        root = self._root(target)
        if root and root["type"] == "page":
            unplanned = f"unplanned-{len(self._names) - self._planned + 1}"
            return frozenset([self._names.setdefault(root["id"], unplanned)])
        if root and root["type"] in _UNBOUND:
            return frozenset(self._visitors[root["context"], urlsplit(root["url"]).netloc])
        return frozenset()


def _nanoseconds(entry: Entry) -> int:
    return round(float(entry["time"]) * 1e9)


def read_journal(journal: str) -> tuple[list[Ask], list[tuple[int, int, Tabs]]]:
    """The tabs' requests in order of time; and each WebRTC port, with a time and its tab."""
    entries = _entries(journal)
    family, asks, latest = _Family(entries), [], dict[str, Ask]()
    for entry in entries["request"]:
        ask = latest.get(entry["id"])
        if entry["kind"] == "request":
            made = family.tabs(entry["target"]), entry["method"], entry["url"], _nanoseconds(entry)
            if not ask or ask.answered or ask.url != entry["url"]:  # a worker may be heard twice
                latest[entry["id"]] = Ask(*made)
                asks.append(latest[entry["id"]])
        elif ask and entry["kind"] == "accept":
            ask.accept = entry["key"]
        elif ask:
            ask.answered = True
            ask.connections |= {entry["connection"]} - {0}
    workers = {entry["id"]: entry for entry in entries["target"] if "worker" in entry["type"]}
    for target, entry in workers.items():  # the browser fetches their scripts for them
        asks.append(Ask(family.tabs(target), "GET", entry["url"], _nanoseconds(entry)))
    ports = [
        (int(entry["port"]), _nanoseconds(entry), family.tabs(entry["target"]))
        for entry in entries["port"]
        if entry["port"].isascii() and entry["port"].isdigit() and len(entry["port"]) < 6
    ]
    return sorted((ask for ask in asks if ask.tabs), key=lambda ask: ask.time_ns), ports
