"""The files in examples/, run as their users would run them."""

import json
import os
import runpy
import sys
import tomllib
from pathlib import Path

import pytest
from mininet.net import Mininet

from flowtruth import Dataset, Model, Results
from flowtruth.common.system import run
from flowtruth.sim import sandbox

EXAMPLES = Path(__file__).parents[2] / "examples"
pytestmark = pytest.mark.network


def start_open_vswitch():
    """What a Mininet VM has running, but in the sandbox."""
    os.environ.update(
        {f"OVS_{k}DIR": str(sandbox.SCRATCH) for k in ("RUN", "DB", "LOG", "SYSCONF")}
    )
    run("mount", "-t", "sysfs", "sysfs", "/sys")
    run("ip", "link", "set", "lo", "up")
    run("ovsdb-tool", "create")
    run("ovsdb-server", f"--remote=punix:{sandbox.SCRATCH}/db.sock", "--detach")
    run("ovs-vsctl", "--no-wait", "init")
    run("ovs-vswitchd", "--disable-system", "--detach")


def test_a_mininet_script_gets_labels_queues_and_marks(tmp_path):
    def inside():
        start_open_vswitch()
        Mininet.inited = True  # else it changes the whole machine's sysctls
        sys.argv[1:] = [str(tmp_path)]
        runpy.run_path(str(EXAMPLES / "own_mininet.py"))

    sandbox.call(inside)
    data = Dataset(tmp_path / "data")
    labelled = data.flows().filter(src_ip="10.0.0.1")
    labels = labelled.select("application", "qos_class").rows()
    assert labels == [("ping", "transactional"), ("backup", "bulk")]
    backup = data.packets().filter(flow_id=labelled["flow_id"][1], direction=1)
    seconds = (backup["time_ns"].max() - backup["time_ns"].min()) / 1e9
    assert 1e6 < backup["ip_bytes"].sum() * 8 / seconds < 10.5e6
    log = map(json.loads, (tmp_path / "decisions.jsonl").read_text().splitlines())
    given = {decision["dscp"] for decision in log if decision["protocol"] == 6}
    assert set() < set(backup["dscp"]) - {0} <= given


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    """examples/plugin, laid out as an editable install leaves it."""
    project = tomllib.loads((EXAMPLES / "plugin/pyproject.toml").read_text())["project"]
    groups = [
        f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in entries.items())
        for group, entries in project["entry-points"].items()
    ]
    (info := tmp_path / "site/extras-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: extras\nVersion: 1\n")
    (info / "entry_points.txt").write_text("".join(groups))
    monkeypatch.setenv("PYTHONPATH", f"{info.parent}:{EXAMPLES / 'plugin'}")


@pytest.mark.usefixtures("plugin")
def test_a_package_adds_an_application_a_method_and_a_format(tmp_path, cli):
    def succeeds(*arguments):
        done = cli(*arguments, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stdout

    (tmp_path / "mine.yaml").write_text(
        "topology: {kind: dumbbell}\nduration: 1\narms: none\ntraffic: [{kind: fetch, client: h1}]"
    )
    succeeds("sweep", "mine.yaml", "--out", "out", "--seeds", 1)
    played = tmp_path / "out/runs/seed=0"
    assert Results.load(played).arms["none"].applications[0].experience["fetched"] > 0
    succeeds("export", played / "none", "--format", "labels", "--out", "exported")
    assert set((tmp_path / "exported/train.txt").read_text().split()) == {"fetch"}
    rows = (f"{size},{'large' if size > 10 else 'small'}\n" for size in [1, 2, 3, 50, 70] * 4)
    (tmp_path / "flows.csv").write_text("size,label\n" + "".join(rows))
    succeeds("train", "flows.csv", "--method", "stump", "--out", "stump.model")
    assert Model.load(tmp_path / "stump.model").manifest.method == "stump"
