"""Drift detection for each class, with retraining: the PCDD that Shi et al. 2018 compare with."""

from typing import Any, Self

import numpy as np

from flowtruth.classifier.chances import chances_of, verdicts
from flowtruth.classifier.estimators.base import deal
from flowtruth.classifier.estimators.sampling import Extras, Wrapper
from flowtruth.flows.native import Array

KEPT_ROWS, WATCHED = 10_000, 500  # of each class


class PerClassDrift(Wrapper):
    """Watches each class's errors, as a rare class's drift is lost in the overall rate.

    When they rise, that class's rows from before the change are forgotten and the estimator is
    trained again. So it is when a class is new, or has doubled since. We know the paper only by
    name: the detector is ADWIN (Bifet and Gavalda 2007), primed with errors on held-out rows.
    """

    def partial_fit(self, X: Array, y: Array) -> Self:
        if not hasattr(self, "estimator_"):
            return self.fit(X, y)
        recent = self._watch(self.estimator_, X, y)
        self.drifts_ += len(recent)
        self._remember(np.vstack([self.rows_, X]), np.concatenate([self.labels_, y]), recent)
        sizes = self._sizes()
        if recent or any(size >= 2 * self.sizes_.get(name, 0) for name, size in sizes.items()):
            self._adopt(self._fitted(self.rows_, self.labels_, {}, self._all()), self.labels_)
            self.sizes_: dict[str, int] = sizes
        return self

    def findings(self) -> dict[str, float]:
        return super().findings() | {"drifts": self.drifts_}

    def _train(self, X: Array, y: Array, extras: Extras, random: np.random.Generator) -> None:
        self.detectors_: dict[str, Any] = {}
        self.errors_: dict[str, list[bool]] = {}
        held = deal(y, 3, random) == 2
        if held.any() and len(np.unique(y[~held])) > 1:
            rows = random.permutation(np.flatnonzero(held))
            self._watch(self._fitted(X, y, extras, np.flatnonzero(~held)), X[rows], y[rows])
        self._adopt(self._fitted(X, y, extras, np.arange(len(y))), y)
        self._remember(X, y, {})
        self.sizes_, self.drifts_ = self._sizes(), 0

    def _watch(self, estimator: Any, X: Array, y: Array) -> dict[str, int]:
        """The classes whose errors rose, each with the number of its rows since the change."""
        wrong = verdicts(chances_of(estimator, X), estimator.classes_)[0] != y
        recent: dict[str, int] = {}
        for label, error in zip(y.tolist(), wrong.tolist(), strict=True):
            detector, errors = self._detector(label), self.errors_.setdefault(label, [])
            errors.append(error)
            before = detector.estimation
            detector.update(error)
            if label in recent:
                recent[label] += 1
            elif detector.drift_detected and detector.estimation > before:
                recent[label] = _since_rise(errors[-int(detector.width) :])
        self.errors_ = {label: errors[-WATCHED:] for label, errors in self.errors_.items()}
        return recent

    def _remember(self, X: Array, y: Array, recent: dict[str, int]) -> None:
        rows = [np.flatnonzero(y == n)[-recent.get(n, KEPT_ROWS) :] for n in np.unique(y).tolist()]
        kept = np.sort(np.concatenate(rows))
        self.rows_: Array = X[kept]
        self.labels_: Array = y[kept]

    def _all(self) -> Array:
        return np.arange(len(self.labels_))

    def _sizes(self) -> dict[str, int]:
        names, sizes = np.unique(self.labels_, return_counts=True)
        return dict(zip(names.tolist(), sizes.tolist(), strict=True))

    def _detector(self, label: str) -> Any:
        """A model file holds only the latest errors, and the detector is shown those again."""
        from river.drift import ADWIN

        if label not in self.detectors_:
            self.detectors_[label] = ADWIN(clock=4)
            for error in self.errors_.get(label, ()):
                self.detectors_[label].update(error)
        return self.detectors_[label]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"detectors_": {}}


def _since_rise(errors: list[bool]) -> int:
    """ADWIN's window still holds some of the past. The change is where the running sum turns."""
    sums = np.cumsum([0, *(np.array(errors) - np.mean(errors))])
    return len(errors) - int(sums[:-1].argmin())
