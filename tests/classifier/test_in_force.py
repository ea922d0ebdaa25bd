import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from flowtruth.classifier.in_force import decided_flows, in_force

PACKETS = pl.DataFrame(
    {
        "flow_id": [0, 1, 0, 0, 2, 0],
        "time_ns": [10, 11, 20, 20, 25, 40],
        "number": range(6),
        "ip_bytes": [5000, 60, 100, 300, 60, 200],
    }
)
LOG = pl.DataFrame(
    {
        "flow_id": [0, 1, 0],
        "time_ns": [10, 11, 20],
        "number": [0, 1, 2],
        "qos_class": ["web", "transactional", "bulk"],
        "confidence": [0.6, 0.7, 0.9],
    }
)


def test_a_decision_holds_for_later_packets():
    packets, flows = in_force(PACKETS, LOG)
    assert packets["in_force"].to_list() == [None, None, "web", "bulk", None, "bulk"]
    assert flows.rows() == [
        (0, "bulk", pytest.approx(0.9)),
        (1, "transactional", 0.7),
        (2, "unknown", None),
    ]


def test_without_numbers_time_decides():
    packets, flows = in_force(PACKETS, LOG.drop("number", "confidence").reverse())
    assert packets["in_force"].to_list() == [None, None, "web", "web", None, "bulk"]
    assert flows.row(0) == (0, "web", None)


def test_no_decisions():
    packets, flows = in_force(PACKETS, LOG.clear())
    assert packets["in_force"].null_count() == 6
    assert flows["predicted"].to_list() == ["unknown"] * 3


def test_stretch_by_stretch_gives_what_the_whole_does():
    random, number = np.random.default_rng(0), np.arange(600)
    slot = random.integers(30, size=600)
    packets = pl.DataFrame(
        {"number": number, "slot": slot, "flow_id": slot + 30 * ((number + 7 * slot) // 250)}
    ).with_columns(ip_bytes=random.choice([50, 100], 600))
    log = packets.with_columns(
        qos_class=random.choice(["a", "b", "c"], 600), confidence=random.random(600)
    ).filter(random.random(600) < 0.3)
    stretches = (
        tuple(table.filter(pl.col("number") // 70 == n) for table in (packets, log))
        for n in range(9)
    )
    whole = in_force(packets, log)[1].filter(pl.col("predicted") != "unknown")
    assert_frame_equal(decided_flows(stretches).sort("flow_id"), whole)
