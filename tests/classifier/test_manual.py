"""The examples of the manual's pages on tables and models, run as they are written."""

import gzip
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from flowtruth import Policy, read_table
from flowtruth.classifier.judges import by_model
from flowtruth.cli import build
from flowtruth.flows.pcap_writer import PcapWriter
from flowtruth.flows.records import RAW_IP

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests/stored/v1/dataset"
SIZES = {"calls": 160, "games": 60, "backup": 1400, "other": 600}


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text())


def run(line):
    done = CliRunner().invoke(build(), shlex.split(line, comments=True)[1:], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def run_commands(page):
    """What those that need no root print."""
    lines = "".join(blocks(page, "sh")).splitlines()
    return "".join(run(line) for line in lines if line.startswith("flowtruth"))


def write_capture(path, sizes):
    """A flow of twelve packets for each size, and then a look-up."""
    path.parent.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(list(str(path).encode()))
    with PcapWriter(path, RAW_IP) as writer:
        for flow, size in enumerate([*sizes, 40]):
            for n in range(12 if flow < len(sizes) else 1):
                length = 28 + size + int(random.integers(20))
                ip = f"4500{length:04x} 00000000 40110000 0a000001 0a000002"
                udp = f"{40000 + flow:04x} 1388 {length - 20:04x} 0000"
                writer.write_ip(10**18 + flow * 10**9 + n * 10**7, bytes.fromhex(ip + udp), length)


def test_the_operator_s_tutorial():
    for name, size in SIZES.items():
        for day in ("monday", "tuesday"):
            write_capture(Path("captures", name, f"{day}.pcap"), [size] * 6)
    write_capture(Path("today.pcap"), SIZES.values())
    printed = run_commands("tutorial-operator.md")
    assert "folds by capture (8 in all)" in printed and "--min-packets: 8 flows" in printed
    assert "Live, it decides once a flow has 10 packets" in printed
    assert read_table("today.csv")["predicted"].to_list() == [*SIZES, "unknown"]
    assert Path("report/evaluation.html").exists()

    Path("policy.yaml").write_text(blocks("tutorial-operator.md", "yaml")[0])
    judge = by_model(Path("office.model"), Policy.from_yaml(Path("policy.yaml")))
    marks = {t.qos_class: (t.dscp, bool(t.meter)) for t in judge.treatments if t.needs_rule}
    assert marks == {"calls": (46, False), "games": (46, False), "backup": (8, True)}
    live = next(block for block in blocks("tutorial-operator.md", "sh") if "control" in block)
    assert set(re.findall(r"--\S+", live)) <= set(run("flowtruth control --help").split())


@pytest.fixture
def table():
    """It has a time, so one fold does."""
    numbers = np.arange(60)
    return pl.DataFrame(
        {
            "Timestamp": 1_700_000_000 + numbers,
            "size": 100 * (numbers % 3) + numbers / 10,
            "application": ["shop", "shop", "tube"] * 20,
            "service": ["browse", "pay", "play"] * 20,
        }
    )


def test_the_page_on_learning(table):
    for name in ("flows.csv", "more.csv"):
        table.write_csv(name)
    assert "c45+cfs" in run_commands("learning.md")
    assert read_table("classes.csv")["predicted"].equals(table["service"])
    Path("ours.py").write_text(blocks("learning.md", "python")[0])
    printed = run("flowtruth evaluate flows.csv --label service --plugin ours.py --method mine")
    assert "mine, by class" in printed


def test_the_page_on_methods(table):
    nims = table.select("Timestamp", "size", pl.col("service").alias("class"))
    Path("nims.csv.gz").write_bytes(gzip.compress(nims.write_csv().encode()))
    shutil.copytree(STORED, "runs/one")
    for name in ("monday", "tuesday", "flows"):
        table.write_parquet(f"{name}.parquet")
    printed = run_commands("methods.md")
    assert "c45+fcbf+oversample" in printed and "Not incremental, so trained only once" in printed
    exec(blocks("methods.md", "python")[0])
    assert "200 rows of each class" in run("flowtruth methods")


def test_the_page_on_flows():
    Path("captures").mkdir()
    for name in ("trace.pcapng", "trace.pcap.gz", "captures/one.pcap"):
        shutil.copy(STORED / "capture.pcap", name)
    assert "in 25 flows" in run_commands("flows.md")
    names = {}
    exec(blocks("flows.md", "python")[0], names)
    assert len(names["frame"]) == names["counts"].flows == len(read_table("flows.csv")) == 25
