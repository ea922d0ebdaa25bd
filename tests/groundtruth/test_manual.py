"""The examples in the pages on collecting and on data sets, as they are written there."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from flowtruth.groundtruth.export import export, read_export, registry
from flowtruth.groundtruth.validate import Rules, Validation
from flowtruth.sim import apps
from flowtruth.sim.collect.plans import load_plan
from tests.groundtruth import made

DOCS = Path(__file__).parents[2] / "docs"


def examples(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (DOCS / page).read_text())


def shell(script, folder):
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    options = {"cwd": folder, "env": os.environ | path, "capture_output": True, "text": True}
    done = subprocess.run(["sh", "-ec", script], **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.network
@pytest.mark.skipif(not all(map(shutil.which, ("weka", "tshark"))), reason="needs Weka and tshark")
def test_the_tutorial_at_a_small_size(tmp_path):
    for text in examples("tutorial-dataset.md", "(?:python|yaml)"):
        (tmp_path / text.split()[1]).write_text(text)
    sweep, *others = examples("tutorial-dataset.md", "sh")
    shell(sweep.replace("sudo ", "").replace("--seeds 5", "--seeds 2 --set duration=2s"), tmp_path)
    _, _, pandas, weka, tshark = (shell(script, tmp_path) for script in others)
    audit = Validation.load(tmp_path / "data")
    assert (audit.labelled_flows, audit.ndpi.applications["sensor"].agreement) == (1, 1)
    train, test = (
        t.filter(application="sensor") for t in read_export(tmp_path / "published").values()
    )
    firsts = [sorted(t.unique("src_ip", keep="first")["fwd_payload_bytes"]) for t in (train, test)]
    assert firsts[0] != firsts[1]  # each program has a seed of its own in each run
    assert re.search(r"sensor +\d", pandas)
    assert "Error on test data" in weka
    assert len(tshark.splitlines()) == test["packets"].sum()


def test_the_plans(tmp_path):
    script, in_scenario = examples("collect.md", "python")
    files = dict(
        zip(("a.yaml", "b.yaml", "c.py"), [*examples("collect.md", "yaml"), script], strict=True)
    )
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    wiki, local, python = (load_plan(tmp_path / name) for name in files)
    assert wiki.tabs[0].service("GET", "https://wiki.example.org/1.m4s") == "video"
    assert (local.sites["social"].http, python.link.loss) == ("3", 1)
    assert len(eval(in_scenario, {"apps": apps}).tabs) == 2


def test_the_rules_and_a_new_format(tmp_path, monkeypatch):
    (tmp_path / "rules.yaml").write_text(examples("datasets.md", "yaml")[0])
    assert Rules.from_yaml(tmp_path / "rules.yaml").protocols == {"backup": ("SSH", "RSYNC")}
    monkeypatch.setattr(registry, "_formats", registry.known_formats())
    exec(examples("datasets.md", "python")[-1], {})
    out = export(made.run_arm(tmp_path / "d"), tmp_path / "out", "labels").path
    assert len((out / "train.txt").read_text().splitlines()) == 70
