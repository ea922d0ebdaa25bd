"""What CICFlowMeter's older releases call its columns, as in CIC-IDS2017 and CSE-CIC-IDS2018."""

_STATISTICS = ("Max", "Min", "Mean", "Std")


def _each_way(way: str, long: str) -> dict[str, str]:
    return {
        f"TotLen {way} Pkts": f"Total Length of {way} Packet",
        f"Total Length of {way} Packets": f"Total Length of {way} Packet",
        **{f"{way} Pkt Len {name}": f"{way} Packet Length {name}" for name in _STATISTICS},
        f"{way} IAT Tot": f"{way} IAT Total",
        f"{way} Header Len": f"{way} Header Length",
        f"{way} Pkts/s": f"{way} Packets/s",
        f"{way} Seg Size Avg": f"{way} Segment Size Avg",
        f"Avg {way} Segment Size": f"{way} Segment Size Avg",
        f"{way} Byts/b Avg": f"{way} Bytes/Bulk Avg",
        f"{way} Avg Bytes/Bulk": f"{way} Bytes/Bulk Avg",
        f"{way} Pkts/b Avg": f"{way} Packet/Bulk Avg",
        f"{way} Avg Packets/Bulk": f"{way} Packet/Bulk Avg",
        f"{way} Blk Rate Avg": f"{way} Bulk Rate Avg",
        f"{way} Avg Bulk Rate": f"{way} Bulk Rate Avg",
        f"Subflow {way} Pkts": f"Subflow {way} Packets",
        f"Subflow {way} Byts": f"Subflow {way} Bytes",
        f"Init {way} Win Byts": f"{way} Init Win Bytes",
        f"Init_Win_bytes_{long}": f"{way} Init Win Bytes",
    }


OLDER_NAMES = {
    **_each_way("Fwd", "forward"),
    **_each_way("Bwd", "backward"),
    "Tot Fwd Pkts": "Total Fwd Packet",
    "Total Fwd Packets": "Total Fwd Packet",
    "Tot Bwd Pkts": "Total Bwd packets",
    "Total Backward Packets": "Total Bwd packets",
    "Flow Byts/s": "Flow Bytes/s",
    "Flow Pkts/s": "Flow Packets/s",
    **{f"Pkt Len {name}": f"Packet Length {name}" for name in _STATISTICS},
    "Min Packet Length": "Packet Length Min",
    "Max Packet Length": "Packet Length Max",
    "Pkt Len Var": "Packet Length Variance",
    **{
        f"{flag} Flag Cnt": f"{flag} Flag Count"
        for flag in ("FIN", "SYN", "RST", "PSH", "ACK", "URG", "ECE")
    },
    "CWE Flag Count": "CWR Flag Count",
    "Pkt Size Avg": "Average Packet Size",
    "act_data_pkt_fwd": "Fwd Act Data Pkts",
    "min_seg_size_forward": "Fwd Seg Size Min",
}
