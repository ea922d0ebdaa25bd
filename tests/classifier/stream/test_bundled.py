"""The bundled model on plain cases that no rebuild may lose, and on other people's traffic."""

import numpy as np
import polars as pl
import pytest

from flowtruth.classifier.classify import classify
from flowtruth.classifier.model_file import BUNDLED, Model
from flowtruth.classifier.stream.replay import replay_entries
from flowtruth.classifier.stream.sequences import Trace, join_traces
from flowtruth.common.classes import QOS_CLASSES, REALTIME_CLASSES, UNKNOWN


@pytest.fixture(scope="module")
def model():
    return Model.load()


def changes(model, sizes, directions, gaps_ms, protocol=17):
    """Each class that the flow gets, with the packet at which it does."""
    sizes, directions, gaps_ms = np.broadcast_arrays(sizes, directions, gaps_ms)
    trace = Trace(sizes.astype(float), directions.astype(np.int8), gaps_ms.cumsum() * 1e3, protocol)
    _, log = replay_entries(model, join_traces([trace]))
    return log.filter("changed").select("qos_class", "packets").rows()


def test_it_is_small_and_knows_every_class(model):
    assert BUNDLED.stat().st_size < 5e6
    assert set(model.manifest.classes) == {*QOS_CLASSES, UNKNOWN}


def test_a_look_up_is_known_at_its_query(model):
    assert changes(model, [35, 90], [1, -1], [0, 25]) == [("transactional", 1)]


def test_g711_is_voice_within_six_packets_and_stays_so(model):
    [(name, packets)] = changes(model, [172] * 3000, 1, 20)
    assert (name, packets <= 6) == ("voice", True)


def test_a_game_is_still_a_game_after_two_hours(model):
    rng, count = np.random.default_rng(0), 2 * 3600 * 60
    directions = np.resize([1, -1], count)
    sizes = np.where(directions > 0, rng.gumbel(45, 6, count), rng.gumbel(120, 36, count))
    found = changes(model, sizes.round().clip(10), directions, np.resize([20.3, 13], count))
    assert found[-1][0] == "gaming"
    assert found[-1][1] < 100


def test_a_call_that_turns_into_a_download_loses_its_class(model):
    sizes, directions = [172] * 200 + [1350, 1350, 40] * 1000, [1, -1] * 100 + [-1, -1, 1] * 1000
    found = changes(model, sizes, directions, [10] * 200 + [0.5] * 3000)
    assert found[0][0] == "voice"
    assert found[-1][0] not in REALTIME_CLASSES


@pytest.mark.parametrize("protocol", [6, 17])
@pytest.mark.parametrize("gap_ms", [0.1, 1, 11])
def test_a_steady_stream_of_full_packets_is_not_real_time(model, protocol, gap_ms):
    found = changes(model, [1448] * 3000, 1, gap_ms, protocol)
    assert found[-1][0] in ("bulk", UNKNOWN)


def test_noise_is_unknown(model):
    rng = np.random.default_rng(0)
    noise = rng.integers(1, 1472, 500), rng.choice([1, -1], 500), rng.exponential(30, 500)
    assert changes(model, *noise)[-1][0] == UNKNOWN


def test_real_quic_is_seldom_real_time(model, public_data):
    flows = classify(public_data / "tables" / "ucdavis-quic.parquet", model)
    assert flows.select(pl.col("predicted").is_in(REALTIME_CLASSES).mean()).item() <= 0.01
