import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from flowtruth.classifier.chances import chances_of
from flowtruth.classifier.estimators import on_logs


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (on_logs.Neighbours, KNeighborsClassifier(3)),
        (on_logs.Linear, LinearDiscriminantAnalysis()),
        (on_logs.Quadratic, QuadraticDiscriminantAnalysis(reg_param=0.001)),
        (on_logs.NormalBayes, GaussianNB(var_smoothing=0.01)),
        (on_logs.SupportVectors, SVC(C=100)),
    ],
)
def test_the_arrays_answer_as_scikit_learn_does(ours, theirs, classes):
    random = np.random.default_rng(0)
    y = random.integers(classes, size=400)
    X = np.exp(random.normal(random.normal(3, 1, (classes, 3))[y], 1 + y[:, None] / 3))
    model = ours().fit(X[:200], y[:200])
    points = model.scaler_.transform(X)
    expected = chances_of(theirs.fit(points[:200], y[:200]), points[200:])
    assert model.predict_proba(X[200:]) == pytest.approx(expected, abs=1e-9)
