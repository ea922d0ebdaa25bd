"""flowtruth's Ryu app: it sets the DSCP of the flows that it is told about, and nothing else.

One file with no dependency but Ryu or os-ken, for Python 3.8 and newer, so it also loads beside
your own apps: `ryu-manager ryu_app.py your_app.py`. It never forwards. One rule in table 0 sends
IP packets through its table of marks, notes that in a register, and hands them back to table 0.

It listens on the owner-only Unix socket $FLOWTRUTH_SOCKET, for lines of JSON:

    {"id": 1, "setup": {"edges": {"1": [1, 2]}, "trust": false, "meters": {"60000": 2000}}}
    {"id": 2, "marks": [{"match": {...}, "dscp": 46, "seconds": 60}]}

`edges` limits marking to those ports of those switches, and meters are in kbit/s. A mark may name
its `switch`, `priority` and `meter`; a `dscp` of null removes it. Each request is answered with
{"id": 2, "time_ns": ...} once its switches have confirmed it; the time is null if one was away or
refused a rule. It also sends {"switch": 1} when a switch is ready and has no marks, and
{"gone": 1}. Any of its lines may have "errors", a list of texts.
It has one client at a time. With none, or a `setup` of null, it keeps no rule in any switch.
"""

from __future__ import annotations

import importlib
import itertools
import json
import os
import socket
import sys
import time
from collections import defaultdict, deque
from contextlib import suppress
from pathlib import Path
from typing import Any

_FRAMEWORK = "ryu" if "ryu" in sys.modules else "os_ken"  # whichever is loading us
app_manager = importlib.import_module(f"{_FRAMEWORK}.base.app_manager")
handler = importlib.import_module(f"{_FRAMEWORK}.controller.handler")
ofp_event = importlib.import_module(f"{_FRAMEWORK}.controller.ofp_event")
hub = importlib.import_module(f"{_FRAMEWORK}.lib.hub")
ofp = importlib.import_module(f"{_FRAMEWORK}.ofproto.ofproto_v1_3")
parser = importlib.import_module(f"{_FRAMEWORK}.ofproto.ofproto_v1_3_parser")
App: Any = app_manager.RyuApp if _FRAMEWORK == "ryu" else app_manager.OSKenApp

MARK_COOKIE = 0x666C6F7774727468
BASE_COOKIE = MARK_COOKIE | 1
ALL_BITS = 2**64 - 1
MARKS_TABLE = 200
SEEN = "reg7"
IP_TYPES = (0x0800, 0x86DD)
ANYWHERE = {"out_port": ofp.OFPP_ANY, "out_group": ofp.OFPG_ANY}
AUDIT_SECONDS = 1
MOST_SILENT_AUDITS = 10
LEASE_SECONDS = 90  # in a user's network, so that a dead controller leaves nothing behind
RENEW_EVERY_AUDITS = 30


def _rule(
    switch: Any,
    table: int,
    match: dict[str, Any],
    actions: list[Any],
    meter: int | None = None,
    cookie: int = BASE_COOKIE,
    **more: Any,
) -> Any:
    instructions = [parser.OFPInstructionMeter(meter)] if meter else []
    instructions.append(parser.OFPInstructionActions(ofp.OFPIT_APPLY_ACTIONS, actions))
    fields = {"table_id": table, "match": parser.OFPMatch(**match), "instructions": instructions}
    return parser.OFPFlowMod(switch, cookie=cookie, **fields, **more)


def _removal(switch: Any, **fields: Any) -> Any:
    """Only rules with one of our two cookies are ever removed."""
    ours = {"cookie": MARK_COOKIE, "cookie_mask": ALL_BITS - 1}
    return parser.OFPFlowMod(switch, **ours, **ANYWHERE, **fields)


def clearing(switch: Any, setup: dict[str, Any] | None) -> list[Any]:
    meters = map(int, setup["meters"] if setup else ())
    return [_removal(switch, command=ofp.OFPFC_DELETE, table_id=ofp.OFPTT_ALL)] + [
        parser.OFPMeterMod(switch, ofp.OFPMC_DELETE, meter_id=meter) for meter in meters
    ]


def base_rules(switch: Any, setup: dict[str, Any]) -> list[Any]:
    """What enters at an edge visits the marks. Without one it loses its DSCP, unless trusted."""
    detour = [
        parser.OFPActionSetField(**{SEEN: 1}),
        parser.NXActionResubmitTable(table_id=MARKS_TABLE),
        parser.NXActionResubmitTable(table_id=0),
    ]
    unmarked = [] if setup["trust"] else [parser.OFPActionSetField(ip_dscp=0)]
    edges = setup["edges"]
    entries = [{}] if edges is None else [{"in_port": p} for p in edges.get(str(switch.id), ())]
    lease = LEASE_SECONDS if edges is None else 0
    rules = []
    for ip in IP_TYPES:
        match = {"eth_type": ip}
        rules.append(_rule(switch, MARKS_TABLE, match, unmarked, priority=0, hard_timeout=lease))
        for entry in entries:
            match = {"eth_type": ip, SEEN: 0, **entry}
            rules.append(_rule(switch, 0, match, detour, priority=0xFFFF, hard_timeout=lease))
    return rules


