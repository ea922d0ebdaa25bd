"""A labelled data set: each seed draws a network, and a crowd of applications to use it.

sudo .venv/bin/python scenarios/corpus.py --out corpus --runs 40
"""

from flowtruth import Scenario, apps
from flowtruth.sim import corpus

SECONDS = 30  # a marked run of twice this overloads two cores

MIX: corpus.Mix = {  # starts a minute, and the least and most seconds that each lasts
    apps.VoiceCall: (40, 3, 4.5),
    apps.VideoCall: (30, 3, 4),
    apps.Game: (42, 3, 4.5),
    apps.SshSession: (24, 4, 8),
    apps.TelnetSession: (16, 4, 8),
    apps.RemoteDesktop: (3, 6, 10),
    apps.VideoStream: (25, 5, 9),
    apps.WebBrowsing: (10, 5, 12),
    apps.Download: (11, 3, 6),
    apps.Upload: (5, 3, 6),
    apps.Sftp: (2, 3, 6),
    apps.Ftp: (1, 3, 6),
    apps.Rsync: (1, 3, 6),
    apps.Mail: (1, 3, 6),
    apps.BitTorrent: (2, 5, 8),
    apps.Tftp: (1, 3, 6),
    apps.Uftp: (1, 3, 6),
    apps.ApiCalls: (16, 6, 14),
    apps.DnsLookups: (55, 8, 20),
    apps.LanChatter: (10, 10, 24),
    apps.Mqtt: (4, 6, 14),
    apps.Snmp: (4, 6, 14),
    apps.Ntp: (3, 8, 20),
    apps.Ping: (3, 6, 14),
}


def scenario(seed: int, crowd: float = 1) -> Scenario:
    return corpus.draw_crowd("corpus", seed, MIX, SECONDS, crowd, slow=(8, 25), fast=(35, 120))


if __name__ == "__main__":
    corpus.main(scenario)
