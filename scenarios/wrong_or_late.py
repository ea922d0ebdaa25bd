"""What does a late or a wrong decision cost a call? A backup keeps half a second queued."""

from flowtruth import Scenario, apps
from flowtruth.topologies import Dumbbell

scenario = Scenario(
    topology=Dumbbell(clients=2, rate="5Mbit", delay="10ms", queue=200),
    duration="7s",
    traffic=[
        apps.Upload(client="h2", connections=4),
        apps.VoiceCall(client="h1", start="2s"),
    ],
    arms=["none", "mistaken", "oracle"],
    mistakes={"late": "2s"},  # or, for instance, {"wrong": {"voice": "bulk"}}
)

if __name__ == "__main__":
    scenario.main()
