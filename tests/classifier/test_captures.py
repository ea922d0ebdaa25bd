import os
import shutil
from types import SimpleNamespace

import polars as pl
import pytest
from scapy.layers.inet import IP, UDP

from flowtruth.classifier.cicflowmeter_names import OLDER_NAMES
from flowtruth.classifier.classify import classify, classify_part
from flowtruth.classifier.evaluation import evaluate
from flowtruth.classifier.evaluation import trial as trials
from flowtruth.classifier.examples import Examples, Part
from flowtruth.classifier.fitting import View
from flowtruth.classifier.model_file import Model
from flowtruth.classifier.roles import spelt_as
from flowtruth.classifier.train import fit_stream, train
from flowtruth.common.errors import FlowtruthError
from flowtruth.flows.extract import read_flows, write_flows
from flowtruth.flows.pcap_writer import PcapWriter
from flowtruth.flows.records import RAW_IP

KINDS = {"voice": ([172, -172] * 20, 10**7), "transactional": ([40, -100], 2 * 10**7)}
ENDS = "10.0.0.1", "10.0.0.2"


@pytest.fixture
def captures(tmp_path):
    """One capture of ten flows for each class."""
    for label, (sizes, gap) in KINDS.items():
        (tmp_path / label).mkdir()
        with PcapWriter(tmp_path / label / "x.pcap", link=RAW_IP) as writer:
            for flow in range(10):
                for at, size in enumerate(sizes):
                    src, dst = ENDS[:: 1 if size > 0 else -1]
                    packet = IP(src=src, dst=dst) / UDP(sport=4000 + flow, dport=4000 + flow)
                    writer.write_ip((flow + 1) * 10**9 + at * gap, bytes(packet / bytes(abs(size))))
    return tmp_path


@pytest.mark.parametrize("split", ["time", "random"])
def test_each_test_flow_of_a_divided_capture_gets_its_own_answer(
    captures, toy_model_file, monkeypatch, split
):
    monkeypatch.setattr(trials, "fit_stream", lambda *_: Model.load(toy_model_file))
    result = evaluate(captures, split=split, folds=2)
    assert result.methods["default"].flow_accuracy == 1


def test_a_model_of_cicflowmeter_s_columns_classifies_a_capture(captures):
    table = pl.concat(
        read_flows(captures / label, features="cicflowmeter").with_columns(Label=pl.lit(label))
        for label in KINDS
    )
    model = train(table, method="c45")
    assert classify(captures, model)["predicted"].to_list() == sorted([*KINDS] * 10)
    capture = captures / "voice/x.pcap"
    dataset = SimpleNamespace(manifest=SimpleNamespace(restart_at=()))
    with pytest.raises(FlowtruthError, match="classify its capture"):
        classify_part(Part("run", read_flows(capture), dataset, capture), model)
    older = table.rename({"Total Fwd Packet": "Tot Fwd Pkts", "Flow Bytes/s": "Flow Byts/s"})
    older = older.with_columns(table["Fwd Header Length"].alias("Fwd Header Length.1"))
    with pytest.warns(UserWarning, match="less accurate on captures"):
        assert (
            classify(capture, train(older, method="c45"))["predicted"].to_list() == ["voice"] * 10
        )


def test_each_older_name_is_of_a_column_that_the_meter_writes(captures):
    table = read_flows(captures / "voice/x.pcap", features="cicflowmeter")
    assert all(old in spelt_as(table, [old]).columns for old in OLDER_NAMES)


def test_folders_name_applications_unless_all_name_qos_classes(captures):
    assert Examples.open(captures).label == "qos_class"
    odd = (captures / "voice").rename(captures / os.fsdecode(b"=z [1]* 'caf\xe9'"))
    write_flows(odd, captures / "flows.parquet")
    examples = Examples.open(captures)
    assert examples.label == "application"
    assert examples.class_counts() == {"=z [1]* 'caf\\xe9'": 10, "transactional": 10}


def test_a_capture_beside_the_folders_is_given_no_label(captures):
    shutil.copy(captures / "voice/x.pcap", captures)
    with pytest.raises(FlowtruthError, match=r"x\.pcap has no labels"):
        train(captures)


def test_short_flows_are_left_out_and_counted(captures):
    with pytest.warns(UserWarning, match="'transactional' have no flow"):
        examples = Examples.open(captures, min_packets=3)
    assert (examples.class_counts(), examples.short) == ({"voice": 10}, 10)
    with pytest.raises(FlowtruthError, match="drop --min-packets"):
        fit_stream(examples, View(), 0)


def test_a_model_that_saw_no_short_flow_gives_none_a_class(captures):
    table = Examples.open(captures).table
    table = table.with_columns(label=(pl.col("src_port") % 2).cast(pl.String))
    found = classify(table, train(table, label="label", method="c45", packets=5, min_packets=10))
    assert (found["predicted"] == "unknown").equals(table["qos_class"] == "transactional")
