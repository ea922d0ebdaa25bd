"""EFOA: relevant features, a deep belief network's new ones, WSU and C4.5 (Shi et al. 2018)."""

import warnings
from typing import Self

import numpy as np
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from flowtruth.classifier.estimators.base import Classifier, LogScaler
from flowtruth.classifier.estimators.c45 import C45
from flowtruth.classifier.selectors.base import Entropies
from flowtruth.classifier.selectors.filters import WSU
from flowtruth.flows.native import Array

BATCH, PRETRAINING_STEPS, MOST_EPOCHS = 128, 400, 300
GAUSSIAN_RATE, BERNOULLI_RATE, MOMENTUM, TUNING_RATE = 0.005, 0.05, 0.5, 0.005


def boltzmann_machine(
    visible: Array, size: int, gaussian: bool, random: np.random.Generator
) -> tuple[Array, Array]:
    """Weights and hidden biases by one-step contrastive divergence (Hinton 2002).

    scikit-learn's machine has no Gaussian units, and learns by another rule.
    """
    weights = 0.1 * random.standard_normal((visible.shape[1], size), np.float32)
    parameters = weights, np.zeros(size, np.float32), np.zeros(visible.shape[1], np.float32)
    speeds = [np.zeros_like(parameter) for parameter in parameters]
    _, hidden_bias, visible_bias = parameters
    for rows in random.integers(len(visible), size=(PRETRAINING_STEPS, BATCH)):
        data = visible[rows]
        hidden = expit(data @ weights + hidden_bias)
        fired = random.random(hidden.shape, np.float32) < hidden
        dreamt = fired.astype(np.float32) @ weights.T + visible_bias
        dreamt = dreamt if gaussian else expit(dreamt)
        echo = expit(dreamt @ weights + hidden_bias)
        slopes = data.T @ hidden - dreamt.T @ echo, (hidden - echo).sum(0), (data - dreamt).sum(0)
        for parameter, speed, slope in zip(parameters, speeds, slopes, strict=True):
            speed *= MOMENTUM
            speed += (GAUSSIAN_RATE if gaussian else BERNOULLI_RATE) / BATCH * slope
            parameter += speed
    return weights, hidden_bias


class BeliefNetwork:
    """Trained layer by layer, then tuned under a label layer. Gives its last hidden layer."""

    def __init__(self, X: Array, y: Array, sizes: list[int], steps: int, seed: int | None) -> None:
        self.scaler, random = LogScaler(X), np.random.default_rng(seed)
        inputs = visible = self.scaler.transform(X).astype(np.float32)
        network = MLPClassifier(
            sizes,
            activation="logistic",
            batch_size=min(BATCH, len(X)),
            learning_rate_init=TUNING_RATE,
            max_iter=1,
            n_iter_no_change=MOST_EPOCHS,
            warm_start=True,
            random_state=seed,
        )
        with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
            network.fit(inputs, y)  # lays out the weights, of which the label layer's are kept
            for n, size in enumerate(sizes):
                weights, biases = boltzmann_machine(visible, size, n == 0, random)
                network.coefs_[n], network.intercepts_[n] = weights, biases
                visible = expit(visible @ weights + biases)
            epochs = min(max(steps * BATCH // len(X), 1), MOST_EPOCHS)
            network.set_params(max_iter=epochs).fit(inputs, y)
        self.weights, self.biases = network.coefs_[:-1], network.intercepts_[:-1]

    def transform(self, X: Array) -> Array:
        values = self.scaler.transform(X)
        for weights, biases in zip(self.weights, self.biases, strict=True):
            values = expit(values @ weights + biases)
        return values


class EFOA(Classifier):
    """sizes: of the hidden layers. steps: of tuning. A filter that keeps nothing is skipped."""

    def __init__(
        self,
        sizes: tuple[int, ...] = (200, 200, 20),
        steps: int = 4000,
        random_state: int | None = None,
    ) -> None:
        self.sizes, self.steps, self.random_state = sizes, steps, random_state

    def fit(self, X: Array, y: Array) -> Self:
        labels = self._number_classes(y)
        self.relevant_ = np.sort(Entropies(X, labels).ranked() or np.arange(X.shape[1]))
        X = X[:, self.relevant_]
        self.network_ = BeliefNetwork(X, labels, list(self.sizes), self.steps, self.random_state)
        made = self.network_.transform(X)
        self.chosen_ = np.sort(WSU().choose(made, labels) or np.arange(made.shape[1]))
        self.tree_ = C45().fit(made[:, self.chosen_], labels)
        return self

    def predict_proba(self, X: Array) -> Array:
        made = self.network_.transform(X[:, self.relevant_])
        return self.tree_.predict_proba(made[:, self.chosen_])

    def findings(self) -> dict[str, float]:
        return {"relevant features": len(self.relevant_), "new features kept": len(self.chosen_)}
