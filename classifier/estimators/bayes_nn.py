"""A network with one hidden layer, trained in MacKay's evidence framework (1992)."""

import warnings
from typing import Self

import numpy as np
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from flowtruth.classifier.estimators.base import Classifier, LogScaler
from flowtruth.flows.native import Array

ROUNDS, STEPS = 4, 100


class EvidenceNetwork(Classifier):
    """Alternates between the likeliest weights and the prior that has the most evidence.

    The posterior is Laplace's Gaussian with Kronecker factors (Ritter et al. 2018). Answers are
    moderated by the uncertainty in the output layer.
    """

    def __init__(self, hidden: int = 30, random_state: int | None = None) -> None:
        self.hidden, self.random_state = hidden, random_state

    def fit(self, X: Array, y: Array) -> Self:
        labels, self.scaler_ = self._number_classes(y), LogScaler(X)
        inputs, self.precision_ = self.scaler_.transform(X).astype(np.float32), 1.0
        network = MLPClassifier(
            (self.hidden,), "tanh", solver="lbfgs", max_iter=STEPS, warm_start=True
        ).set_params(random_state=self.random_state)
        for _ in range(ROUNDS):
            with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
                network.set_params(alpha=self.precision_).fit(inputs, labels)
            self._take_weights(network)
            squares = sum(float((weights**2).sum()) for weights in network.coefs_)
            self.determined_ = self._fit_posterior(inputs)
            self.precision_ = float(np.clip(self.determined_ / (squares + 1e-12), 1e-4, 1e4))
        return self

    def predict_proba(self, X: Array) -> Array:
        hidden, scores = self._forward(self.scaler_.transform(X))
        variances = (hidden @ self.axes_) ** 2 @ self.variances_
        return np.asarray(softmax(scores / np.sqrt(1 + np.pi / 8 * variances), axis=1))

    def findings(self) -> dict[str, float]:
        return {"well-determined weights": self.determined_}

    def _take_weights(self, network: MLPClassifier) -> None:
        """For two classes scikit-learn has one output, which we share between them."""
        self.weights_, self.biases_ = list(network.coefs_), list(network.intercepts_)
        if network.n_outputs_ == 1:
            halves = np.array([-0.5, 0.5])[: len(self.classes_)]
            self.weights_[1], self.biases_[1] = self.weights_[1] * halves, self.biases_[1] * halves

    def _forward(self, inputs: Array) -> tuple[Array, Array]:
        hidden = np.tanh(inputs @ self.weights_[0] + self.biases_[0])
        return hidden, hidden @ self.weights_[1] + self.biases_[1]

    def _fit_posterior(self, inputs: Array) -> float:
        """Gives the number of weights that the data, and not the prior, determine."""
        hidden, scores = self._forward(inputs)
        chances, slopes, outputs = softmax(scores, axis=1), 1 - hidden**2, self.weights_[1]
        at_output = np.diag(chances.sum(axis=0)) - chances.T @ chances
        mean = slopes * (chances @ outputs.T)
        at_hidden = -mean.T @ mean
        for own, weights in zip(chances.T, outputs.T, strict=True):
            at_hidden += (slopes.T * own) @ slopes * np.outer(weights, weights)
        determined = 0.0
        for layer, curvature in ((inputs, at_hidden), (hidden, at_output)):
            spread, self.axes_ = np.linalg.eigh(layer.T @ layer / len(layer))
            bends, directions = np.linalg.eigh(curvature)
            values = np.outer(spread.clip(0), bends.clip(0))
            determined += float((values / (values + self.precision_)).sum())
        centred = directions - directions.mean(axis=0)  # a shift of all scores changes nothing
        self.variances_ = 1 / (values + self.precision_) @ (centred**2).T
        return determined