def meter_rule(switch: Any, meter: str, rate: int) -> Any:
    bands = [parser.OFPMeterBandDrop(rate=rate, burst_size=max(rate // 4, 128))]
    flags = ofp.OFPMF_KBPS | ofp.OFPMF_BURST | ofp.OFPMF_STATS
    return parser.OFPMeterMod(switch, ofp.OFPMC_ADD, flags, int(meter), bands)


def mark_rule(switch: Any, mark: dict[str, Any]) -> Any:
    """Setting `ip_dscp` leaves the ECN bits as they are."""
    priority = mark.get("priority", 1000)
    if mark["dscp"] is None:
        fields = {"table_id": MARKS_TABLE, "match": parser.OFPMatch(**mark["match"])}
        return _removal(switch, command=ofp.OFPFC_DELETE_STRICT, priority=priority, **fields)
    actions = [parser.OFPActionSetField(ip_dscp=mark["dscp"])]
    more = {"priority": priority, "hard_timeout": mark.get("seconds", 0)}
    return _rule(
        switch, MARKS_TABLE, mark["match"], actions, mark.get("meter"), MARK_COOKIE, **more
    )


def _packed(message: Any) -> bytes:
    """Packing is most of this app's work, so a mark is packed once for all switches."""
    message.serialize()
    return bytes(message.buf)


def _joined(messages: list[Any]) -> bytes:
    return b"".join(map(_packed, messages))


def _is_ours(request: bytes) -> bool:
    cookie = int.from_bytes(request[8:16], "big")
    return cookie in (MARK_COOKIE, BASE_COOKIE) or request[1:2] == bytes([ofp.OFPT_METER_MOD])


def _listen(path: Path) -> socket.socket:
    remedy = "set FLOWTRUTH_SOCKET to another path"
    if path.is_socket():
        with socket.socket(socket.AF_UNIX) as probe:
            probe.settimeout(1)
            if not probe.connect_ex(str(path)):
                sys.exit(f"flowtruth: another controller listens at {path}; end it, or {remedy}")
    listener = socket.socket(socket.AF_UNIX)
    try:
        if path.is_socket():
            path.unlink()
        listener.bind(str(path))
    except OSError as error:
        sys.exit(f"flowtruth: cannot listen at {path}: {error}; use sudo, or {remedy}")
    path.chmod(0o600)
    listener.listen(8)
    return listener


def _on(event: str, state: str = handler.MAIN_DISPATCHER) -> Any:
    return handler.set_ev_cls(getattr(ofp_event, f"EventOFP{event}"), state)


class Marking(App):  # type: ignore[misc]
    OFP_VERSIONS = (ofp.OFP_VERSION,)

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.lock = hub.Semaphore()
        self.switches: dict[int, Any] = {}
        self.setup: dict[str, Any] | None = None
        self.client: socket.socket | None = None
        # What to tell, and the barrier that each switch has yet to answer for it.
        self.unconfirmed: deque[tuple[dict[str, Any], dict[Any, int]]] = deque()
        self.expected: dict[int, int] = {}  # base rules in each switch
        self.audits: dict[int, list[int]] = {}  # unanswered requests to count them

    def start(self) -> Any:
        listener = _listen(Path(os.environ.get("FLOWTRUTH_SOCKET", "/run/flowtruth.sock")))
        hub.spawn(self._serve, listener)  # not among `threads`, for which Ctrl-C would wait
        hub.spawn(self._keep_auditing)
        return super().start()

    def _serve(self, listener: socket.socket) -> None:
        while True:
            self.client, _ = listener.accept()
            try:
                with self.client, self.client.makefile("rb") as lines, suppress(OSError):
                    for line in lines:
                        with self.lock:
                            self._obey(json.loads(line))
            except Exception:  # one client's bad request must not shut out the next
                self.logger.exception("flowtruth: a request failed")
            with self.lock:
                self._clear()
                self.client, self.setup = None, None
                self.unconfirmed.clear()

    def _obey(self, request: dict[str, Any]) -> None:
        if "setup" in request:
            self._clear()
            self.setup = request["setup"]
            for switch in self.switches.values():
                self._reset(switch)
        rules, answer = defaultdict(list), {"id": request["id"]}
        for mark in request.get("marks", ()):
            switches = [s for s in self.switches.values() if mark.get("switch", s.id) == s.id]
            if not switches:
                answer["time_ns"] = None
                continue
            packed = _packed(mark_rule(switches[0], mark))
            for switch in switches:
                rules[switch].append(packed)
        self._send(rules, answer)

    def _clear(self) -> None:
        for switch in self.switches.values():
            switch.send(_joined(clearing(switch, self.setup)))

    def _reset(self, switch: Any) -> None:
        rules, base = clearing(switch, self.setup), []
        if self.setup:
            base = base_rules(switch, self.setup)
            rules += [meter_rule(switch, *meter) for meter in self.setup["meters"].items()] + base
        self.expected[switch.id], self.audits[switch.id] = len(base), []
        self._send({switch: [_joined(rules)]}, {"switch": switch.id})

    def _send(self, rules: dict[Any, list[bytes]], then: dict[str, Any]) -> None:
        """Send each switch its rules, and tell `then` when all have put them in force."""
        barriers = {}
        for switch, packed in rules.items():
            barrier = parser.OFPBarrierRequest(switch)
            barriers[switch] = switch.set_xid(barrier)
            switch.send(b"".join([*packed, _packed(barrier)]))
        self.unconfirmed.append((then, barriers))
        self._confirm()

    def _confirm(self) -> None:
        while self.unconfirmed and not self.unconfirmed[0][1]:
            self._tell({"time_ns": time.time_ns(), **self.unconfirmed.popleft()[0]})

    def _tell(self, message: dict[str, Any]) -> None:
        if self.client:
            with suppress(OSError):
                self.client.sendall(json.dumps(message).encode() + b"\n")

    def _lose(self, switch: Any, how: str) -> None:
        del self.switches[switch.id]
        for then, barriers in self.unconfirmed:
            if barriers.pop(switch, None) is not None:
                then["time_ns"] = None
        gone = {"gone": switch.id, "errors": [f"switch {switch.id} {how}"]}
        self._send({}, gone)

    def _keep_auditing(self) -> None:
        """Another app may delete all rules, and a connection may die without a word."""
        for number in itertools.count(1):
            hub.sleep(AUDIT_SECONDS)
            with self.lock:
                for switch in list(self.switches.values()) if self.setup else ():
                    self._audit(switch)
                if self.setup and self.setup["edges"] is None and number % RENEW_EVERY_AUDITS == 0:
                    for switch in self.switches.values():
                        switch.send(_joined(base_rules(switch, self.setup)))

    def _audit(self, switch: Any) -> None:
        if len(self.audits[switch.id]) >= MOST_SILENT_AUDITS:
            self._lose(switch, "does not answer")
            return
        which = {"cookie": BASE_COOKIE, "cookie_mask": ALL_BITS, "match": parser.OFPMatch()}
        request = parser.OFPAggregateStatsRequest(switch, 0, ofp.OFPTT_ALL, **ANYWHERE, **which)
        self.audits[switch.id].append(switch.set_xid(request))
        switch.send_msg(request)

    @_on("AggregateStatsReply")  # type: ignore[untyped-decorator]
    def _on_audit(self, event: Any) -> None:
        switch = event.msg.datapath
        with self.lock:
            if event.msg.xid not in self.audits.get(switch.id, ()):
                return
            self.audits[switch.id].remove(event.msg.xid)
            if switch.id not in self.switches:  # it answers again
                self.switches[switch.id] = switch
                self._reset(switch)
            elif self.setup and event.msg.body.flow_count != self.expected[switch.id]:
                self._tell({"errors": [f"switch {switch.id} had lost our rules"]})
                self._reset(switch)

    @_on("StateChange")  # type: ignore[untyped-decorator]
    def _on_connect(self, event: Any) -> None:
        switch = event.datapath
        with self.lock:
            old = self.switches.get(switch.id)
            if old:
                self._lose(old, "disconnected")
                old.send_barrier()  # os-ken ends a dead connection's threads only when a send fails
            self.switches[switch.id] = switch
            self._reset(switch)

    @_on("StateChange", handler.DEAD_DISPATCHER)  # type: ignore[untyped-decorator]
    def _on_disconnect(self, event: Any) -> None:
        with self.lock:
            if event.datapath in self.switches.values():
                self._lose(event.datapath, "disconnected")

    @_on("BarrierReply")  # type: ignore[untyped-decorator]
    def _on_barrier(self, event: Any) -> None:
        with self.lock:
            for _, barriers in self.unconfirmed:
                if barriers.get(event.msg.datapath) == event.msg.xid:
                    del barriers[event.msg.datapath]
                    break
            self._confirm()

    @_on("ErrorMsg")  # type: ignore[untyped-decorator]
    def _on_error(self, event: Any) -> None:
        """A switch answers in order, so an error is for the oldest request that waits for it."""
        error, switch = event.msg, event.msg.datapath
        if error.xid or not _is_ours(bytes(error.data)):  # our rules have no transaction id
            return
        kind = ofp.ofp_error_code_to_str(error.type, error.code)
        with self.lock:
            for then, barriers in self.unconfirmed:
                if switch in barriers:
                    then["time_ns"] = None
                    then.setdefault("errors", []).append(
                        f"switch {switch.id} refused a rule: {kind}"
                    )
                    break
