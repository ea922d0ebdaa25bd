"""Real Chromium on the local sites, scored against their servers' log."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import psutil
import pytest

import flowtruth
from benchmarks.browser_truth import compare_bytes, score_tabs, server_log
from flowtruth.common.errors import RunError
from flowtruth.common.system import find_program, run, wait_until
from flowtruth.flows.dataset import Dataset
from flowtruth.groundtruth.browser import evidence, spool
from flowtruth.groundtruth.browser.files import is_real_browsing
from flowtruth.groundtruth.browser.plan import Plan
from flowtruth.sim import doctor
from flowtruth.sim.apps.browser import Browser
from flowtruth.sim.collect import collect, lab
from flowtruth.topologies import Dumbbell

pytestmark = pytest.mark.network
IDLE = {"wait_for": "body.idle"}
FILES = {"capture.pcap", "manifest.json", "server.jsonl"} | {
    f"{name}.parquet" for name in ("flows", "episodes", "requests", "packet_services")
}


def clicks(*buttons):
    return [IDLE, *(step for button in buttons for step in ({"click": button}, IDLE))]


@contextmanager
def start(tmp_path, plan, *options, **environment):
    (tmp_path / "plan.yaml").write_text(json.dumps({"patience": 90} | plan))
    command = ["-m", "flowtruth", "collect", tmp_path / "plan.yaml", "--out", tmp_path / "out"]
    with subprocess.Popen(
        [sys.executable, *command, *options],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        env=os.environ | environment,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def descendant(process, word):
    def find():
        for child in psutil.Process(process.pid).children(recursive=True):
            try:
                if word in (line := " ".join(child.cmdline())) and "--type=" not in line:
                    return child
            except psutil.Error:
                continue
        return None

    wait_until(find, word, 120)
    return find()


def wait_for_requests(process, path, count=1):
    """Look into the server's private folder."""
    server = descendant(process, "sites.server")
    log = Path(f"/proc/{server.pid}/root{server.cmdline()[-1]}").with_name("server.jsonl")
    wait_until(lambda: log.exists() and log.read_text().count(f'"{path}"') >= count, path, 120)


def assert_all_right(folder):
    log = server_log(folder)
    tabs, compared = score_tabs(Dataset(folder).flows(), log), compare_bytes(folder, log)
    assert (tabs.right, tabs.wrong) == (tabs.flows, 0)
    assert compared.filter(pl.col("found") != pl.col("logged")).is_empty()


@pytest.fixture(scope="module")
def five_sites(tmp_path_factory):
    writing = {"type": {"into": "#text", "words": [5, 50]}}
    attaching = {"upload": {"into": "#file", "size": ["40kB", "90kB"]}}
    steps = {
        "social": [IDLE, {"click": "#play"}, attaching, *clicks(".react", "#upload", "#more")],
        "video": [IDLE, writing, *clicks("#comment", ".react", "#more")],
        "forum": [IDLE, writing, *clicks("#post", "#more")],
        "chat": [IDLE, writing, *clicks("#message", "#call")],
        "shop": clicks("#more", ".react"),
    }
    plan = Plan(
        tabs=[{"site": site, "steps": steps} for site, steps in steps.items()],
        link={"rate": "20Mbit", "loss": "1%", "reorder": "3%"},
        patience=90,
    )
    return collect(plan, tmp_path_factory.mktemp("five") / "out", seed=3)[0]


def test_tabs_and_bytes_are_as_the_servers_logged_them(five_sites):
    assert five_sites.manifest.settings["problems"] == []
    assert_all_right(five_sites.folder)
    flows = five_sites.flows()
    assert set(flows["http_version"].drop_nulls()) == {"1.1", "2", "3"}
    assert flows.filter(service="call", protocol=17)["qos_class"].to_list() == ["voice"] * 2
    assert set(flows.filter(pl.col("tab").is_null())["application"]) <= {"browser"}


def test_every_packet_has_its_bytes_shared_out(five_sites):
    shares = pl.read_parquet(five_sites.folder / "packet_services.parquet")
    totals = shares.group_by("number", "flow_id").agg(pl.col("bytes").sum()).sort("number")
    assert totals.rows() == five_sites.packets().select("number", "flow_id", "payload_bytes").rows()
    services = shares.drop_nulls("service").group_by("number").agg(pl.col("service").n_unique())
    assert set(shares.filter("mixed")["number"]) == set(
        services.filter(pl.col("service") > 1)["number"]
    )


def test_episodes_are_rows_like_flows(five_sites):
    episodes = pl.read_parquet(five_sites.folder / "episodes.parquet")
    assert episodes.schema == five_sites.flows().schema
    assert {"browse", "post", "comment", "react", "upload", "video", "message", "call"} == set(
        episodes["service"]
    )
    upload = episodes.filter(service="upload")
    assert set(upload.select("application", "qos_class").rows()) == {("social", "bulk")}
    assert 40_000 < upload["fwd_payload_bytes"].sum() < 140_000


def test_no_secret_and_no_query_is_kept(five_sites):
    assert {path.name for path in five_sites.folder.iterdir()} == FILES
    assert not is_real_browsing(five_sites.manifest)
    urls = pl.read_parquet(five_sites.folder / "requests.parquet")["url"]
    assert "wss://chat.test/socket" in urls
    assert not urls.str.contains("as=").any()


