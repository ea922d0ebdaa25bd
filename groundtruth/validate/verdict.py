"""The verdict in words, the same on the page and on the terminal."""

from flowtruth.common.wording import percent, printable
from flowtruth.groundtruth.validate.results import Tally, Validation

MOST_PRINTED = 20


def headline(result: Validation) -> str:
    count = len(result.faults)
    return f"{count} fault{'s' * (count > 1)} found" if count else "No fault found"


def _tally(tally: Tally) -> str:
    return f"{tally.agree:,} agree, {tally.disagree:,} disagree, {tally.cannot_tell:,} cannot tell"


def overview(result: Validation) -> list[tuple[str, str]]:
    states = [state for part in result.datasets for state in part.files.values()]
    flows, size = percent(result.labelled_flows), percent(result.labelled_bytes)
    lines = [
        ("Coverage", f"{flows} of {result.flows:,} flows and {size} of bytes are labelled"),
        ("Checksums", f"{states.count('ok'):,} of {len(states):,} files match"),
        ("Drops", f"{result.drops:,} packets"),
        ("nDPI", _tally(result.ndpi)),
        ("DNS", _tally(result.ndpi.dns)),
    ]
    if result.name_rules.applications:
        lines.append(("Name rules", f"{_tally(result.name_rules)} (not independent)"))
    if result.swaps.seen is not None:
        seen = f"{percent(result.swaps.seen)} of possible label swaps would be seen"
        for spot in result.swaps.blind_spots[:1]:
            other = "another of its flows" if spot.given_labels_of == spot.application else None
            seen += f"; most missed: {spot.application} as {other or spot.given_labels_of}"
        lines.append(("Swaps", seen))
    for kind in ("repeats", "services", "reference"):
        if outcomes := [test.differ for test in result.ks if test.kind == kind]:
            differ, alike, few = map(outcomes.count, (True, False, None))
            lines.append((f"K-S {kind}", f"{differ} differ, {alike} do not, {few} are too small"))
    return lines


def text(result: Validation) -> str:
    lines = [f"{name:<14}{value}" for name, value in overview(result)] + [""]
    for word, findings in (("warning", result.warnings), ("FAULT", result.faults)):
        lines += [f"{word}: {finding}" for finding in findings[:MOST_PRINTED]]
        if len(findings) > MOST_PRINTED:
            lines.append(f"{word}: and {len(findings) - MOST_PRINTED:,} more")
    return "\n".join(map(printable, [*lines, headline(result)]))
