"""River's forests as JSON, with a fixed list of the types that may occur."""

import json
from collections import defaultdict
from functools import partial
from importlib import import_module
from random import Random
from typing import Any

_KINDS = {
    name.rpartition(".")[2]: f"river.{name.rpartition('.')[0]}"
    for name in (
        "drift.adwin.ADWIN",
        "forest.adaptive_random_forest.ARFClassifier",
        "forest.adaptive_random_forest.BaseTreeClassifier",
        "metrics.accuracy.Accuracy",
        "metrics.confusion.ConfusionMatrix",
        "proba.gaussian.Gaussian",
        "tree.nodes.arf_htc_nodes.RandomLeafNaiveBayesAdaptive",
        "tree.nodes.branch.NominalBinaryBranch",
        "tree.nodes.branch.NominalMultiwayBranch",
        "tree.nodes.branch.NumericBinaryBranch",
        "tree.splitter.gaussian_splitter.GaussianSplitter",
        "tree.splitter.nominal_splitter_classif.NominalSplitterClassif",
        "_river_rust.drift.AdaptiveWindowing",
        "_river_rust.stats.RsGaussian",
    )
}
_SERIES = {"list": list, "tuple": tuple, "set": set}
_DEFAULTS: dict[str, Any] = {
    "dict": dict,
    "float": float,
    "int": int,
    "defaultdict": partial(defaultdict, float),
}


def to_json(learners: object) -> str:
    """Random generators are left out: `from_json` is given the one that they are to share."""
    return json.dumps(_plain(learners), separators=(",", ":"))


def from_json(text: str, random: Random) -> Any:
    try:
        return _revived(json.loads(text), random)
    except (LookupError, TypeError, AttributeError, ImportError, RecursionError) as error:
        raise ValueError(f"the stored state of river's learners is unusable: {error!r}") from None


def _plain(value: Any) -> Any:
    """A number or text as it is, and anything else as a list that starts with its kind."""
    if value is None or isinstance(value, int | float | str):
        return value
    kind = type(value).__name__
    if kind in _SERIES:
        return [kind, *map(_plain, value)]
    if isinstance(value, dict):
        default = getattr(value, "default_factory", None)
        name = default and type(default()).__name__
        return ["dict", name, *([_plain(key), _plain(item)] for key, item in value.items())]
    if isinstance(value, bytes):
        return ["bytes", value.hex()]
    if isinstance(value, Random):
        return ["random"]
    if _KINDS.get(kind) != type(value).__module__:
        raise TypeError(f"a {kind} cannot be stored")
    _, (_, *arguments), state, *_ = value.__reduce_ex__(2)
    return [kind, _plain(arguments), _plain(state)]


def _revived(value: Any, random: Random) -> Any:
    if not isinstance(value, list):
        return value
    kind, *parts = value
    if kind in _SERIES:
        return _SERIES[kind](_revived(part, random) for part in parts)
    if kind == "dict":
        items = {_revived(key, random): _revived(item, random) for key, item in parts[1:]}
        return defaultdict(_DEFAULTS[parts[0]], items) if parts[0] else items
    if kind == "bytes":
        return bytes.fromhex(parts[0])
    if kind == "random":
        return random
    maker = getattr(import_module(_KINDS[kind]), kind)
    arguments, state = (_revived(part, random) for part in parts)
    made = maker.__new__(maker, *arguments)
    if hasattr(made, "__setstate__"):
        made.__setstate__(state)
    else:
        vars(made).update(state)
    return made