def test_tabs_that_share_connections_are_listed_and_ctrl_c_keeps_them(tmp_path):
    steps = [*clicks("#message", ".react"), {"script": "fetch(address('/end'))"}, {"wait": 600}]
    tabs = [{"site": "chat", "name": name, "steps": steps} for name in ("=ann", "bob")]
    with start(tmp_path, {"tabs": tabs, "contexts": "shared"}) as process:
        wait_for_requests(process, "/end", 2)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(90) == 0, process.stderr.read()
    dataset = Dataset(tmp_path / "out")
    assert dataset.manifest.settings["ended"] == "interrupted"
    assert ["=ann", "bob"] in dataset.flows()["tabs"].to_list()
    tabs = score_tabs(dataset.flows(), server_log(dataset.folder))
    assert (tabs.right, tabs.wrong) == (tabs.flows, 0)
    requests = pl.read_parquet(dataset.folder / "requests.parquet")
    for service in ("react", "message"):
        assert sorted(requests.filter(service=service)["tab"]) == ["=ann", "bob"]


def test_a_crash_keeps_what_was_collected_and_leaves_no_secret(tmp_path):
    tab = {"site": "forum", "steps": [*clicks(".react", "#more", "#post"), {"wait": 600}]}
    plan = {"tabs": [tab], "service_labels": "time_threshold"}
    with start(tmp_path, plan) as process:
        wait_for_requests(process, "/post")
        browser = descendant(process, "--ssl-key-log-file")
        home = Path(browser.environ()["HOME"])
        inside = Path(f"/proc/{browser.pid}/root{home}")
        modes = [
            (inside / name).stat().st_mode for name in ("", "keys.log", "netlog.json", "profile")
        ]
        assert not any(mode & 0o077 for mode in modes)
        assert not any(home.iterdir())
        assert browser.uids().effective != 0
        browser.kill()
        assert process.wait(90) == 1
        assert "crashed" in process.stderr.read()
    assert not home.exists()
    assert Dataset(tmp_path / "out").manifest.settings["ended"] == "crashed"
    episodes = pl.read_parquet(tmp_path / "out" / "episodes.parquet")
    assert {"browse", "react"} <= set(episodes.filter(application="forum")["service"])
    assert set(episodes["label_source"]) == {"time_threshold"}


def test_a_full_disk_ends_the_browsing_and_what_came_before_is_labelled(tmp_path):
    plan = {"tabs": [{"site": "shop", "steps": clicks("#more")}], "duration": 90}

    def fill():
        with lab.private_folder(for_root=True) as disk:
            run("mount", "-o", f"remount,size={spool.SPARE_BYTES + 500_000}", disk)
            (tmp_path / "out").symlink_to(disk)
            with start(tmp_path, plan) as process:
                assert process.wait(90) == 1
            return shutil.copytree(disk, tmp_path / "copy")

    dataset = Dataset(lab.in_own_thread(fill))
    assert "No space left" in dataset.manifest.settings["problems"][0]
    assert dataset.flows().filter(tab="shop")["bytes"].sum() > 100_000


def test_a_failure_in_labelling_keeps_the_capture(tmp_path, monkeypatch):
    monkeypatch.setattr(evidence, "read_journal", lambda _: 1 / 0)
    with pytest.raises(RunError, match=r"ZeroDivisionError.* capture\.pcap is kept"):
        collect(Plan(tabs=[{"site": "forum", "steps": []}], patience=90), tmp_path)
    assert flowtruth.read_flows(tmp_path / "capture.pcap")["bytes"].sum() > 10_000


@pytest.mark.skipif(
    not all(map(find_program, ("Xvfb", "xdotool"))), reason="needs Xvfb and xdotool"
)
def test_a_person_clicks_in_a_window_and_closes_it(tmp_path):
    fill = "element('comment').style = 'position: fixed; inset: 0; width: 100%';"
    fill += "fetch(address('/end'))"
    plan = {"tabs": [{"site": "shop", "steps": [IDLE, {"script": fill}]}]}
    with subprocess.Popen(
        ["Xvfb", "-displayfd", "1", "-nolisten", "tcp"], stdout=subprocess.PIPE
    ) as screen:
        try:
            display = {"DISPLAY": f":{int(screen.stdout.readline())}"}
            with start(tmp_path, plan, "--visible", **display) as process:
                wait_for_requests(process, "/end")
                click = ["xdotool", "mousemove", "500", "500", "click", "--repeat", "3", "1"]
                subprocess.run(click, env=os.environ | display, check=True)
                wait_for_requests(process, "/comment")
                subprocess.run(["xdotool", "key", "ctrl+w"], env=os.environ | display, check=True)
                assert process.wait(90) == 0, process.stderr.read()
        finally:
            screen.terminate()
    assert "comment" in pl.read_parquet(tmp_path / "out" / "episodes.parquet")["service"]


def test_a_browser_in_a_scenario(tmp_path):
    tab = {"site": "chat", "steps": clicks(".react", "#message", "#call"), "repeat": 1}
    scenario = flowtruth.Scenario(
        topology=Dumbbell(clients=2, rate="20Mbit", delay="2ms"),
        duration="6s",
        traffic=[
            Browser(client="h1", tabs=[tab], sites={"chat": {"http": "1.1"}}),
            flowtruth.apps.DnsLookups(client="h2"),
        ],
    )
    results = flowtruth.run(scenario, tmp_path, arms="none", report=False)
    assert results.arms["none"].applications[0].experience["requests"] > 0
    flows = Dataset(tmp_path / "none").flows()
    tabs = score_tabs(flows, server_log(tmp_path / "none"))
    assert (tabs.right, tabs.wrong) == (tabs.flows, 0)
    assert set(flows.filter(tab="chat").select("application", "qos_class").rows()) == {
        ("chat", "web")
    }
    assert set(flows.filter(application="dns_lookups")["label_source"]) == {"socket"}
    assert "browse" in pl.read_parquet(tmp_path / "none" / "episodes.parquet")["service"]


def test_doctor_starts_the_browser():
    assert doctor.check_browser().state == "ok"
