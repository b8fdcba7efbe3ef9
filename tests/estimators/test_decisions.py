import numpy as np
import pytest

import fastclf
from fastclf.errors import FitError, ParameterError
from fastclf.estimators.presets import preset
from fastclf.registry import PRESETS
from tests.samples import mixed_table


@pytest.fixture(params=PRESETS)
def model(request):
    return preset(request.param)


def test_a_loss_sets_the_threshold_and_is_saved(model, tmp_path):
    X, y = mixed_table(n_classes=2)
    new = mixed_table(1)[0]
    model.fit(X, y).set_decision(loss={"fp": 2, "fn": 7}).save(tmp_path / "m")
    expected = np.where(model.predict_proba(new)[:, 1] > 2 / 9, "b", "a")
    for each in (model, fastclf.load(tmp_path / "m")):
        assert each.threshold_ == 2 / 9
        np.testing.assert_array_equal(each.predict(new), expected)
    assert model.fit(X, y).threshold_ == 0.5


def test_a_loss_matrix_chooses_the_least_expected_loss(model):
    X, y = mixed_table()
    loss = np.array([[0, 1, 9.1], [2.3, 0, 1], [7.7, 3, 0]])
    expected = model.fit(X, y).classes_[(model.predict_proba(X) @ loss).argmin(axis=1)]
    np.testing.assert_array_equal(model.set_decision(loss=loss).predict(X), expected)
    assert model.evaluate(X, y).loss == pytest.approx(
        loss[model.classes_.searchsorted([y, expected])[0], model.classes_.searchsorted(expected)].mean()
    )


def test_a_threshold_applies_to_the_positive_class():
    X, y = mixed_table()
    model = fastclf.LogisticRegression().fit(X, y).set_decision(threshold=0.2, positive="a")
    np.testing.assert_array_equal(model.predict(X) == "a", model.predict_proba(X)[:, 0] >= 0.2)


@pytest.mark.quick_sample(every=3)
@pytest.mark.parametrize(
    ("rate", "other"), [("sensitivity", "specificity"), ("specificity", "recall"), ("precision", "recall")]
)
def test_a_chosen_threshold_reaches_its_rate_and_no_other_does_better(rate, other):
    model = fastclf.LogisticRegression().fit(*mixed_table(n_classes=2))
    X, y = mixed_table(1, 80, n_classes=2)
    chosen = model.choose_threshold(X, y, **{rate: 0.9}).evaluate(X, y)
    at_every_threshold = [model.set_decision(threshold=p).evaluate(X, y) for p in model.predict_proba(X)[:, 1]]
    assert chosen.score(rate) >= 0.9
    assert chosen.score(other) == max(each.score(other) for each in at_every_threshold if each.score(rate) >= 0.9)


def test_an_unreachable_target_reports_the_best_reachable_value():
    model = fastclf.KNeighborsClassifier(1).fit([[0], [1]], [0, 1])
    with pytest.raises(FitError, match=r"the most is 0\.5"):
        model.choose_threshold([[1], [1]], [0, 1], precision=0.9)


@pytest.mark.parametrize(
    "rule",
    [
        {"threshold": 0.5},
        {"threshold": 2, "positive": "a"},
        {"threshold": 0.5, "loss": np.ones((3, 3))},
        {"loss": [[0, 1], [1, 0]]},
        {"loss": np.full((3, 3), np.nan)},
        {"loss": {("a", "z"): 1}},
        {"positive": "z"},
    ],
)
def test_a_rule_that_does_not_fit_the_classes_is_refused(rule):
    with pytest.raises(ParameterError):
        fastclf.NaiveBayes().fit(*mixed_table()).set_decision(**rule)
