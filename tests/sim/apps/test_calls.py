"""Calls and games, played on a real network and checked against the capture."""

import random
import statistics
from collections import Counter

import pytest

from flowtruth.common.errors import FlowtruthError, RunError
from flowtruth.sim import apps
from flowtruth.topologies import Dumbbell

network = pytest.mark.network
SECONDS = 9


def link(loss=0):
    return Dumbbell(clients=2, rate="100Mbit", delay="10ms", loss=loss)


@pytest.fixture(scope="module")
def clean(play):
    def voice(name, **fields):
        return apps.VoiceCall(client="h1", name=name, **fields)

    opus = {"codec": "opus", "audio_rate": "16kbit", "variable_rate": False, "rtcp": "none"}
    traffic = [
        apps.VoiceCall(client="h1", rtcp_interval=60),
        apps.VideoCall(client="h2"),
        apps.Game(client="h2"),
        voice("phone", sip=True, rtcp="separate", codec="pcma", packet_time="30ms", srtp="hmac80"),
        voice("joined", **opus, packet_time="60ms", direction="up"),
        voice("radio", **opus, direction="down", srtp="gcm", header_extension=8, relay="channel"),
        voice("muted", muted="client", silence_suppression=True, comfort_interval=0.2, rtcp="none"),
        voice("relayed", ice=True, dtls=True, relay="indication", spare_pairs=1, speakers=2),
        apps.VideoCall(client="h2", name="room", audio="separate", rate="240kbit", frame_rate=15),
        apps.Game(client="h2", name="fast", tick_rate=64),
        apps.Game(client="h2", name="world", style="world", login="6kB"),
    ]
    return play(link(), traffic, SECONDS)


@network
@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("voice_call", [("voice", "pcmu")]),
        ("video_call", [("conferencing", "h264+opus")]),
        ("game", [("gaming", "shooter")]),
        ("phone", [("voice", "pcma"), ("transactional", "sip"), ("transactional", "rtcp")]),
        ("radio", [("voice", "opus")]),
        ("relayed", [("voice", "pcmu"), ("transactional", "stun")]),
        ("room", [("conferencing", "h264"), ("voice", "opus")]),
    ],
)
def test_only_media_is_labelled_real_time(clean, name, labels):
    assert clean.services(name) == Counter(labels)


@network
@pytest.mark.parametrize(
    ("name", "direction", "size", "gap_ms"),
    [
        ("voice_call", 1, 12 + 160, 20),
        ("voice_call", -1, 12 + 160, 20),
        ("phone", 1, 12 + 240 + 10, 30),
        ("joined", 1, 12 + 4 + 3 * 39, 60),
        ("radio", 1, 4 + 12 + 8 + 40 + 16, 20),
        ("muted", 1, 12 + 1, 200),
    ],
)
def test_audio_has_its_size_and_pace(clean, name, direction, size, gap_ms):
    assert statistics.mode(clean.sizes(name, direction)) == size
    assert clean.gap_ms(name, direction) == pytest.approx(gap_ms, rel=0.2)


@network
def test_one_way_calls_go_their_way(clean):
    assert clean.sizes("joined", -1) == clean.sizes("radio", -1) == []
    assert clean.media("joined")["src_ip"] == clean.media("radio")["dst_ip"]


@network
def test_video_has_its_rate(clean):
    frames = clean.felt["video_call"]["frames_received"]
    assert 60 < frames <= 60 * SECONDS
    assert clean.media("video_call")["bytes"] * 8 / (frames / 30) == pytest.approx(1.1e6, rel=0.2)
    assert max(clean.sizes("video_call")) <= 12 + 1200


@network
def test_a_clean_link_feels_clean(clean):
    for name, felt in clean.felt.items():
        assert all(felt[key] < 2 for key in felt if key.endswith("percent")), name
    heard = clean.felt["voice_call"]["audio_packets_received"]
    assert 100 < heard <= 2 * 50 * SECONDS + 2
    assert heard == pytest.approx(clean.media("voice_call")["packets"], rel=0.03)
    assert clean.felt["voice_call"]["audio_delay_p95_ms"] >= 10
    assert 3.5 < clean.felt["voice_call"]["mos"] < 4.41  # that of G.711 with no delay
    assert 10 <= clean.felt["phone"]["call_setup_ms"] < 2000  # SIPp ticks each 10 ms
    assert 20 <= clean.felt["game"]["round_trip_p50_ms"] < 100
    updates = clean.media("game")["bwd_packets"]
    assert clean.felt["game"]["updates_received"] == pytest.approx(updates, rel=0.03)


