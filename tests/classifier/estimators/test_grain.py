import json
from random import Random

import numpy as np
import pytest

from flowtruth.classifier.estimators.grain import Grain
from flowtruth.classifier.estimators.plain_forest import APPLICATION
from flowtruth.classifier.estimators.river_state import from_json, to_json
from flowtruth.classifier.storage import load_estimator, store
from flowtruth.common.errors import FlowtruthError

SITES = {"shop / browse": (2, 2), "shop / post": (2, 5), "tube / browse": (5, 2)}


def flows(seed, rows, sites=SITES):
    random = np.random.default_rng(seed)
    y = random.choice(list(sites), rows)
    X = np.expm1(random.normal([sites[name] for name in y], 0.3))
    return X, y, np.array([name.split()[0] for name in y])


def accuracy(model, sites):
    return model.score(*flows(99, 150, sites)[:2])


def test_the_application_is_a_feature_of_the_second_forest():
    first, second = Grain(random_state=0).fit(*flows(0, 400)).forests_
    assert set(first.predict_proba_one({0: 2.0, 1: 2.0})) == {0, 1}
    shop, tube = (second.predict_proba_one({APPLICATION: number}) for number in (0, 1))
    assert max(shop, key=shop.get) != max(tube, key=tube.get)


def test_saving_and_loading_changes_nothing_that_is_learnt_later():
    X, y, parents = flows(0, 300)
    kept = Grain(random_state=0).fit(X, y, parents)
    loaded = load_estimator(store(kept, X[:20])[1])
    later = flows(1, 200, {**SITES, "shop / post": (8, 8), "tube / browse": (2, 5)})
    for model in (kept, loaded):
        model.partial_fit(*later)
    assert to_json(kept.forests_) == to_json(loaded.forests_)
    assert np.array_equal(kept.predict_proba(X), loaded.predict_proba(X))


def test_a_new_service_and_application_join_the_old():
    model, more = Grain(random_state=0).fit(*flows(0, 300)), {**SITES, "chat / call": (8, 8)}
    assert accuracy(model, more) < 0.85
    model.partial_fit(*flows(1, 300, more))
    assert model.classes_.tolist() == sorted(more)
    assert accuracy(model, more) > 0.97


def test_it_follows_a_site_that_changes():
    changed = {**SITES, "shop / post": (5, 2), "tube / browse": (2, 5)}
    model = Grain(random_state=0).fit(*flows(0, 400))
    assert accuracy(model, changed) < 0.5
    assert accuracy(model.partial_fit(*flows(1, 400, changed)), changed) > 0.95


def test_a_table_sorted_by_class_is_no_drift():
    X, y, _ = flows(0, 900)
    order = np.argsort(y)
    assert accuracy(Grain(random_state=0).fit(X[order], y[order]), SITES) > 0.97


@pytest.mark.parametrize("chained", [True, False])
def test_a_stored_model_answers_without_river_s_layout(chained):
    X, y, parents = flows(0, 600, {**SITES, "tube / post": (2, 5), "chat / call": (2.5, 2)})
    trained = Grain(random_state=0).fit(X, y, parents if chained else None)
    state, loaded = trained.__getstate__(), Grain()
    assert json.loads(state["river_"])[1][0] == "ARFClassifier"
    loaded.__setstate__(state | {"river_": state["river_"].replace('"_root"', '"_trunk"')})
    assert loaded.predict_proba(X) == pytest.approx(trained.predict_proba(X), abs=1e-9)
    with pytest.raises(FlowtruthError, match="release of river"):
        loaded.partial_fit(X, y)


def test_only_listed_types_are_revived():
    with pytest.raises(ValueError, match="unusable"):
        from_json('["Path", ["list"], null]', Random())
