import polars as pl
import pytest

from flowtruth import FlowtruthError, Policy
from flowtruth.classifier.ports import class_by_port
from flowtruth.classifier.queues import split_buffer, tc_commands


def test_default_marks_are_those_of_rfc_4594():
    marks = {"voice": 46, "conferencing": 34, "gaming": 32, "interactive": 18, "transactional": 18}
    marks |= {"streaming": 26, "bulk": 10, "web": 0, "unknown": 0}
    assert {name: Policy().dscp(name) for name in marks} == marks


def test_every_arm_gets_the_same_buffer():
    for packets in range(10, 1200):
        limits = split_buffer(Policy(), packets)
        assert sum(limits) == packets
        assert min(limits) >= 1


def queue(name, dscp, **fields):
    return {"classes": [name], "dscp": dscp, "priority": 0, "guaranteed": 50, "buffer": 50} | fields


@pytest.mark.parametrize(
    ("queues", "message"),
    [
        ([queue("a", 0), queue("a", 46)], "'a' is in 2 queues"),
        ([queue("a", 10), queue("b", 46)], "dscp: 0"),
        ([queue("a", 0), queue("b", 64)], "queues.1.dscp"),
        ([queue("a", 0), queue("b", 46, guaranteed=60)], "more than 100%"),
        ([queue("a", 0), queue("b", 46, ceiling=10)], "ceiling"),
        ([queue("a", 0), queue("A", 46)], "'a' is in 2 queues"),
        ([queue("a", 0), queue("b", "AF44")], "a name such as EF"),
        ([queue("a", 0), queue("b", 46, guaranteed="2 MBps")], "in bits"),
        ([queue("a", 0, flow_limit="1Mbit"), queue("b", 46)], "cannot be policed"),
        ([queue("a", 0, buffer=100), queue("b", 46, buffer=None)], "some for every queue"),
    ],
)
def test_a_policy_that_cannot_be_honoured_is_refused(queues, message):
    with pytest.raises(FlowtruthError, match=message):
        Policy(queues=queues)


def test_a_file_as_people_save_it(tmp_path):
    text = """Confidence floor: 70%
Queues:
  - {Classes: "Voice, Café 'live'", DSCP: EF, Priority: 0, Guaranteed: 2 Mbps, Ceiling: 20 Mbps}
  - {classes: [Web, 7], dscp: df, priority: 1, guaranteed: 50 %, buffer: 80}
Rules:
"""
    (tmp_path / "p.yaml").write_text(text, "utf-8-sig", newline="\r\n")
    policy = Policy.from_yaml(tmp_path / "p.yaml")
    assert policy.classes == ["voice", "Café 'live'", "web", "7"]
    assert (policy.dscp("CAFÉ 'LIVE'"), policy.confidence_floor) == (46, 0.7)
    assert split_buffer(policy, 200) == [40, 160]
    assert Policy.model_validate_json(policy.model_dump_json()) == policy
    assert "rate 2000000bit ceil 10000000bit" in tc_commands("x", 10e6, 200, policy, 1500)[2]
    with pytest.raises(FlowtruthError, match=r"`guaranteed` adds up to 3\.5 Mbit/s"):
        policy.check_fits(3e6, 200)


def test_there_can_be_a_queue_for_every_dscp_if_the_buffer_allows():
    policy = Policy(queues=[queue(f"c{n}", n, guaranteed=1, buffer=None) for n in range(64)])
    assert split_buffer(policy, 64) == [1] * 64
    with pytest.raises(FlowtruthError, match="each of its 64 queues"):
        policy.check_fits(1e6, 50)


def test_port_rules():
    rows = [(40000, 53, 17), (22, 443, 6), (40000, 443, 6), (40000, 20002, 17), (40000, 22, 17)]
    flows = pl.DataFrame(rows, ["src_port", "dst_port", "protocol"], orient="row")
    expected = ["transactional", "interactive", "web", "unknown", "unknown"]
    assert flows.select(class_by_port()).to_series().to_list() == expected
