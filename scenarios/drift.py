"""Three games are played in short matches, and then two of them are updated.

A model of the first matches goes stale. Does one that keeps learning recover?
"""

from flowtruth import Scenario, apps
from flowtruth.topologies import Dumbbell

MATCHES, UPDATE_AT = 60, 20  # of each game
EVERY_SECONDS = 0.4
PACKET_BYTES = {"arena": (90, 200), "racer": (200, 420), "builder": (700, 700)}  # before, after


def feed(game: str, match: int) -> dict[str, object]:
    size = PACKET_BYTES[game][match >= UPDATE_AT]
    return {"interval": "33ms", "size": size, "size_spread": size / 4, "drift": 0.15}


scenario = Scenario(
    topology=Dumbbell(clients=1, rate="20Mbit", delay="10ms"),
    duration=MATCHES * EVERY_SECONDS + 1,
    traffic=[
        apps.Game(
            client="h1", name=game, start=n * EVERY_SECONDS, duration="1s", updates=feed(game, n)
        )
        for n in range(MATCHES)
        for game in PACKET_BYTES
    ],
    arms=["none"],
)

if __name__ == "__main__":
    scenario.main()
