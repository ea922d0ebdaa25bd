import math
import subprocess
import sys
from contextlib import ExitStack

import polars as pl
import psutil
import pytest
from distributed import Client

import flowtruth
from flowtruth import FlowtruthError, Results
from flowtruth.common.system import wait_until
from flowtruth.sim.results import ArmResults
from flowtruth.sim.sweep import points

SCENARIO = """\
topology: {kind: dumbbell, clients: 1}
duration: 1s
arms: [none]
traffic: [{kind: dns_lookups, client: h1}]
"""


@pytest.fixture
def scenario(tmp_path):
    (tmp_path / "tiny.yaml").write_text(SCENARIO)
    return tmp_path / "tiny.yaml"


def store_made_up(point, out, goodput, first_rule=10.0):
    nothing = dict.fromkeys(["flow_accuracy", "byte_accuracy", "flow_macro_f1", "byte_macro_f1"])
    empty = {"classes": {}, "confusion": {}, "first_rule_ms": [], "applications": [], "checks": []}
    figures = {"goodput_mbps": goodput, "first_rule_p95_ms": first_rule, "trusted": goodput != 6}
    arm = ArmResults(**nothing, **empty, **figures, labelled_flows=1, labelled_bytes=1)
    described = point.scenario.model_dump(mode="json")
    fixed = {"name": "tiny", "model": None, "versions": {}, "complete": True, "trusted": True}
    Results(seed=point.seed, scenario=described, arms={"none": arm}, **fixed).save(
        out / point.folder
    )


def test_finished_runs_are_summed_up_and_not_played_again(scenario, tmp_path, cli):
    out, vary = tmp_path / "out", {"name": ["<b>a/b</b>", "=1+1"]}
    for point in points.plan(scenario, vary, range(3), {}, None):
        first = point.values["name"] == vary["name"][0]
        store_made_up(point, out, [1, 2, 6][point.seed] if first else 5, 10 if first else math.inf)
    table = flowtruth.sweep(scenario, out, vary)
    spread, same = table.filter(figure="goodput_mbps").rows(named=True)
    assert (spread["mean"], spread["seeds"], spread["untrusted"]) == (3, 3, 1)
    assert spread["high"] == pytest.approx(3 + 4.3027 * math.sqrt(7 / 3), abs=1e-3)
    assert (same["low"], same["high"], same["untrusted"]) == (5, 5, 0)
    assert table.filter(figure="first_rule_p95_ms").row(1)[3:6] == (math.inf, None, None)
    page = (out / "report.html").read_text()
    assert "cannot be trusted" in page
    assert "&lt;b&gt;a/b" in page
    assert "'=1+1" in (out / "sweep.csv").read_text()
    other = cli("sweep", scenario, "--out", out, "--vary", "name==1+1", "--set", "mtu=1400")
    assert other.returncode == 2
    assert "another scenario" in other.stderr


def test_every_value_is_checked_before_any_run(scenario, tmp_path):
    with pytest.raises(FlowtruthError, match="'fast' is not a rate"):
        flowtruth.sweep(scenario, tmp_path / "out", {"topology.rate": ["5Mbit", "fast"]})
    assert not (tmp_path / "out").exists()


@pytest.mark.network
def test_a_scheduler_elsewhere_needs_mutual_tls(scenario, tmp_path):
    """In a namespace with no network, in case the guard is ever broken."""
    command = ["unshare", "--net", sys.executable, "-m", "flowtruth", "sweep", scenario]
    for address, message in (("192.0.2.1:8786", "mutual TLS"), ("tls://192.0.2.1:8786", "CA_FILE")):
        options = ["--out", tmp_path / "out", "--scheduler", address]
        done = subprocess.run([*command, *options], capture_output=True, text=True)
        assert done.returncode == 2
        assert message in done.stderr


@pytest.mark.network
def test_a_cluster_that_loses_a_worker_and_then_a_local_run_finish_a_sweep(scenario, tmp_path, cli):
    out, where = tmp_path / "out", ["--scheduler-file", tmp_path / "scheduler.json"]
    sweep = ["sweep", scenario, "--out", out, "--seeds", 1, "--vary"]
    with ExitStack() as stack:

        def start(*words):
            process = stack.enter_context(
                subprocess.Popen([sys.executable, "-m", *map(str, words)])
            )
            stack.callback(process.kill)
            return process

        local = [
            *where,
            "--host",
            "127.0.0.1",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
        ]
        start("dask", "scheduler", *local, "--port", 0)
        worker = ["dask", "worker", *local, "--nthreads", 1, "--no-nanny"]
        workers = [psutil.Process(start(*worker).pid) for _ in range(2)]
        client = stack.enter_context(Client(scheduler_file=str(where[1]), timeout=60))
        client.wait_for_workers(2, timeout=60)
        address = client.scheduler.address
        running = start("flowtruth", *sweep, "topology.delay=1ms,20ms", "--scheduler", address)
        wait_until(lambda: any(len(w.children(recursive=True)) > 2 for w in workers), "a run", 120)
        max(workers, key=lambda w: len(w.children(recursive=True))).kill()
        assert running.wait() == 0
    before = {path: path.stat().st_mtime_ns for path in out.glob("runs/**/results.json")}
    done = cli(*sweep, "topology.delay=1ms,20ms,40ms")
    assert done.returncode == 0, done.stderr
    assert len(before) == 2
    assert all(path.stat().st_mtime_ns == time for path, time in before.items())
    table = pl.read_csv(out / "sweep.csv").filter(figure="traffic.0.dns_lookups.lookup_p50_ms")
    assert table["vary.topology.delay"].to_list() == ["1ms", "20ms", "40ms"]
    assert all(mean > 2 * delay for mean, delay in zip(table["mean"], (1, 20, 40), strict=True))
    assert len(flowtruth.Dataset(out / "runs/topology.delay=1ms/seed=0/none").packets())
