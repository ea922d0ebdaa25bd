"""The HTML page."""

from collections.abc import Sequence
from pathlib import Path

from flowtruth.common.page import Table, write_page
from flowtruth.common.wording import ABSENT, percent, some
from flowtruth.groundtruth.validate import plots, verdict
from flowtruth.groundtruth.validate.comparisons import MOST_UNITS, Service, Units
from flowtruth.groundtruth.validate.results import PAGE, NotedFlow, Validation, Verdicts

MOST_ROWS = 300
_OUTCOMES = {True: "differ", False: "none found", None: "too few"}


def _flows(flows: Sequence[NotedFlow]) -> Table:
    rows = [
        (
            f"{flow.dataset}/{flow.file}".removeprefix("./"),
            str(flow.flow_id),
            flow.endpoints or ABSENT,
            ", ".join(filter(None, (flow.application, flow.qos_class, flow.service))),
            flow.reason,
        )
        for flow in flows[:MOST_ROWS]
    ]
    return Table(("table", "flow_id", "endpoints", "labels", "but"), rows, labels=5)


def _verdicts(verdicts: Verdicts, said: dict[str, dict[str, int]] | None = None) -> Table:
    rows = []
    for name, tally in [*verdicts.applications.items(), ("all", verdicts)]:
        protocols = {} if tally is verdicts else (said or {}).get(name, {})
        words = [some((f"{protocol} {n:,}" for protocol, n in protocols.items()), 4)] * bool(said)
        counts = (f"{count:,}" for count in (tally.agree, tally.disagree, tally.cannot_tell))
        rows.append((name, *words, *counts, percent(tally.agreement)))
    names = ["application", "nDPI said"] if said else ["application"]
    return Table((*names, "agree", "disagree", "cannot tell", "agreement"), rows, len(names))


def _blind_spots(result: Validation) -> Table:
    rows = [
        (spot.application, spot.given_labels_of, percent(spot.seen), percent(spot.share))
        for spot in result.swaps.blind_spots[:MOST_ROWS]
    ]
    return Table(("a flow of", "given the labels of", "seen", "unseen, of all swaps"), rows, 2)


def _tests(result: Validation, kind: str) -> Table:
    rows = [
        (
            *(test.first, test.second, test.measure, _OUTCOMES[test.differ]),
            "{}+{}".format(*test.units),
            f"{test.distance:.3f}",
            f"{test.cliffs_delta:+.2f}",
            ABSENT if test.adjusted_p_value is None else f"{test.adjusted_p_value:.3f}",
            *(
                f"{threshold:.3f}{'*' if test.distance >= threshold else ''}"
                for threshold in (test.paper_threshold, test.two_sample_threshold)
            ),
        )
        for test in result.ks
        if test.kind == kind
    ]
    names = "first", "second", "measure", "difference"
    return Table((*names, "units", "D", "delta", "p", "Grano-GT", "two-sample"), rows, len(names))


def _balance(result: Validation, label: str) -> Table:
    shares = result.balance[label]
    flows, size = (sum(getattr(s, name) for s in shares.values()) for name in ("flows", "bytes"))
    rows = [
        (
            name,
            f"{s.flows:,}",
            percent(s.flows / flows),
            f"{s.bytes:,}",
            percent(s.bytes / (size or 1)),
        )
        for name, s in shares.items()
    ]
    return Table((label, "flows", "share", "bytes", "share"), rows[:MOST_ROWS])


def _shortcuts(result: Validation) -> Table:
    rows = [
        (s.label, s.column, "yes" if s.gives_away else "no")  # noqa: RUF005
        + tuple(map(percent, (s.accuracy, s.balanced, s.majority)))
        for s in result.shortcuts
    ]
    return Table(("label", "from", "gives it away", "accuracy", "mean recall", "majority"), rows, 3)


def _datasets(result: Validation) -> Table:
    rows = [
        (
            part.dataset,
            ", ".join(filter(None, (part.scenario, f"seed {part.seed}", part.arm))),
            some(f"{name} {s}" for name, s in part.files.items() if s != "ok") or "all match",
            some(f"{count:,} {reason}" for reason, count in part.packets_skipped.items()) or "none",
            *(f"{count:,}" for count in (part.flows, part.packets_read, part.drops)),
        )
        for part in result.datasets
    ]
    return Table(("folder", "run", "checksums", "in no flow", "flows", "packets", "drops"), rows, 4)


def write_report(
    result: Validation,
    title: str,
    services: Sequence[Service],
    references: Sequence[tuple[Units, Units]],
    folder: Path,
) -> None:
    write_page(
        folder / PAGE,
        Path(__file__).with_name(PAGE),
        title=title,
        result=result,
        headline=verdict.headline(result),
        overview=Table(("check", "result"), verdict.overview(result), 2),
        percent=percent,
        most_rows=MOST_ROWS,
        most_units=MOST_UNITS,
        flows=_flows,
        verdicts=_verdicts,
        blind_spots=_blind_spots(result),
        tests={kind: _tests(result, kind) for kind in ("repeats", "services", "reference")},
        balance=[_balance(result, label) for label in result.balance],
        shortcuts=_shortcuts(result),
        datasets=_datasets(result),
        plots=plots,
        service_curves=plots.service_curves(services),
        reference_curves=plots.reference_curves(references),
    )
