"""Labels, a capture and QoS in a Mininet network that you built yourself.

sudo .venv/bin/python examples/own_mininet.py OUT
"""

import sys
from functools import partial
from pathlib import Path

from mininet.net import Mininet
from mininet.node import OVSSwitch, RemoteController
from mininet.topo import SingleSwitchTopo

import flowtruth

out = Path(sys.argv[1])
net = Mininet(
    SingleSwitchTopo(2),
    switch=partial(OVSSwitch, protocols="OpenFlow13", datapath="user"),  # or "kernel"
    controller=partial(RemoteController, ip="127.0.0.1", port=6653),
)
try:
    net.start()
    client, server = net.hosts
    net["s1"].dpctl("-O OpenFlow13 add-flow", "actions=normal")  # or your Ryu app forwards
    for host in net.hosts:
        host.cmd(f"ethtool -K {host.intf()} tx off")  # which the userspace datapath needs
    server.cmd("iperf --server >/dev/null &")

    link = flowtruth.Bottleneck(interfaces=["s1-eth2"], rate="10Mbit", queue=60)
    with (
        flowtruth.qos("s1-eth2", bottleneck=link, listen=6653, log=out / "decisions.jsonl"),
        flowtruth.record(net, "s1-eth2", out / "data") as labels,
    ):
        net.waitConnected()
        ping, backup = f"ping -c 3 -i 0.2 {server.IP()}", f"iperf --client {server.IP()} --time 2"
        client.cmd(labels.command(client, ping, application="ping", qos_class="transactional"))
        client.cmd(labels.command(client, backup, application="backup", qos_class="bulk"))
finally:
    net.stop()

print(flowtruth.Dataset(out / "data").flows().select("application", "qos_class", "bytes"))
