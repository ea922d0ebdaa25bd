"""scikit-learn's simple learners on standardised logarithms, keeping only what they learnt.

Its own objects change their layout from release to release, and so cannot go in a model file.
"""

from itertools import combinations
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import NearestNeighbors
from sklearn.svm import SVC

from flowtruth.classifier.estimators.base import Classifier, LogScaler, normal_logs, shares
from flowtruth.flows.native import Array

ROWS_AT_ONCE = 1024


class OnLogs(Classifier):
    def fit(self, X: Array, y: Array) -> Self:
        self.scaler_ = LogScaler(X)
        self._learn(self.scaler_.transform(X), self._number_classes(y))
        return self

    def predict_proba(self, X: Array) -> Array:
        return self._chances(self.scaler_.transform(X))

    def _learn(self, points: Array, labels: Array) -> None:
        raise NotImplementedError

    def _chances(self, points: Array) -> Array:
        raise NotImplementedError


class Neighbours(OnLogs):
    """The shares of the classes among the three nearest."""

    def _learn(self, points: Array, labels: Array) -> None:
        self.points_, self.labels_ = points, labels
        self._search: NearestNeighbors | None = None

    def _chances(self, points: Array) -> Array:
        if self._search is None:
            self._search = NearestNeighbors(n_neighbors=3).fit(self.points_)
        nearest = self.labels_[self._search.kneighbors(points, return_distance=False)]
        return np.asarray(np.eye(len(self.classes_))[nearest].mean(axis=1))

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_search": None}


class Linear(OnLogs):
    """Linear discriminant analysis."""

    def _learn(self, points: Array, labels: Array) -> None:
        found = LinearDiscriminantAnalysis().fit(points, labels)
        first = len(self.classes_) - len(found.coef_), 0  # of two classes, only one has a line
        self.weights_ = np.pad(found.coef_, (first, (0, 0)))
        self.biases_ = np.pad(found.intercept_, first)

    def _chances(self, points: Array) -> Array:
        return np.asarray(softmax(points @ self.weights_.T + self.biases_, axis=1))


class Quadratic(OnLogs):
    """A class with no more rows than features has them repeated; it keeps its own prior."""

    def _learn(self, points: Array, labels: Array) -> None:
        sizes = np.bincount(labels)
        rows = np.repeat(np.arange(len(labels)), (points.shape[1] // sizes + 1)[labels])
        found = QuadraticDiscriminantAnalysis(reg_param=0.001).fit(points[rows], labels[rows])
        self.means_ = found.means_
        self.axes_ = np.array(found.rotations_) / np.sqrt(found.scalings_)[:, None]
        self.biases_ = np.log(shares(sizes)) - np.log(found.scalings_).sum(axis=1) / 2

    def _chances(self, points: Array) -> Array:
        classes = zip(self.means_, self.axes_, strict=True)
        distances = np.array([(((points - mean) @ axes) ** 2).sum(1) for mean, axes in classes])
        return np.asarray(softmax(self.biases_ - distances.T / 2, axis=1))


class NormalBayes(OnLogs):
    """Gaussian naive Bayes."""

    def _learn(self, points: Array, labels: Array) -> None:
        found = GaussianNB(var_smoothing=0.01).fit(points, labels)
        self.normals_ = found.class_prior_, found.theta_, found.var_

    def _chances(self, points: Array) -> Array:
        return np.asarray(softmax(normal_logs(points, *self.normals_), axis=1))


class SupportVectors(OnLogs):
    """An RBF machine for each pair of classes. The class that wins most pairs gets all."""

    def _learn(self, points: Array, labels: Array) -> None:
        self.gamma_ = 1 / (points.shape[1] * float(points.var() or 1))
        found = SVC(C=100, gamma=self.gamma_).fit(points, labels)
        sign = -1 if len(self.classes_) == 2 else 1  # scikit-learn turns a lone pair round
        self.vectors_, self.ends_ = found.support_vectors_, np.cumsum(found.n_support_)[:-1]
        self.weights_, self.biases_ = sign * found.dual_coef_, sign * found.intercept_

    def _chances(self, points: Array) -> Array:
        pieces = np.split(points, range(ROWS_AT_ONCE, len(points), ROWS_AT_ONCE))
        winners = np.concatenate([self._winners(piece) for piece in pieces])
        return np.asarray(np.eye(len(self.classes_))[winners])

    def _winners(self, points: Array) -> Array:
        near = np.exp(-self.gamma_ * cdist(points, self.vectors_, "sqeuclidean"))
        parts = zip(np.hsplit(near, self.ends_), np.hsplit(self.weights_, self.ends_), strict=True)
        pulls = [own @ weights.T for own, weights in parts]
        votes = np.zeros((len(pulls), len(points)), np.int64)
        for (a, b), bias in zip(combinations(range(len(pulls)), 2), self.biases_, strict=True):
            first = pulls[a][:, b - 1] + pulls[b][:, a] + bias > 0
            votes[a] += first
            votes[b] += ~first
        return np.asarray(votes.argmax(axis=0))
