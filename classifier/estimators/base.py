"""What the estimators share."""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.preprocessing import StandardScaler

from flowtruth.classifier.chances import verdicts
from flowtruth.flows.native import Array


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A row of zeros from `predict_proba` stands for `unknown`."""

    classes_: Array

    def predict_proba(self, X: Array) -> Array:
        raise NotImplementedError

    def predict(self, X: Array) -> Array:
        chances = self.predict_proba(X)
        if chances.any(axis=1).all():
            return np.asarray(self.classes_[chances.argmax(axis=1)])
        return verdicts(chances, self.classes_.astype(str).tolist())[0]

    def _number_classes(self, y: Array) -> Array:
        """Set `classes_`, and give each label's place in it."""
        self.classes_, labels = np.unique(y, return_inverse=True)
        return labels


class LogScaler:
    """Standardised signed logarithms, as sizes and times span many orders of magnitude."""

    def __init__(self, X: Array) -> None:
        found = StandardScaler().fit(signed_log(X))
        self.means, self.deviations = found.mean_, found.scale_

    def transform(self, X: Array) -> Array:
        return np.asarray((signed_log(X) - self.means) / self.deviations)


def normal_logs(points: Array, priors: Array, means: Array, variances: Array) -> Array:
    """The log of each point's joint density with each Gaussian, but for a constant."""
    squares = points**2 @ (1 / variances).T - 2 * points @ (means / variances).T
    fixed = (means**2 / variances + np.log(variances)).sum(axis=1)
    return np.asarray(np.log(priors) - (squares + fixed) / 2)


def signed_log(values: Array) -> Array:
    return np.asarray(np.sign(values) * np.log1p(np.abs(values)))


def shares(counts: Array) -> Array:
    """Each row over its sum. A row of zeros stays one."""
    totals = counts.sum(axis=-1, keepdims=True)
    return np.asarray(counts / np.where(totals > 0, totals, 1))


def crosstab(first: Array, second: Array, shape: tuple[int, int]) -> Array:
    """How often each pair of numbers occurs."""
    pairs = first.astype(np.int64) * shape[1] + second
    return np.bincount(pairs, minlength=shape[0] * shape[1]).reshape(shape)


def rows_by_class(y: Array, random: np.random.Generator) -> list[Array]:
    """Each class's row numbers, shuffled."""
    labels = np.unique(y, return_inverse=True)[1]
    return [random.permutation(np.flatnonzero(labels == n)) for n in range(labels.max() + 1)]


def deal(y: Array, hands: int, random: np.random.Generator) -> Array:
    """A fold number for each row, with every class spread evenly over the folds."""
    folds = np.empty(len(y), np.int64)
    folds[np.concatenate(rows_by_class(y, random))] = np.arange(len(y)) % hands
    return folds


def in_proportion(y: Array, most: int, random: np.random.Generator) -> Array:
    """About `most` row numbers, or all. Classes keep their shares, and none is lost."""
    share = min(most / len(y), 1)
    kept = [rows[: max(round(len(rows) * share), 1)] for rows in rows_by_class(y, random)]
    return np.sort(np.concatenate(kept))
