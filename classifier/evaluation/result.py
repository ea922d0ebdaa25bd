"""What an evaluation found, as it is stored in evaluation.json."""

from os import PathLike
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from flowtruth.classifier.evaluation.scores import ROC_POINTS, Interval
from flowtruth.common.files import read_versioned
from flowtruth.common.settings import naming_fields

FORMAT_VERSION = 1
RESULTS = "evaluation.json"


class ClassScores(BaseModel):
    """`roc` is the true-positive rate at each of the evaluation's `roc_false_positive_rates`."""

    flows: int
    precision: float
    recall: float
    f1: float
    byte_recall: float | None
    roc_auc: float | None
    roc: list[float]


class ColumnScores(BaseModel):
    """One column of a label such as `application,service`."""

    flow_accuracy: float
    macro_f1: float


class MethodScores(BaseModel):
    """All folds' test flows are pooled. `unknown` is wrong. Intervals are at 95%.

    intervals: by measure; `gain` is that of the flow accuracy less the first method's.
    confusion: a row for each true class and a column for each answer, in the order of `answers`.
    by_packets: the first fold's flow accuracy from only so many packets of each flow.
    over_time: the flow accuracy in equal stretches of a test in time order.
    chosen: with a selector, in how many folds each feature was kept.
    findings: what the estimator tells of itself, such as its clusters, as a mean over the folds.
    """

    flow_accuracy: float
    byte_accuracy: float | None
    macro_f1: float
    flow_g_mean: float
    byte_g_mean: float | None
    intervals: dict[str, Interval]
    gain: float | None
    unknown_share: float
    accuracy_without_duplicates: float | None
    fold_accuracies: list[float]
    classes: dict[str, ClassScores]
    columns: dict[str, ColumnScores]
    answers: list[str]
    confusion: list[list[int]]
    by_packets: dict[int, float] = {}
    over_time: list[float]
    training_seconds: float  # for one fold
    flows_per_second: float
    incremental: bool
    feature_set: str
    features: list[str]
    chosen: dict[str, int]
    findings: dict[str, float]
    left_out: dict[str, str]


class Duplicates(BaseModel):
    """Test flows that equal a training flow of their fold in all that a method may see."""

    flows: int
    share: float


class Evaluation(BaseModel):
    format_version: int = FORMAT_VERSION
    versions: dict[str, str]
    data: list[str]
    label: str
    flows: int
    unlabelled_flows: int
    classes: dict[str, int]
    packets: int | None
    seed: int
    split: str
    split_description: str
    folds: int
    tested_flows: int
    majority_accuracy: float  # of always answering the commonest class of the test flows
    duplicates: Duplicates
    notes: list[str]
    methods: dict[str, MethodScores]
    not_run: dict[str, str]
    roc_false_positive_rates: list[float] = ROC_POINTS.tolist()

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> Self:
        """What `evaluate` wrote in a folder."""
        path = Path(folder).expanduser() / RESULTS
        with naming_fields(str(path)):
            return cls.model_validate(read_versioned(path, FORMAT_VERSION))

    def text(self) -> str:
        """The comparison, for a terminal."""
        from flowtruth.classifier.evaluation.tables import as_text

        return as_text(self)
