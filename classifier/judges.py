"""Who decides on live flows, and what the policy makes of each of their verdicts."""

import difflib
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from flowtruth.classifier.examples import JOINT
from flowtruth.classifier.heuristic import Heuristic
from flowtruth.classifier.list_engine import engine_for
from flowtruth.classifier.model_file import Model
from flowtruth.classifier.policy import OWN_CLASSES, Policy, Treatment
from flowtruth.common.classes import UNKNOWN
from flowtruth.common.errors import FlowtruthError
from flowtruth.flows.native import Array


class Decides(Protocol):
    @property
    def classes(self) -> Sequence[str]:
        """Its verdicts by name, with `unknown` last."""

    def feed(self, packets: Array) -> Array:
        """The DECISIONs that a batch of the meter's packets leads to."""


@dataclass(frozen=True)
class Judge:
    engine: Decides
    treatments: list[Treatment]  # of each verdict


def _labels(label: str, verdict: str) -> dict[str, str]:
    """A verdict that is no class, application or service may still be named by a queue."""
    columns = label.split(",")
    parts = verdict.split(JOINT, len(columns) - 1)
    return {"qos_class": verdict, **dict(zip(columns, parts, strict=False))}


def _check_names(policy: Policy, treatments: list[Treatment]) -> None:
    """One policy may serve several models, so only a near miss is taken for a slip of the pen."""
    said = {treatment.qos_class.casefold() for treatment in treatments}
    unqueued = [name for name in said if not policy.queue(name)]
    for name in policy.classes:
        if name.casefold() in said or name in OWN_CLASSES:
            continue
        problem = f"the policy has a queue for {name!r}, which this classifier never says"
        for meant in difflib.get_close_matches(name.casefold(), unqueued, n=1, cutoff=0.8):
            remedy = f"correct the name, or give {meant!r} a queue too"
            raise FlowtruthError(f"{problem}, and none for {meant!r}; {remedy}")
        if policy.dscp(name):
            warnings.warn(problem, stacklevel=1)


def judge(engine: Decides, label: str, policy: Policy) -> Judge:
    verdicts = [_labels(label, name) for name in engine.classes if name != UNKNOWN]
    treatments = [policy.treatment(**labels) for labels in verdicts]
    known = f"it tells {', '.join(engine.classes[:-1])} by {label}"
    for index, rule in enumerate(policy.rules):
        if not any(map(rule.matches, verdicts)):
            raise FlowtruthError(
                f"the policy's rules.{index} can match nothing that this classifier says: {known}; "
                "train a model with --label application,service, or change the rule"
            )
    _check_names(policy, treatments)
    if not any(treatment.needs_rule for treatment in treatments):
        raise FlowtruthError(
            f"the policy marks nothing that this classifier says: {known}; "
            "name those in the policy's queues or rules"
        )
    return Judge(engine, [*treatments, Treatment(UNKNOWN, policy.dscp(UNKNOWN))])


def by_model(path: Path | None, policy: Policy) -> Judge:
    model = Model.load(path)
    return judge(engine_for(model), model.manifest.label, policy)


def by_heuristic(policy: Policy) -> Judge:
    """It knows no applications, so the policy's rules are not for it."""
    return judge(Heuristic(), "qos_class", policy.model_copy(update={"rules": ()}))
