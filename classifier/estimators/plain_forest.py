"""An adaptive random forest as plain lists, which answer as river does and need no river.

A forest is a list of trees, each its `weight` and `nodes`, the root first. A node is one of:
- a numeric test: `feature`, `threshold`, and `children` for values up to it and above it;
- a test of the application: `children` for each of its values, from -1 up;
- a leaf: each class's `logs` of a chance, to which naive Bayes adds the `normals` (a feature, and
  each class's mean and deviation) and the `applications` (each value's logs for each class).
"""

import math
from typing import Any

import numpy as np
from scipy.special import softmax

from flowtruth.classifier.estimators.base import shares
from flowtruth.flows.native import Array

APPLICATION = -1  # the feature that a first forest hands to a second, as the last of a row
Node = dict[str, Any]
Forest = list[dict[str, Any]]


def plain_forest(forest: Any, classes: int, applications: int) -> Forest:
    """From river's `ARFClassifier`, whose classes and applications are numbered from 0."""
    values = range(-1, applications)
    return [
        {"weight": float(metric.get()), "nodes": _nodes(tree._root, range(classes), values)}
        for tree, metric in zip(forest, forest._metrics, strict=True)
        if tree._root is not None
    ]


def _nodes(root: Any, classes: range, values: range) -> list[Node]:
    sources, nodes = [root], []
    for source in sources:
        if not hasattr(source, "children"):
            nodes.append(_leaf(source, classes, values))
            continue
        if source.feature == APPLICATION:
            node = {"children": [len(sources) + _branch(source, value) for value in values]}
        else:
            node = {"children": [len(sources), len(sources) + 1], "feature": source.feature}
            node["threshold"] = source.threshold
        nodes.append(node)
        sources += source.children
    return nodes


def _branch(source: Any, value: int) -> int:
    try:
        return int(source.branch_no({APPLICATION: value}))
    except KeyError:
        return int(source.most_common_path()[0])


def _leaf(source: Any, classes: range, values: range) -> Node:
    weights, total = source.stats, sum(source.stats.values())
    seen = [weights.get(k, 0) > 0 for k in classes]
    node: Node = {"logs": [math.log(weights[k] / total) if seen[k] else -math.inf for k in classes]}
    if not (
        total and source.is_active() and source._nb_correct_weight >= source._mc_correct_weight
    ):
        return node
    for k in classes:
        if k in weights and not seen[k]:  # river gives such a class a likelihood of 1
            node["logs"][k] = 0.0
    for feature, splitter in source.splitters.items():
        if feature == APPLICATION:
            node["applications"] = [
                [math.log((seen[k] and splitter.cond_proba(value, k)) or 1) for k in classes]
                for value in values
            ]
        else:
            found = (splitter._att_dist_per_class.get(k) if seen[k] else None for k in classes)
            moments = [(0, 0) if one is None else (one.mu, one.sigma) for one in found]
            node.setdefault("normals", []).append([feature, *zip(*moments, strict=True)])
    return node


def forest_chances(forest: Forest, rows: Array, classes: int) -> Array:
    chances = np.zeros((len(rows), classes))
    for tree in forest:
        waiting = [(0, np.arange(len(rows)))]
        while waiting:
            place, own = waiting.pop()
            node = tree["nodes"][place]
            if "logs" in node:
                chances[own] += tree["weight"] * _leaf_chances(node, rows[own])
                continue
            if min(node["children"]) <= place:
                raise ValueError("a tree is damaged")
            if "threshold" in node:
                ways = rows[own, node["feature"]] > node["threshold"]
            else:
                ways = rows[own, APPLICATION] + 1
            children = np.take(node["children"], ways.astype(np.intp))
            waiting += [(child, own[children == child]) for child in np.unique(children)]
    return shares(chances)


def _leaf_chances(node: Node, rows: Array) -> Array:
    if max(node["logs"]) == -math.inf:
        return np.zeros(1)
    logs = np.tile(node["logs"], (len(rows), 1))
    for feature, means, deviations in node.get("normals", ()):
        spread = np.where(np.array(deviations) > 0, deviations, np.nan)
        density = -(((rows[:, [feature]] - means) / spread) ** 2) / 2 - np.log(spread)
        logs += np.nan_to_num(density - math.log(2 * math.pi) / 2, neginf=0)
    if "applications" in node:
        logs += np.array(node["applications"])[rows[:, APPLICATION].astype(np.intp) + 1]
    return np.asarray(softmax(logs, axis=1))
