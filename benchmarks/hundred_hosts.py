"""A campus of 100 hosts, in which every client is active. Needs root.

flowtruth run benchmarks/hundred_hosts.py --out runs/hundred
"""

from flowtruth import Scenario, apps
from flowtruth.topologies import CampusTree

clients = [f"h{number}" for number in range(1, 99)]

scenario = Scenario(
    topology=CampusTree(buildings=7, clients=14, servers=2, rate="20Mbit"),
    duration="15s",
    arms=["none", "model"],
    traffic=[
        *(
            apps.DnsLookups(client=host, interval="2s", start=n / 20)
            for n, host in enumerate(clients)
        ),
        *(apps.VoiceCall(client=host, server="srv2") for host in clients[::28]),
        *(apps.Game(client=host, server="srv2") for host in clients[14::28]),
        *(apps.Download(client=host, start="2s") for host in clients[7::28]),
    ],
)

if __name__ == "__main__":
    scenario.main()
