import pytest

from flowtruth.common import units


@pytest.mark.parametrize(
    "text",
    [
        "20Mbit",
        "20 Mbps",
        " 20mbit/s ",
        "20 Mb/s",
        "20000kbit",
        "0.02Gbit",
        "2e7 bps",
        "0,020Gbit",
        "20,0 Mbits/sec",
    ],
)
def test_a_rate_as_people_write_it(text):
    assert units.parse_rate(text) == pytest.approx(20e6)


@pytest.mark.parametrize(
    "text", [20, "20", "20MB/s", "20 MBps", "2,500Mbit", "1e308Gbit", "-1Mbit", "fast", ""]
)
def test_an_ambiguous_rate_is_refused(text):
    with pytest.raises(ValueError, match="20Mbit"):
        units.parse_rate(text)


@pytest.mark.parametrize(
    ("text", "seconds"), [(30, 30), ("30 S", 30), ("250ms", 0.25), ("2min", 120), (1e-05, 1e-5)]
)
def test_durations(text, seconds):
    assert units.parse_duration(text) == pytest.approx(seconds)


@pytest.mark.parametrize("text", ["2m", "1:30", True, float("nan"), "1e999s", None])
def test_what_is_no_duration(text):
    with pytest.raises(ValueError, match="duration"):
        units.parse_duration(text)


def test_a_delay_needs_its_unit_unless_it_is_zero():
    assert units.parse_delay(0) == 0
    with pytest.raises(ValueError, match="unit"):
        units.parse_delay(10)


def test_sizes_and_percentages():
    assert [units.parse_size(size) for size in ("2MB", "1 KiB", 512)] == [2_000_000, 1024, 512]
    assert units.parse_percent("0.5 %") == 0.5
    with pytest.raises(ValueError, match="100%"):
        units.parse_percent(101)
