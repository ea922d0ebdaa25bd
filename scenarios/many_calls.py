"""How soon does a call get its rule? 120 varied calls and games begin on a link that is full."""

import random

from flowtruth import Scenario, apps
from flowtruth.sim.command import run_script
from flowtruth.topologies import Dumbbell

KINDS = (apps.VoiceCall, apps.VideoCall, apps.Game)


def scenario(seed: int) -> Scenario:
    rng = random.Random(seed)
    calls = [
        KINDS[number % 3].varied(rng, client="h1", start=2 + number * 0.6, duration=5)
        for number in range(120)
    ]
    return Scenario(
        topology=Dumbbell(clients=2, rate="20Mbit", delay="10ms", queue=200),
        duration="80s",
        traffic=[
            apps.Download(client="h2", connections=2),
            apps.Upload(client="h2", connections=2),
            *calls,
        ],
        arms=["model"],
    )


if __name__ == "__main__":
    run_script(scenario)
