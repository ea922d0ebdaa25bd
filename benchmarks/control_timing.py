"""`flowtruth control` against two real Open vSwitch bridges, with a call flowing. Needs root.

python benchmarks/control_timing.py [latency] [rules] [flood] [recovery]
"""

import random
import sys
import threading
import time
from collections.abc import Callable
from functools import partial

import lab
import numpy as np
import psutil

from flowtruth.classifier import controller
from flowtruth.sim import sandbox
from flowtruth.sim.daemons import Daemon
from flowtruth.sim.network import Network

LIGHT_FLOWS, LIGHT_RATE = 1000, 50
HEAVY_FLOWS, HEAVY_RATE = 10_000, 2500
FLOOD_FLOWS, FLOOD_RATE = 400_000, 20_000
RESTARTS = 4


def marked_call(network: Network, *options: object) -> tuple[lab.Stream, Daemon]:
    call, control = lab.Stream(network), lab.start_control(network, *options)
    lab.wait_connected(control)
    call.arrives_with(lab.EF)
    return call, control


def confirmed_rules(network: Network, flows: int, rate: float) -> np.ndarray:
    """When each look-up of a flood led to a decision, and when both switches had its rule."""
    _, control = marked_call(network, *lab.OWN_CONTROLLER)
    lab.flood(network, flows, rate)
    control.finish()
    rows = [row for row in lab.decisions() if row["src_port"] >= 30_000 and row["dscp"]]
    return np.array([(row["time_ns"], row["confirmed_ns"]) for row in rows if row["confirmed_ns"]])


def latency(network: Network) -> None:
    times = confirmed_rules(network, LIGHT_FLOWS, LIGHT_RATE)
    p50, p99, most = np.percentile(np.diff(times) / 1e6, [50, 99, 100])
    print(
        f"Deciding packet to confirmed rule, {len(times):,} flows at {LIGHT_RATE} a second: "
        f"{p50:.2f} ms at p50, {p99:.2f} ms at p99, {most:.2f} ms at most"
    )


def rules(network: Network) -> None:
    times = confirmed_rules(network, HEAVY_FLOWS, HEAVY_RATE)
    print(
        f"Of {HEAVY_FLOWS:,} flows at {HEAVY_RATE:,} a second, {len(times):,} got confirmed rules: "
        f"{len(times) / np.ptp(times) * 1e9:,.0f} a second"
    )


def flood(network: Network) -> None:
    call, control = marked_call(network, *lab.OWN_CONTROLLER)
    process, seen = psutil.Process(control.process.pid), len(call.arrived[0])
    sender = threading.Thread(target=lab.flood, args=[network, FLOOD_FLOWS, FLOOD_RATE])
    sender.start()
    samples = []
    while sender.is_alive():
        sender.join(1)
        now = lab.metrics()
        flows = sum(count for name, count in now.items() if name.startswith("flows{"))
        samples.append((flows, lab.marks_in("s1"), process.memory_info().rss / 1e6))
    flows, marks, memory = np.max(samples, axis=0)
    arrived = np.array(call.arrived[0][seen:]) >> 2
    print(
        f"A flood of {FLOOD_FLOWS:,} flows at {FLOOD_RATE:,} a second: at most {flows:,.0f} open, "
        f"{marks:,.0f} rules and {memory:.0f} MB; {now['packets_missed_total']:,.0f} packets were "
        f"missed. {np.sum(arrived == lab.EF):,} of the call's {len(arrived):,} packets came as EF"
    )


def restarts(what: str, call: lab.Stream, victim: Daemon, start: Callable[[], Daemon]) -> None:
    """The marks are deleted too, or a dead controller's would stay in force for a while."""
    rng, seconds = random.Random(0), []
    for _ in range(RESTARTS):
        lab.kill(victim.process)
        time.sleep(3 + rng.random())  # by now a switch would by default wait 4 s between attempts
        lab.delete_marks()
        call.arrives_with(0)
        began, victim = time.monotonic(), start()
        call.arrives_with(lab.EF)
        seconds.append(time.monotonic() - began)
        time.sleep(1)
    call.lost_nothing()
    print(f"From restarting {what} to a marked call: {min(seconds):.2f} to {max(seconds):.2f} s")


def recovery(network: Network) -> None:
    app = partial(network.daemon, "app", *controller.command(network.folder / "own.sock"))
    first = app()
    first.wait_for((network.folder / "own.sock").exists)
    call, control = marked_call(network)
    time.sleep(1)
    restarts("the controller", call, first, app)
    restarts("`control`", call, control, partial(lab.start_control, network))
    for name in ("control", "app"):
        lab.kill(network.daemons[name].process)
    both = partial(lab.start_control, network, *lab.OWN_CONTROLLER)
    lab.wait_connected(control := both())
    restarts("`control --listen`", call, control, both)


def in_a_new_network(measure: Callable[[Network], None]) -> None:
    with lab.own_network() as network:
        measure(network)


if __name__ == "__main__":
    measures = {measure.__name__: measure for measure in (latency, rules, flood, recovery)}
    for name in sys.argv[1:] or measures:
        sandbox.call(partial(in_a_new_network, measures[name]))
