"""What `validate` found. `validation.json` holds a `Validation`."""

import os
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

from flowtruth.common.files import read_versioned
from flowtruth.common.settings import naming_fields
from flowtruth.groundtruth.checksums import State

FORMAT_VERSION = 1
JSON, PAGE = "validation.json", "validation.html"


class Finding(BaseModel):
    check: str
    dataset: str | None = None  # its folder, below the one that was validated
    file: str | None = None
    message: str

    def __str__(self) -> str:
        place = "/".join(part for part in (self.dataset, self.file) if part and part != ".")
        return f"{place}: {self.message}" if place else self.message


class NotedFlow(BaseModel):
    """Real browsing has no `endpoints`, since a report may travel further than its data set."""

    dataset: str
    file: str
    flow_id: int
    endpoints: str | None
    application: str | None
    qos_class: str | None
    service: str | None
    reason: str


class Part(BaseModel):
    """One data set folder."""

    dataset: str
    scenario: str
    seed: int
    arm: str | None
    files: dict[str, State]
    drops: int
    flows: int = 0
    packets_read: int = 0
    packets_in_flows: int = 0
    packets_skipped: dict[str, int] = {}


class Tally(BaseModel):
    """Flow counts. `agreement` is a fraction of the verdicts, and null if there are none."""

    agree: int = 0
    disagree: int = 0
    cannot_tell: int = 0
    agreement: float | None = None


class Verdicts(Tally):
    applications: dict[str, Tally] = {}
    disagreeing: list[NotedFlow] = []


class Ndpi(Verdicts):
    """Of the flows that have an application and are not DNS."""

    version: str
    dns: Verdicts
    protocols: dict[str, dict[str, int]]  # what nDPI said of each application's flows


class BlindSpot(BaseModel):
    application: str
    given_labels_of: str
    seen: float  # the fraction of such swaps that would be a fault
    share: float  # of all possible swaps, the fraction that is of this kind and unseen


class Swaps(BaseModel):
    contradicted: list[NotedFlow]
    suspect: list[NotedFlow]
    seen: float | None  # the fraction of all possible swaps that would be a fault
    blind_spots: list[BlindSpot]


class Duplicates(BaseModel):
    rows: int  # that repeat an earlier row's endpoints and start
    packets: int  # that repeat their flow's previous packet at once
    same_sizes: int  # flows whose sizes and directions repeat an earlier flow's
    same_sizes_other_label: int  # flows whose sizes and directions another application has too


class Share(BaseModel):
    flows: int
    bytes: int


class Shortcut(BaseModel):
    """How well looking up `column` alone names `label`. `balanced` is the mean recall."""

    label: str
    column: str
    accuracy: float
    balanced: float
    majority: float  # the accuracy of always naming the commonest label
    held_out: Literal["run", "flow"]
    gives_away: bool


class Comparison(BaseModel):
    """A two-sample Kolmogorov-Smirnov test. Units are flows or episodes, and values packets."""

    kind: Literal["repeats", "services", "reference"]
    first: str
    second: str
    measure: Literal["size", "gap"]
    units: tuple[int, int]
    values: tuple[int, int]
    distance: float  # D, the largest gap between the two EDFs
    cliffs_delta: float  # P(first > second) - P(first < second)
    p_value: float | None  # from permuting whole units; null if too few to ever reach 0.05
    adjusted_p_value: float | None = None  # Benjamini-Hochberg, within a kind
    differ: bool | None = None
    paper_threshold: float  # 1.358 / sqrt(n)
    two_sample_threshold: float  # 1.358 sqrt((n + m) / (n m))


class Validation(BaseModel):
    format_version: int = FORMAT_VERSION
    passed: bool
    faults: list[Finding]
    warnings: list[Finding]
    flows: int
    labelled_flows: float
    labelled_bytes: float
    drops: int
    datasets: list[Part]
    ndpi: Ndpi
    name_rules: Verdicts
    swaps: Swaps
    duplicates: Duplicates
    balance: dict[str, dict[str, Share]]
    shortcuts: list[Shortcut]
    ks: list[Comparison]
    ks_left_out: int = 0  # pairs of small services beyond the limit

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """What `validate` last wrote in a folder."""
        path = Path(folder).expanduser() / JSON
        with naming_fields(str(path)):
            return cls.model_validate(read_versioned(path, FORMAT_VERSION))
