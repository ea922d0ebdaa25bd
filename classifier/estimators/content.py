"""Models of a flow's first payload bytes (Ma et al. 2006)."""

from collections import Counter
from difflib import SequenceMatcher
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax

from flowtruth.classifier.estimators.base import Classifier, rows_by_class, shares
from flowtruth.classifier.inputs.content import ABSENT
from flowtruth.flows.native import Array

SYMBOLS = ABSENT + 1
SMOOTHING = 0.01


class ByteModel(Classifier):
    """Reads the byte columns of each direction. Without `feature_names`, each has half of them."""

    def fit(self, X: Array, y: Array, feature_names: list[str] | None = None) -> Self:
        half = X.shape[1] // 2
        names = feature_names or ["fwd_byte_"] * half + ["bwd_byte_"] * half
        self.sides_ = [
            np.flatnonzero([name.startswith(side) for name in names])
            for side in ("fwd_byte_", "bwd_byte_")
        ]
        self._learn(self._bytes(X), self._number_classes(y))
        return self

    def _bytes(self, X: Array) -> list[Array]:
        return [X[:, side].clip(0, ABSENT).astype(np.intp) for side in self.sides_]

    def _learn(self, sides: list[Array], labels: Array) -> None:
        raise NotImplementedError


class ByteChain(ByteModel):
    """A first-order Markov process over byte values, for each class and direction."""

    def _learn(self, sides: list[Array], labels: Array) -> None:
        members = csr_array(labels == np.arange(len(self.classes_))[:, None], dtype=np.float64)
        self.counts_ = (members @ _steps(sides)).astype(np.int32).toarray()

    def predict_proba(self, X: Array) -> Array:
        counts = self.counts_.reshape(len(self.classes_), -1, SYMBOLS)
        logs = np.log(shares(counts + SMOOTHING)).reshape(len(counts), -1)
        return np.asarray(softmax(_steps(self._bytes(X)) @ logs.T, axis=1))


def _steps(sides: list[Array]) -> csr_array:
    """How often each flow goes from each byte to each other. ABSENT also marks start and end."""
    rows, steps = [], []
    for direction, values in enumerate(sides):
        before = np.pad(values, ((0, 0), (1, 0)), constant_values=ABSENT)[:, :-1]
        taken = (before != ABSENT) | (np.arange(values.shape[1]) == 0)
        rows.append(np.nonzero(taken)[0])
        steps.append(((direction * SYMBOLS + before) * SYMBOLS + values)[taken])
    places = np.concatenate(rows), np.concatenate(steps)
    return csr_array((np.ones(len(places[0])), places), (len(sides[0]), 2 * SYMBOLS**2))


class Graph:
    """Substrings that pairs of flows share, and which of them follow which."""

    SHORTEST, MOST_NODES, MOST_FLOWS = 4, 48, 200

    def __init__(self, texts: list[str]) -> None:
        texts = [text for text in texts if text][: self.MOST_FLOWS]
        shared: Counter[str] = Counter()
        for first, second in pairwise(texts + texts[:1] * (len(texts) == 1)):
            blocks = SequenceMatcher(None, first, second, autojunk=False).get_matching_blocks()
            shared.update(first[a : a + size] for a, _, size in blocks if size >= self.SHORTEST)
        self.nodes = nodes = [node for node, _ in shared.most_common(self.MOST_NODES)]
        self.offsets = np.zeros((len(nodes), max(map(len, texts), default=0)), bool)
        self.edges = np.zeros((len(nodes), len(nodes)), bool)
        self.weights = np.zeros(len(nodes))
        for found in self._matches(texts):
            for n, (start, end, node) in enumerate(found):
                self.offsets[node, start] = True
                self.weights[node] += (end - start) / len(texts)
                self.edges[node, [later for at, _, later in found[n:] if at >= end]] = True

    def scores(self, texts: list[str]) -> list[float]:
        """The weight of each text's best path. A node counts half at an offset new to it."""
        scores = []
        for found in self._matches(texts):
            paths: list[tuple[int, int, float]] = []
            for start, end, node in found:
                usual = self.offsets[node, start : start + 1].any()
                before = (w for at, last, w in paths if at <= start and self.edges[last, node])
                gain = self.weights[node] * (1 if usual else 0.5)
                paths.append((end, node, max(before, default=0) + gain))
            scores.append(max((weight for _, _, weight in paths), default=0))
        return scores

    def _matches(self, texts: list[str]) -> list[list[tuple[int, int, int]]]:
        """For each text: where each node that it holds starts and ends, and the node."""
        return [
            sorted(
                (start, start + len(node), n)
                for n, node in enumerate(self.nodes)
                if (start := text.find(node)) >= 0
            )
            for text in texts
        ]


class SubstringGraphs(ByteModel):
    """A common substring graph for each class and direction. A flow that fits none is `unknown`."""

    def __init__(self, random_state: int | None = None) -> None:
        self.random_state = random_state

    def _learn(self, sides: list[Array], labels: Array) -> None:
        members = rows_by_class(labels, np.random.default_rng(self.random_state))
        self.graphs_ = [[Graph(_texts(values[rows])) for rows in members] for values in sides]

    def predict_proba(self, X: Array) -> Array:
        sides = zip(self.graphs_, map(_texts, self._bytes(X)), strict=True)
        scores = [[graph.scores(texts) for graph in graphs] for graphs, texts in sides]
        return shares(np.sum(scores, axis=0).T)


def _texts(values: Array) -> list[str]:
    return [row[row != ABSENT].astype(np.uint8).tobytes().decode("latin-1") for row in values]
