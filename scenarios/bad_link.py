"""Does the model still classify on a bad link? Vary `topology.loss`, `topology.jitter`, `mtu`."""

from flowtruth import Scenario, apps
from flowtruth.topologies import Dumbbell

scenario = Scenario(
    topology=Dumbbell(clients=3, rate="10Mbit", delay="20ms"),
    duration="7s",
    traffic=[
        apps.VoiceCall(client="h1"),
        apps.VideoCall(client="h1", rate="500kbit"),
        apps.Game(client="h2", style="world"),
        apps.SshSession(client="h2"),
        apps.VideoStream(client="h3", bitrate="1Mbit", segment="1s", buffer="2s"),
        apps.WebBrowsing(client="h3", objects=10, reading="1s"),
        apps.Download(client="h3"),
        apps.Tftp(client="h2", block=1024),  # it ignores the MTU, so a small one fragments it
    ],
    arms=["model"],
)

if __name__ == "__main__":
    scenario.main()
