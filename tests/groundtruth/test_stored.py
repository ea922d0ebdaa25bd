"""Files that earlier releases wrote. Add a folder for each new version, and change none."""

import json
import shutil
from pathlib import Path

import pytest

from flowtruth.common.errors import FlowtruthError
from flowtruth.groundtruth.export import export, read_export
from flowtruth.groundtruth.validate import Validation, validate
from tests.groundtruth import made

STORED = Path(__file__).parents[1] / "stored"


def test_a_collected_data_set_validates_as_it_did(tmp_path):
    then, now = Validation.load(STORED / "collected-1"), validate(STORED / "collected-1", tmp_path)
    assert then.passed
    assert (now.faults, now.datasets, now.balance) == ([], then.datasets, then.balance)


def test_its_episodes_export_as_they_did(tmp_path):
    export(STORED / "collected-1", tmp_path, "parquet,pcap", label="service")
    then, now = (read_export(folder)["train"] for folder in (STORED / "export-1", tmp_path))
    assert now.select(then.columns).equals(then)
    assert {path.stem for path in (tmp_path / "train").iterdir()} == set(then["service"])


@pytest.mark.parametrize(
    ("file", "newer", "read"),
    [
        ("collected-1/manifest.json", {"format_version": 2}, validate),
        ("collected-1/manifest.json", {"format_version": 2}, lambda d: export(d, f"{d}.csv")),
        ("collected-1/validation.json", {"format_version": 2}, Validation.load),
        ("export-1/croissant.json", {"schemaVersion": "flowtruth/2"}, read_export),
    ],
)
def test_a_newer_version_is_refused(tmp_path, file, newer, read):
    path = shutil.copytree((STORED / file).parent, tmp_path / "copy") / Path(file).name
    path.write_text(json.dumps(json.loads(path.read_text()) | newer))
    with pytest.raises(FlowtruthError, match=r"format version 2.*upgrade flowtruth"):
        read(path.parent)


def test_an_altered_export_is_refused(tmp_path):
    made.flip(shutil.copytree(STORED / "export-1", tmp_path / "copy") / "train.parquet", 100)
    with pytest.raises(FlowtruthError, match="changed after it was exported"):
        read_export(tmp_path / "copy")