@network
def test_games_tick_and_log_in(clean):
    assert clean.gap_ms("game") == pytest.approx(40, rel=0.2)
    assert clean.gap_ms("fast", -1) == pytest.approx(1000 / 64, rel=0.2)
    assert clean.sizes("world", -1)[:20].count(1200) >= 5


@network
def test_loss_is_a_result_and_nothing_is_fragmented(play):
    rng = random.Random(1)
    traffic = [
        apps.VoiceCall(client="h1", packet_time="10ms"),
        apps.VideoCall(client="h1", packet_size=1460, relay="indication", srtp="gcm", fec=20),
        apps.Game(client="h2", tick_rate=100),
        # Without SIP, as every try of an INVITE is lost now and then.
        apps.VoiceCall.varied(rng, client="h2", name="varied voice", sip=False),
        apps.VideoCall.varied(rng, client="h2", name="varied video", sip=False),
        apps.Game.varied(rng, client="h2", name="varied game"),
    ]
    lossy = play(link(loss=20), traffic, 7, ip_version=6, mtu=1280)
    assert lossy.felt["voice_call"]["audio_loss_percent"] == pytest.approx(20, abs=7)
    assert lossy.felt["game"]["updates_lost_percent"] == pytest.approx(20, abs=7)
    assert lossy.felt["video_call"]["frames_lost_percent"] > 40
    assert lossy.felt["video_call"]["frozen_s"] > 0.2
    assert 1000 < max(lossy.sizes("video_call")) <= 1280 - 48
    for app in traffic:
        assert (
            sum(n for (role, _), n in lossy.services(app.application).items() if role == app.role())
            == 1
        )


@network
def test_a_call_without_media_fails_the_run(play):
    with pytest.raises(RunError, match="voice_call: no audio from h1 reached"):
        play(link(), [apps.VoiceCall(client="h1", duration=1e-6)], 1)


@network
def test_browsers_and_sip_phones_call_over_ipv6(play):
    call = apps.WebRtcCall(client="h1", height=180, frame_rate=10)
    played = play(link(), [call, apps.VoiceCall(client="h2", sip=True)], 9, ip_version=6)
    assert played.services("voice_call") == {("voice", "pcmu"): 1, ("transactional", "sip"): 1}
    assert played.services("webrtc_call") == {("conferencing", "vp8+opus"): 1}
    assert ":" in played.media("webrtc_call")["src_ip"]
    assert played.felt["webrtc_call"]["frames_received"] > 0
    assert played.felt["webrtc_call"]["audio_packets_received"] > 10


@pytest.mark.parametrize(
    ("fields", "impairments"),
    [
        ({"codec": "pcma"}, (0, 25.1)),
        ({"codec": "opus", "audio_rate": "8.5kbit"}, (16, 20.3)),
        ({"codec": "opus", "audio_rate": "6kbit", "variable_rate": False}, (46.3, 8.9)),
        ({"codec": "opus", "audio_rate": "256kbit"}, (2, 16)),
    ],
)
def test_each_codec_and_rate_has_its_impairments(fields, impairments):
    assert apps.VoiceCall(client="h1", **fields).codec_impairments() == impairments


@pytest.mark.parametrize("app", [apps.VoiceCall, apps.VideoCall, apps.Game, apps.WebRtcCall])
def test_varied_settings_are_valid_seeded_and_can_be_stored(app):
    drawn = [app.varied(random.Random(seed), client="h1", duration=5) for seed in range(200)]
    assert drawn[7] == app.varied(random.Random(7), client="h1", duration=5)
    assert len(set(drawn)) > 150
    for each in drawn:
        stored = each.model_dump(mode="json", exclude_none=True)
        assert app(**stored).model_dump(mode="json", exclude_none=True) == stored


@pytest.mark.parametrize(
    ("app", "fields", "message"),
    [
        (apps.VoiceCall, {"packet_time": "25ms"}, "packet_time: choose a multiple of 10ms"),
        (apps.VoiceCall, {"audio_rate": "8kbit"}, "audio_rate: G.711"),
        (apps.VoiceCall, {"ringing": "1s"}, "ringing: .* set ice"),
        (apps.VideoCall, {"rate": "50Mbit"}, "rate: .* from 60kbit to 9600kbit"),
        (apps.Game, {"inputs": {"size": 40}}, "inputs.interval"),
        (apps.WebRtcCall, {"packet_time": "30ms"}, "packet_time: choose from"),
    ],
)
def test_mistakes_name_their_field(app, fields, message):
    with pytest.raises(FlowtruthError, match=message):
        app(client="h1", **fields)
