"""Compile the classifier's kernels into the cache, so that no packet waits for a compiler."""

from flowtruth.classifier.estimators.cuts import find_intervals, find_splits
from flowtruth.classifier.estimators.tree import descend
from flowtruth.classifier.heuristic import weigh
from flowtruth.classifier.inputs.profile import describe
from flowtruth.classifier.list_engine import watch
from flowtruth.classifier.marker import load_kernels
from flowtruth.classifier.stream.tracker import scan
from flowtruth.classifier.stream.verdicts import judge


def warm() -> None:
    for kernel in (scan, judge, watch, weigh, describe, descend, find_splits, find_intervals):
        _ = kernel.code
    load_kernels()
