"""Two chained adaptive random forests (Zaki 2021), on river's (Gomes et al. 2017)."""

import json
from contextlib import suppress
from functools import cached_property
from random import Random
from typing import Any, Self

import numpy as np

from flowtruth.classifier.estimators.base import Classifier, shares, signed_log
from flowtruth.classifier.estimators.plain_forest import APPLICATION, forest_chances, plain_forest
from flowtruth.classifier.estimators.river_state import from_json, to_json
from flowtruth.common.errors import FlowtruthError
from flowtruth.flows.native import Array

_UNSTORED = ("forests_", "random_", "_plain")
Row = dict[int, float]


class Grain(Classifier):
    """The second forest learns the label. The first learns `parents`, if `fit` is given them.

    Classes and applications are numbered as they first appear, so new ones can come at any time.
    Once stored it answers from plain lists, and wakes river's own forests only to learn more.
    """

    def __init__(self, trees: int = 10, random_state: int | None = None) -> None:
        self.trees, self.random_state = trees, random_state

    def fit(self, X: Array, y: Array, parents: Array | None = None) -> Self:
        """The rows are shuffled: a table sorted by class would look like constant drift."""
        self._begin(parents is not None)
        order = np.random.default_rng(self.random_state).permutation(len(y))
        return self.partial_fit(X[order], y[order], None if parents is None else parents[order])

    def partial_fit(self, X: Array, y: Array, parents: Array | None = None) -> Self:
        """Learn these rows, in their order."""
        if not hasattr(self, "numbers_"):
            self._begin(parents is not None)
        known = [""] * len(y) if parents is None or len(self.forests_) < 2 else parents.tolist()
        for row, label, parent in zip(_rows(X), y.tolist(), known, strict=True):
            owners = self.owners_.setdefault(label, [])
            if parent:
                application = self.applications_.setdefault(parent, len(self.applications_))
                owners += [application] * (application not in owners)
                self.forests_[0].learn_one(row, application)
            self._chain(row)
            self.forests_[-1].learn_one(row, self.numbers_.setdefault(label, len(self.numbers_)))
        self.classes_ = np.array(sorted(self.numbers_))
        self.probe_ = X[-3:].copy()
        return self

    def predict_proba(self, X: Array) -> Array:
        first, second = self._odds(X) if "forests_" in vars(self) else self._stored_odds(X)
        owners = [self.owners_[label] for label in self.numbers_]
        if all(len(own) == 1 for own in owners):  # each class implies its application
            second = _within_applications(first, second, np.concatenate(owners))
        return second[:, [self.numbers_[label] for label in self.classes_.tolist()]]

    def _odds(self, X: Array) -> tuple[Array, Array]:
        """The first forest's for each application, and the second's for each class."""
        first = np.zeros((len(X), len(self.applications_)))
        second = np.zeros((len(X), len(self.numbers_)))
        for n, row in enumerate(_rows(X)):
            for application, chance in self._chain(row).items():
                first[n, application] = chance
            for number, chance in self.forests_[-1].predict_proba_one(row).items():
                second[n, number] = chance
        return first, second

    def _stored_odds(self, X: Array) -> tuple[Array, Array]:
        rows, first = signed_log(X), np.zeros((len(X), len(self.applications_)))
        if len(self._plain) > 1:
            first = forest_chances(self._plain[0], rows, len(self.applications_))
            rows = np.column_stack([rows, np.pad(first, ((0, 0), (1, 0))).argmax(axis=1) - 1])
        return first, forest_chances(self._plain[-1], rows, len(self.numbers_))

    def findings(self) -> dict[str, float]:
        return {"trees replaced": sum(forest.n_drifts_detected() for forest in self.forests_)}

    def _begin(self, chained: bool) -> None:
        self.numbers_: dict[str, int] = {}
        self.applications_: dict[str, int] = {}
        self.owners_: dict[str, list[int]] = {}
        self.random_ = Random(self.random_state)
        self.forests_ = [self._forest() for _ in range(1 + chained)]

    def _forest(self) -> Any:
        from river.forest import ARFClassifier

        forest = ARFClassifier(
            self.trees,
            max_features=4,
            grace_period=20,
            delta=0.3,
            tau=0.3,
            nominal_attributes=[APPLICATION],
        )
        forest._rng = self.random_  # one generator for all, so that it can be stored
        return forest

    def _chain(self, row: Row) -> dict[int, float]:
        """Add the first forest's verdict to the row, and give its odds."""
        if len(self.forests_) < 2:
            return {}
        chances: dict[int, float] = self.forests_[0].predict_proba_one(row)
        row[APPLICATION] = max(chances, key=chances.__getitem__, default=-1)
        return chances

    def __getstate__(self) -> dict[str, Any]:
        state = {key: value for key, value in vars(self).items() if key not in _UNSTORED}
        if "forests_" in vars(self):
            applications = len(self.applications_)
            sizes = (applications, len(self.numbers_))[-len(self.forests_) :]
            forests = zip(self.forests_, sizes, strict=True)
            state["plain_"] = json.dumps([plain_forest(*one, applications) for one in forests])
            state["river_"] = to_json(self.forests_)
            state["random_state_"] = json.dumps(self.random_.getstate()[1])
        return state

    @cached_property
    def _plain(self) -> Any:
        return json.loads(vars(self)["plain_"])

    @cached_property
    def forests_(self) -> list[Any]:
        """Stored in river's own layout, so they must repeat the answers of the plain lists."""
        state, self.random_ = self.__dict__, Random()
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            self.random_.setstate((Random.VERSION, tuple(json.loads(state["random_state_"])), None))
            self.forests_ = from_json(state["river_"], self.random_)
            if np.allclose(self._odds(self.probe_)[1], self._stored_odds(self.probe_)[1]):
                return list(self.forests_)
        state.pop("forests_", None)
        raise FlowtruthError(
            "the grain model was saved with a release of river that lays out its forests "
            "differently, so it can classify but not learn more; train it again on all the data"
        )


def _rows(X: Array) -> list[Row]:
    return [dict(enumerate(row)) for row in signed_log(X).tolist()]


def _within_applications(first: Array, second: Array, owners: Array) -> Array:
    """Share out each application's chance among its own classes, by the second forest's odds."""
    for application in range(first.shape[1]):
        own = owners == application
        second[:, own] = shares(second[:, own] + 1e-12) * first[:, [application]]
    return second
