"""The runs that the bundled model learns from. scripts/rebuild-model plays them and trains it.

The thousands of the seed choose the kind of run. Seeds from 9000 to 9999 are for testing
the model: they are on kinds of topology that it has never seen.
"""

import random
from functools import partial

from flowtruth import FlowtruthError, Scenario, apps
from flowtruth.scenarios import home_office
from flowtruth.sim import corpus
from flowtruth.sim.agents.chance import spread
from flowtruth.topologies import AccessLink, CampusTree, Dumbbell, LeafSpine

SHAPES, TEST_SHAPES = (Dumbbell, AccessLink), (CampusTree, LeafSpine)

CALLS: corpus.Mix = {  # many and short, since the model must know their first second best
    apps.VoiceCall: (90, 2.5, 3.5),
    apps.VideoCall: (55, 2.5, 3),
    apps.Game: (100, 2.5, 3),
    apps.ApiCalls: (18, 4, 10),
    apps.Download: (3, 3, 6),
    apps.Upload: (2, 3, 6),
}
TRANSFERS: corpus.Mix = {  # they all fill the link
    apps.VideoStream: (70, 6, 20),
    apps.WebBrowsing: (36, 5, 12),
    apps.Download: (26, 3, 8),
    apps.Upload: (10, 3, 8),
    apps.Sftp: (3, 3, 6),
    apps.Ftp: (2, 3, 6),
    apps.Rsync: (2, 3, 6),
    apps.Mail: (2, 3, 6),
    apps.BitTorrent: (2, 5, 8),
    apps.Tftp: (3, 3, 6),
    apps.Uftp: (3, 3, 6),
    apps.ApiCalls: (30, 6, 14),
}
CHATTER: corpus.Mix = {  # small packets that are no call's
    apps.SshSession: (60, 4, 14),
    apps.TelnetSession: (24, 4, 14),
    apps.RemoteDesktop: (9, 6, 14),
    apps.ApiCalls: (70, 6, 14),
    apps.WebBrowsing: (12, 5, 12),
    apps.DnsLookups: (20, 4, 12),
    apps.LanChatter: (40, 10, 24),
    apps.Mqtt: (16, 6, 14),
    apps.Snmp: (12, 6, 14),
    apps.Ntp: (8, 8, 20),
    apps.Ping: (10, 6, 14),
}
LASTING: corpus.Mix = {
    kind: (per_minute, 15, 55)
    for per_minute, kinds in {
        8: [apps.VoiceCall, apps.Game],
        5: [apps.VideoCall, apps.VideoStream, apps.WebBrowsing, apps.SshSession, apps.ApiCalls],
        2: [apps.Download, apps.Upload, apps.TelnetSession, apps.LanChatter],
    }.items()
    for kind in kinds
}
SMALL_PACKETS: corpus.Mix = {apps.ApiCalls: (120, 6, 14), apps.Game: (60, 3, 6)}


def _household(seed: int) -> Scenario:
    """The home office on another link, for flows that share a full queue."""
    rng = random.Random(seed)
    link = Dumbbell(
        clients=4,
        rate=f"{spread(rng, 8, 40):.1f}Mbit",
        delay=f"{round(spread(rng, 3, 40), 1) + 0.05:.2f}ms",
        queue=round(spread(rng, 60, 400)),
    )
    return Scenario(
        name="household",
        topology=link,
        duration=home_office.scenario.duration,
        traffic=home_office.scenario.traffic,
        arms=[rng.choice(["none", "oracle"])],
    )


def _browser_calls(seed: int, crowd: float) -> Scenario:
    """Calls between real browsers, among the chatter that is most like them."""
    rng = random.Random(seed)
    topology = corpus.draw_topology(rng, rng.uniform(10, 60), SHAPES)
    calls = [apps.WebRtcCall.varied(rng, client=name, duration=12) for name in ("h1", "h2")]
    return Scenario(
        name="browser_calls",
        topology=topology,
        duration=20,
        traffic=[*calls, *corpus.draw_traffic(rng, topology, SMALL_PACKETS, 20, crowd)],
        arms=["oracle" if seed % 2 else "none"],
    )


def scenario(seed: int, crowd: float = 1) -> Scenario:
    draw = partial(corpus.draw_crowd, seed=seed, crowd=crowd, fast=(30, 100), shapes=SHAPES)
    match seed // 1000:
        case 2:
            return _household(seed)
        case 3:
            return _browser_calls(seed, crowd)
        case 4:
            return draw("calls", mix=CALLS, seconds=70, slow=(8, 24))
        case 6:
            return draw("transfers", mix=TRANSFERS, seconds=60, slow=(18, 45), fast=(45, 150))
        case 7:
            return draw("lasting", mix=LASTING, seconds=60, slow=(10, 28))
        case 8:
            return draw("chatter", mix=CHATTER, seconds=50, slow=(3, 20))
        case 9:
            return draw("test", mix=LASTING, seconds=60, slow=(10, 28), shapes=TEST_SHAPES)
    raise FlowtruthError("give a --seed from 2000 to 4999, or from 6000 to 9999")


if __name__ == "__main__":
    corpus.main(scenario)
