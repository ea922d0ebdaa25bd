"""Labels, a capture and QoS for a `Mininet` object that the user built."""

import os
import shlex
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from mininet.net import Mininet
from mininet.node import Node

from flowtruth.classifier.control import control
from flowtruth.common.errors import FlowtruthError
from flowtruth.common.files import atomic
from flowtruth.common.system import in_network, wait_until
from flowtruth.flows.dataset import CAPTURE, Manifest, write_dataset
from flowtruth.flows.ring import Ring
from flowtruth.groundtruth.owners import Groups, Owner, unwatch
from flowtruth.groundtruth.tenures import ClaimReader, label_capture
from flowtruth.sim import sandbox
from flowtruth.sim.recorder import Recorder, Tap

OFFLOADED_FRAME_BYTES = 65_600


class Labels:
    def __init__(self) -> None:
        self.groups = Groups()

    def command(
        self, host: Node, line: str, application: str, qos_class: str, service: str | None = None
    ) -> str:
        """`line`, for `host.cmd` or `host.popen(..., shell=True)`, with its flows labelled."""
        if not host.inNamespace:
            raise FlowtruthError(f"{host.name} has no network namespace; run the command on a host")
        group = self.groups.of(Owner(application, qos_class, service), host.pid)
        enter = shlex.join(["setpriv", f"--regid={group}", "--keep-groups", "--", "bash", "-c"])
        return f"{enter} {shlex.quote(line)}"


def _unwatch(pid: int) -> None:
    if Path(f"/proc/{pid}/ns/net").exists():  # the network may have been stopped already
        with in_network(pid):
            unwatch()


@contextmanager
def record(
    net: Mininet, interface: str, out: str | os.PathLike[str], name: str = "mininet", seed: int = 0
) -> Iterator[Labels]:
    """Capture on a switch's `interface` while the block lasts, and write a data set folder.

    Flows of commands that did not go through `Labels.command` stay unlabelled. `name` and `seed`
    tell `evaluate` which data sets played the same traffic.
    """
    sandbox.require_root()
    out, labels = Path(out), Labels()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise FlowtruthError(f"{out} is not empty; choose another folder")
    pids = [host.pid for host in net.hosts if host.inNamespace]
    failure = None
    with atomic(out) as folder, ExitStack() as stack:
        folder.mkdir()
        recorder = Recorder(pids, stack)
        for pid in pids:
            stack.callback(_unwatch, pid)
        ring = stack.enter_context(Ring(interface, OFFLOADED_FRAME_BYTES, 128 << 20))
        recorder.begin([Tap(ring, folder / CAPTURE, folder / CAPTURE)], lambda claims: None)
        try:
            yield labels
        except BaseException as error:  # what was recorded is kept
            failure = error
        recorder.end()
        uses = ClaimReader(labels.groups.owners).read(recorder.claims)
        found = label_capture(folder / CAPTURE, uses)
        manifest = Manifest(
            scenario=name, seed=seed, drops=recorder.drops, restart_at=found.restart_at
        )
        write_dataset(folder, found.flows.drop("instance"), manifest)
    if failure:
        raise failure


@contextmanager
def qos(interface: str, **options: Any) -> Iterator[None]:
    """`control`, with its options, for as long as the block lasts."""
    ready, stop = threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(control, interface, stop=stop, on_ready=ready.set, **options)
        try:
            wait_until(lambda: ready.is_set() or running.done(), "the classifier", seconds=300)
            if not running.done():
                yield
        finally:
            stop.set()
        running.result()
