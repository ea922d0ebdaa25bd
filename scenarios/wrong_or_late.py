"""What does a late or a wrong decision cost a call? A backup keeps the link full."""

from flowtruth import Scenario, apps
from flowtruth.topologies import Dumbbell

scenario = Scenario(
    topology=Dumbbell(clients=2, rate="5Mbit", delay="10ms", queue=200),
    duration="6s",
    traffic=[
        apps.Upload(client="h2", connections=4),
        apps.WebBrowsing(client="h2", reading="0.2s"),  # in the queue where undecided flows wait
        apps.VoiceCall(client="h1", start="1s"),
    ],
    arms=["none", "mistaken", "oracle"],
    mistakes={"late": "2s"},  # or, for instance, {"wrong": {"voice": "bulk"}}
)

if __name__ == "__main__":
    scenario.main()
