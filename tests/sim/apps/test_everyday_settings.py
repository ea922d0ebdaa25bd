"""What applications draw, refuse and work out, with no network."""

import itertools
import random
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pytest

from flowtruth.common.errors import FlowtruthError
from flowtruth.sim import apps
from flowtruth.sim.agents import waits
from flowtruth.sim.agents.chatter import PROTOCOLS
from flowtruth.sim.agents.mqtt import relay
from flowtruth.sim.agents.pages import pages
from flowtruth.sim.agents.playback import Playback
from flowtruth.sim.agents.web import Web
from flowtruth.sim.apps import _libraries
from flowtruth.sim.apps._served import Varied
from flowtruth.sim.requirements import require_programs
from flowtruth.sim.scenario import Scenario
from flowtruth.topologies import Dumbbell

KINDS = [kind for kind in apps.shipped().values() if issubclass(kind, Varied)]


@pytest.mark.parametrize("kind", KINDS)
def test_draws_are_seeded_varied_and_can_be_saved(kind):
    def draw(seed):
        return kind.varied(random.Random(seed), client="h2", start=3, duration=4)

    drawn = [draw(seed) for seed in range(40)]
    assert drawn[7] == draw(7)
    assert len(set(drawn)) > 3
    for app in drawn:
        assert (app.client, app.start, app.duration) == ("h2", 3, 4)
        saved = app.model_dump(mode="json")
        assert kind(**saved).model_dump(mode="json") == saved


@pytest.mark.parametrize(
    ("written", "version"), [(1.1, "1.1"), (2, "2"), (2.0, "2"), ("h3", "3"), ("HTTP/1.1", "1.1")]
)
def test_http_versions_as_people_write_them(written, version):
    assert apps.Download(client="h1", http=written).http == version


@pytest.mark.parametrize(
    ("kind", "fields", "named"),
    [
        (apps.WebBrowsing, {"http": 3, "tls": False}, "tls"),
        (apps.WebBrowsing, {"http": 4}, "http"),
        (apps.VideoStream, {"segment": "6s", "buffer": "8s"}, "buffer"),
        (apps.VideoStream, {"bitrate": 4}, "bitrate"),
        (apps.Upload, {"size": 0}, "size"),
        (apps.Upload, {"name": "x" * 201}, "name"),
        (apps.Sftp, {"direction": "Sideways"}, "direction"),
        (apps.BitTorrent, {"size": "5GB"}, "size"),
    ],
)
def test_mistakes_name_their_field(kind, fields, named):
    with pytest.raises(FlowtruthError, match=f"{named}: "):
        kind(client="h1", **fields)


def scenario(*traffic, **settings):
    traffic = [{"client": "h1", **app} for app in traffic]
    return Scenario(topology=Dumbbell(servers=2), duration=5, traffic=traffic, **settings)


def test_http_3_on_a_small_mtu_is_refused_when_loaded():
    traffic = {"kind": "download"}, {"kind": "upload", "http": 3}
    with pytest.raises(FlowtruthError, match=r"mtu: traffic\.1 \(upload\) needs at least 1280"):
        scenario(*traffic, mtu=1279)
    assert scenario(*traffic, mtu=1280).mtu == 1280


OWN_SERVER = {"kind": "command", "qos_class": "web", "command": "a", "server_command": "b"}


@pytest.mark.parametrize(
    ("first", "second", "port"),
    [
        ({"kind": "download"}, {"kind": "sftp", "port": 443}, "TCP port 443"),
        ({"kind": "upload"}, {"kind": "download", "tls": False, "port": 443}, "TCP port 443"),
        ({"kind": "upload", "http": 3}, {"kind": "ntp", "port": 443}, "UDP port 443"),
        ({"kind": "upload", "server": "srv2"}, {"kind": "snmp", "port": 53}, "UDP port 53"),
        ({"kind": "dns_lookups"}, {"kind": "mail", "port": 53}, "TCP port 53"),
        (
            {"kind": "lan_chatter", "protocol": "stun"},
            {"kind": "ntp", "port": 3478},
            "UDP port 3478",
        ),
        (OWN_SERVER | {"port": 8000}, OWN_SERVER | {"port": 8000}, "TCP port 8000"),
    ],
)
def test_two_servers_on_one_port_are_refused_when_loaded(first, second, port):
    with pytest.raises(FlowtruthError, match=rf"traffic\.1 .*{port} of srv1 .*traffic\.0"):
        scenario(first, second)
    assert scenario(first, second | {"server": "srv2"}).traffic[1].server == "srv2"


def test_equal_servers_and_other_protocols_share_a_port():
    usual = [
        {"kind": kind} for kind in ("sftp", "ssh_session", "upload", "api_calls", "dns_lookups")
    ]
    others = [{"kind": "download", "http": 3}, {"kind": "ntp", "port": 22}, OWN_SERVER, OWN_SERVER]
    assert len(scenario(*usual, *others).traffic) == 9


