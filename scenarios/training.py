"""The runs that the bundled model learns from. scripts/rebuild-model plays them and trains it.

The thousands of the seed choose the kind of run: see KINDS.
"""

import random
from collections.abc import Callable

from flowtruth import Scenario, apps
from flowtruth.scenarios import corpus as crowds
from flowtruth.scenarios import home_office
from flowtruth.sim import corpus
from flowtruth.sim.agents.chance import spread
from flowtruth.topologies import AccessLink, Dumbbell

SHAPES = (Dumbbell, AccessLink)  # the others are left for testing the model on

CALLS: corpus.Mix = {
    apps.VoiceCall: (90, 2.5, 3.5),
    apps.VideoCall: (55, 2.5, 3),
    apps.Game: (100, 2.5, 3),
    apps.ApiCalls: (18, 4, 10),
    apps.Download: (3, 3, 6),
    apps.Upload: (2, 3, 6),
}
TRANSFERS: corpus.Mix = {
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
LASTING: corpus.Mix = {
    **{kind: (per_minute / 5, 15, 55) for kind, (per_minute, _, _) in crowds.MIX.items()},
    apps.DnsLookups: (2, 4, 8),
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


def _browser_calls(seed: int) -> Scenario:
    """Calls between real browsers, among the chatter that is most like them."""
    rng = random.Random(seed)
    topology = corpus.draw_topology(rng, rng.uniform(10, 60), SHAPES)
    calls = [apps.WebRtcCall.varied(rng, client=name, duration=12) for name in ("h1", "h2")]
    return Scenario(
        name="browser_calls",
        topology=topology,
        duration=20,
        traffic=[*calls, *corpus.draw_traffic(rng, topology, SMALL_PACKETS, 20, 1)],
        arms=["oracle" if seed % 2 else "none"],
    )


def _calls(seed: int) -> Scenario:
    """Many short calls and games, since their first second is what the model must know best."""
    return corpus.draw_crowd("calls", seed, CALLS, 70, 1, (8, 24), (30, 100), SHAPES)


def _transfers(seed: int) -> Scenario:
    """Players, pages and transfers, which all fill the link."""
    return corpus.draw_crowd("transfers", seed, TRANSFERS, 60, 1, (18, 45), (45, 150), SHAPES)


def _lasting(seed: int) -> Scenario:
    """Fewer applications, which stay."""
    return corpus.draw_crowd("lasting", seed, LASTING, 60, 1, (10, 28), (30, 100), SHAPES)


KINDS: dict[int, Callable[[int], Scenario]] = {
    2: _household,
    3: _browser_calls,
    4: _calls,
    6: _transfers,
    7: _lasting,
}


def scenario(seed: int, crowd: float = 1) -> Scenario:
    return KINDS[seed // 1000](seed)


if __name__ == "__main__":
    corpus.main(scenario)
