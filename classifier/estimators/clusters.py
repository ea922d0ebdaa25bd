"""Clusters found without the labels, and then named by the labels of the flows in them."""

import warnings
from typing import Self

import numpy as np
from scipy.special import gammaln, xlogy
from sklearn.cluster import DBSCAN, KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import NearestNeighbors

from flowtruth.classifier.estimators.base import (
    Classifier,
    LogScaler,
    crosstab,
    normal_logs,
    shares,
)
from flowtruth.common.classes import UNKNOWN
from flowtruth.flows.native import Array

NOISE = -1
PRECISION = 0.01  # the least variance in a mixture, as a share of the feature's own


class Clusters(Classifier):
    """A flow gets the shares of the classes in its cluster, or `unknown` if it is in none."""

    MOST_ROWS = 8000  # that the clusters are found from, as in Erman et al. 2006; all name them

    def __init__(self, random_state: int | None = None) -> None:
        self.random_state = random_state

    def fit(self, X: Array, y: Array) -> Self:
        labels, random = self._number_classes(y), np.random.default_rng(self.random_state)
        self.scaler_ = LogScaler(X)
        points = self._points(X)
        with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
            count = self._find(points[random.permutation(len(X))[: self.MOST_ROWS]])
        clusters = self._assign(points)
        shape = count + 1, len(self.classes_)  # the last line, for noise, stays empty
        self.members_ = crosstab(clusters[clusters != NOISE], labels[clusters != NOISE], shape)
        self.names_ = shares(self._votes(random))
        return self

    def predict_proba(self, X: Array) -> Array:
        return np.asarray(self.names_[self._assign(self._points(X))])

    def findings(self) -> dict[str, float]:
        """H is the mean over the clusters of the largest class's share (Zander et al. 2005)."""
        largest = shares(self.members_[self.members_.any(axis=1)]).max(axis=1)
        return {"clusters": len(largest), "homogeneity H": largest.sum() / max(len(largest), 1)}

    def _points(self, X: Array) -> Array:
        return self.scaler_.transform(X)

    def _votes(self, random: np.random.Generator) -> Array:
        return self.members_

    def _find(self, points: Array) -> int:
        raise NotImplementedError

    def _assign(self, points: Array) -> Array:
        raise NotImplementedError


class Centres(Clusters):
    """K-means. A small table gets fewer than `count` clusters: one for every five flows."""

    MOST_ROWS = 64_000

    def __init__(self, count: int = 100, logs: bool = True, random_state: int | None = None):
        self.count, self.logs, self.random_state = count, logs, random_state

    def _points(self, X: Array) -> Array:
        return super()._points(X) if self.logs else X

    def _find(self, points: Array) -> int:
        count = min(self.count, max(len(points) // 5, 2), len(points))
        self.centres_ = KMeans(count, random_state=self.random_state).fit(points).cluster_centers_
        return count

    def _assign(self, points: Array) -> Array:
        return np.asarray(pairwise_distances_argmin_min(points, self.centres_)[0])


class FewLabels(Centres):
    """Only two flows of each cluster, drawn at random, show their labels.

    Flows labelled `unknown` help to find the clusters, and name none.
    """

    def _votes(self, random: np.random.Generator) -> Array:
        labelled = self.members_ * (self.classes_ != UNKNOWN)
        return np.array([random.multivariate_hypergeometric(n, min(n.sum(), 2)) for n in labelled])


class Dense(Clusters):
    """DBSCAN with three points to a core. Of three radii, the best on the training flows is kept.

    Each is the distance within which some share of the flows have their two nearest neighbours.
    """

    def fit(self, X: Array, y: Array) -> Self:
        tried = []
        for share in (0.95, 0.88, 0.8):
            self.share_ = share
            tried.append((super().fit(X, y).score(X, y), dict(vars(self))))
        self.__dict__.update(max(tried, key=lambda one: one[0])[1])
        return self

    def _find(self, points: Array) -> int:
        least = min(3, len(points))
        reach = NearestNeighbors(n_neighbors=least).fit(points).kneighbors(points)[0][:, -1]
        self.radius_ = max(float(np.quantile(reach, self.share_, method="higher")), 1e-3) * (
            1 + 1e-6
        )
        found = DBSCAN(self.radius_, min_samples=least).fit(points)
        self.cores_, self.clusters_ = found.components_, found.labels_[found.core_sample_indices_]
        return int(self.clusters_.max()) + 1

    def _assign(self, points: Array) -> Array:
        nearest, distances = pairwise_distances_argmin_min(points, self.cores_)
        return np.where(distances <= self.radius_, self.clusters_[nearest], NOISE)


class Mixture(Clusters):
    """EM on Gaussians with independent features. The count rises while unseen flows fit better."""

    MOST_ROWS = 4000
    COUNTS = (2, 3, 5, 7, 10, 15, 25, 50, 100, 150, 250)

    def _find(self, points: Array) -> int:
        best, most, misses = 1, -np.inf, 0
        for count in (count for count in self.COUNTS if count <= len(points) // 2):
            score = cross_val_score(self._mixture(count), points, cv=KFold(3)).mean()
            best, most, misses = (count, score, 0) if score > most else (best, most, misses + 1)
            if misses == 2:
                break
        return self._keep(self._mixture(best).fit(points))

    def _keep(self, mixture: GaussianMixture) -> int:
        self.normals_ = mixture.weights_, mixture.means_, mixture.covariances_
        return int(mixture.n_components)

    def _mixture(self, count: int) -> GaussianMixture:
        return GaussianMixture(
            count, covariance_type="diag", reg_covar=PRECISION, tol=0.01, max_iter=40
        ).set_params(init_params="k-means++", random_state=self.random_state)

    def _assign(self, points: Array) -> Array:
        return np.asarray(normal_logs(points, *self.normals_).argmax(axis=1))


class AutoClass(Mixture):
    """EM from random starts at many counts, keeping the mixture that is most probable."""

    STARTS = 2

    def _find(self, points: Array) -> int:
        random = np.random.default_rng(self.random_state)
        counts = [count for count in (1, *self.COUNTS) if count <= len(points)] * self.STARTS
        starts = (
            self._mixture(count).set_params(random_state=int(seed))
            for count, seed in zip(counts, random.integers(2**32, size=len(counts)), strict=True)
        )
        tried = (mixture.fit(points) for mixture in starts)
        return self._keep(max(tried, key=lambda mixture: cheeseman_stutz(mixture, points)))


def cheeseman_stutz(mixture: GaussianMixture, points: Array) -> float:
    """AutoClass's approximation of the log of the data's probability given the number of classes.

    It is the exact value for the data with its classes filled in by their odds, plus the entropy
    of those odds. The priors are conjugate ones, and weak; `points` are standardised.
    """
    odds = mixture.predict_proba(points)
    sizes, count = odds.sum(axis=0)[:, None], odds.shape[1]
    strength, shape, scale = 0.01, 0.5, PRECISION
    squares = odds.T @ points**2 + sizes * PRECISION - (odds.T @ points) ** 2 / (sizes + strength)
    values = (
        gammaln(shape + sizes / 2)
        - gammaln(shape)
        + shape * np.log(scale)
        - (shape + sizes / 2) * np.log(scale + squares / 2)
        + np.log(strength / (sizes + strength)) / 2
        - sizes / 2 * np.log(2 * np.pi)
    )
    classes = (gammaln(sizes + 1 / count) - gammaln(1 / count)).sum() - gammaln(len(points) + 1)
    return float(values.sum() + classes - xlogy(odds, odds).sum())
