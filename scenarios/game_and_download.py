"""A game against a download. Does a model do better than a home router's rule of thumb?"""

from flowtruth import Scenario, apps
from flowtruth.topologies import AccessLink

scenario = Scenario(
    topology=AccessLink(clients=2, down="10Mbit", up="2Mbit", delay="10ms", queue=200),
    duration="7s",
    traffic=[
        apps.Download(client="h2", connections=4),
        apps.Game(client="h1", start="2s"),
    ],
    arms=["none", "heuristic", "model"],
)

if __name__ == "__main__":
    scenario.main()
