"""flowtruth's public names, imported on first use."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from flowtruth.classifier.classify import classify as classify
    from flowtruth.classifier.control import Bottleneck as Bottleneck
    from flowtruth.classifier.control import control as control
    from flowtruth.classifier.evaluation import Evaluation as Evaluation
    from flowtruth.classifier.evaluation import evaluate as evaluate
    from flowtruth.classifier.methods import Method as Method
    from flowtruth.classifier.methods import register as register
    from flowtruth.classifier.model_file import Model as Model
    from flowtruth.classifier.policy import Policy as Policy
    from flowtruth.classifier.policy import Queue as Queue
    from flowtruth.classifier.policy import Rule as Rule
    from flowtruth.classifier.train import train as train
    from flowtruth.common.errors import FlowtruthError as FlowtruthError
    from flowtruth.flows.dataset import Dataset as Dataset
    from flowtruth.flows.extract import meter_flows as meter_flows
    from flowtruth.flows.extract import read_flows as read_flows
    from flowtruth.flows.extract import read_packets as read_packets
    from flowtruth.flows.extract import write_flows as write_flows
    from flowtruth.flows.read_table import read_table as read_table
    from flowtruth.groundtruth.browser.plan import Plan as Plan
    from flowtruth.groundtruth.browser.plan import Tab as Tab
    from flowtruth.groundtruth.export import export as export
    from flowtruth.groundtruth.export import exporter as exporter
    from flowtruth.groundtruth.validate import validate as validate
    from flowtruth.sim import apps as apps
    from flowtruth.sim.attach import qos as qos
    from flowtruth.sim.attach import record as record
    from flowtruth.sim.collect import collect as collect
    from flowtruth.sim.results import Results as Results
    from flowtruth.sim.run import run as run
    from flowtruth.sim.scenario import Scenario as Scenario
    from flowtruth.sim.sweep.study import sweep as sweep

_HOMES = {
    "Bottleneck": "classifier.control",
    "Dataset": "flows.dataset",
    "Evaluation": "classifier.evaluation",
    "FlowtruthError": "common.errors",
    "Method": "classifier.methods",
    "Model": "classifier.model_file",
    "Plan": "groundtruth.browser.plan",
    "Policy": "classifier.policy",
    "Queue": "classifier.policy",
    "Results": "sim.results",
    "Rule": "classifier.policy",
    "Scenario": "sim.scenario",
    "Tab": "groundtruth.browser.plan",
    "apps": "sim",
    "classify": "classifier.classify",
    "collect": "sim.collect",
    "control": "classifier.control",
    "evaluate": "classifier.evaluation",
    "export": "groundtruth.export",
    "exporter": "groundtruth.export",
    "meter_flows": "flows.extract",
    "qos": "sim.attach",
    "read_flows": "flows.extract",
    "read_packets": "flows.extract",
    "read_table": "flows.read_table",
    "record": "sim.attach",
    "register": "classifier.methods",
    "run": "sim.run",
    "sweep": "sim.sweep.study",
    "train": "classifier.train",
    "validate": "groundtruth.validate",
    "write_flows": "flows.extract",
}


def __dir__() -> list[str]:
    return sorted(_HOMES)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'flowtruth' has no attribute {name!r}")
        return getattr(__import__(f"flowtruth.{_HOMES[name]}", fromlist=[name]), name)