def test_a_name_is_text():
    assert apps.Ping(client="h1", name=2024).application == "2024"
    assert apps.Ping(client="h1", name="Zoë's Call").application == "Zoë's Call"


def test_choices_in_any_case():
    assert apps.LanChatter(client="h1", protocol="mDNS").protocol == "mdns"
    assert apps.BitTorrent(client="h1", transport="uTP").transport == "utp"
    assert apps.VoiceCall(client="h1", codec="Opus", srtp="GCM").codec == "opus"
    assert apps.WebRtcCall(client="h1", video="VP9").video == "vp9"
    assert apps.Game(client="h1", style="World").style == "world"
    assert (
        apps.Command(client="h1", qos_class="web", command="ls", protocol="UDP").protocol == "udp"
    )


@pytest.mark.parametrize(
    ("kind", "given"),
    [
        (apps.VoiceCall, {"codec": "pcmu"}),
        (apps.VoiceCall, {"audio_rate": "24kbit"}),
        (apps.VoiceCall, {"ringing": 1}),
        (apps.VideoCall, {"ice": False}),
        (apps.VideoStream, {"segment": 10}),
        (apps.VideoStream, {"buffer": 3}),
    ],
)
def test_draws_never_contradict_what_is_given(kind, given):
    drawn = [kind.varied(random.Random(seed), client="h1", **given) for seed in range(40)]
    assert all(len({getattr(app, name) for app in drawn}) == 1 for name in given)


def test_missing_libraries_are_named_before_a_run(monkeypatch, tmp_path):
    plugins = tmp_path / "lib" / "any-linux-gnu" / "gstreamer-1.0"
    plugins.mkdir(parents=True)
    for name in ("opus", "rawparse"):
        (plugins / f"libgst{name}.so").touch()
    monkeypatch.setattr(_libraries, "find_program", lambda name: tmp_path / "bin" / name)
    monkeypatch.setattr(_libraries, "SYSTEM_PYTHON", "/bin/false")
    traffic = [apps.VoiceCall(client="h1"), apps.BitTorrent(client="h1")]
    with pytest.raises(FlowtruthError, match="plugins-good python3-libtorrent") as refusal:
        require_programs(traffic)
    assert "plugins-base" not in str(refusal.value)


def test_a_publisher_that_dies_is_a_failure(monkeypatch, tmp_path):
    for name, script in {
        "pub": "read line; exit 7",
        "sub": "while kill -0 $PPID; do sleep 1; done",
    }.items():
        (tmp_path / f"mosquitto_{name}").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / f"mosquitto_{name}").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    with ProcessPoolExecutor(1, get_context("spawn")) as agent:  # it leaves its loop open
        error = agent.submit(relay, [], 0, time.monotonic() + 60, 1, 10).exception()
    assert str(error) == "mosquitto_pub ended with status 7"


def test_a_given_version_is_not_drawn_as_plain_text():
    drawn = (apps.Upload.varied(random.Random(n), client="h1", http=3) for n in range(40))
    assert all(app.tls for app in drawn)


def test_the_same_seed_gives_the_same_pages():
    web = Web("srv1.test", 443, "2", True, Path(), Path(), 1500, Path())

    def first(seed):
        return list(itertools.islice(pages(web, seed, 20, 4, 8000, 2), 5))

    assert first(1) == first(1) != first(2)


@pytest.mark.parametrize("protocol", PROTOCOLS.values())
def test_chatter_is_never_as_steady_and_fast_as_a_call(protocol):
    for seed in range(20):
        gaps = [gap for gap, _ in itertools.islice(protocol.messages(random.Random(seed)), 200)]
        assert max(gaps) > 0.2


def test_waits_that_never_ended_count(monkeypatch):
    timed = waits.Waits("page")

    def at(now, action, *key):
        monkeypatch.setattr(waits.time, "monotonic", lambda: now)
        return action(*key)

    at(0, timed.begin, "stuck")
    at(0, timed.begin, "done")
    at(1, timed.end, "done")
    at(2, timed.end, "done")
    for key in range(3):
        at(9.99, timed.begin, key)
    figures = at(10, timed.figures)
    assert figures == {"page_p50_ms": 1000, "page_p95_ms": 10_000, "finished": 1, "unfinished": 4}


def test_playback_worked_out_by_hand():
    show = Playback(began=100, segment=2)
    for arrived, bitrate in [(101, 1e6), (102, 1e6), (106, 4e6)]:
        show.add(arrived, bitrate)
    assert show.figures(111) == {
        "startup_s": 1,
        "played_s": 6,
        "stalls": 2,  # from 105 to 106, and from 108 to the end
        "stalled_s": 4,
        "bitrate_mbps": 2,
        "switches": 1,
    }
    assert show.figures(104)["stalls"] == show.figures(104)["switches"] == 0
    assert Playback(100, 2).figures(107)["startup_s"] == 7
