"""Calibration, and the threshold of least loss."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit
from sklearn.isotonic import IsotonicRegression

import fastclf
from fastclf.errors import DataError, FitError, FitWarning, ParameterError
from fastclf.metrics import calibration
from fastclf.metrics.calibration import Calibrator
from fastclf.metrics.decision import Decision
from fastclf.metrics.names import ScoreName
from fastclf.metrics.scorecard import Scorecard
from tests.samples import mixed_table, numeric_table, seeds


def scorecard(probabilities, truth, weights=None, decision=None):
    card = Scorecard(list(range(probabilities.shape[1])), decision or Decision())
    for rows in np.array_split(np.arange(len(truth)), 3):
        card.add_indices(truth[rows].astype(np.int32), probabilities[rows], None if weights is None else weights[rows])
    return card


def both(probabilities):
    return np.column_stack([1 - probabilities, probabilities])


@given(seeds, st.booleans())
def test_isotonic_calibration_matches_scikit_learn(seed, is_weighted):
    rng = np.random.default_rng(seed)
    p = rng.random(300).round(rng.integers(1, 6))
    y = rng.random(300) < p**2
    weights = rng.random(300) if is_weighted else None
    new = rng.random(50)
    theirs = IsotonicRegression().fit(p, y, weights)
    expected = np.interp(new, theirs.X_thresholds_, theirs.y_thresholds_.clip(1 / (sum(~y) + 2), 1 - 1 / (sum(y) + 2)))
    found = Calibrator.fit(scorecard(both(p), y, weights), "isotonic").apply(both(new))[:, 1]
    np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("max_points", [100_000, 500])
def test_sigmoid_calibration_recovers_a_known_distortion(max_points, monkeypatch):
    monkeypatch.setattr(calibration, "MAX_POINTS", max_points)
    rng = np.random.default_rng(0)
    scores = rng.normal(0, 2, 50_000)
    y = rng.random(50_000) < expit(scores)
    [function] = Calibrator.fit(scorecard(both(expit(3 * scores + 1)), y), "sigmoid").functions
    assert function == pytest.approx((True, 1 / 3, -1 / 3), abs=0.03)


@pytest.mark.parametrize("method", calibration.METHODS)
def test_a_weight_counts_as_that_many_rows(method):
    p, y, counts = np.array([0.3, 0.3, 0.6, 0.6]), np.array([0, 1, 0, 1]), np.array([950, 50, 50, 950])
    cards = scorecard(both(p), y, 1.0 * counts), scorecard(both(p.repeat(counts)), y.repeat(counts))
    weighted, repeated = (Calibrator.fit(card, method).apply(both(p))[:, 1] for card in cards)
    np.testing.assert_allclose(weighted, repeated)
    np.testing.assert_allclose(weighted, [0.05, 0.05, 0.95, 0.95], atol=0.001)


@pytest.mark.filterwarnings("ignore:The model does worse than chance")
@pytest.mark.parametrize("method", calibration.METHODS)
def test_extreme_and_constant_probabilities_stay_finite(method):
    y = np.arange(8) % 2
    for p in ([0.5] * 8, [0, 1] * 4, [0, 5e-324, 1e-320, 1e-310, 1e-300, 1, 1, 1], [1, 0] * 4):
        found = Calibrator.fit(scorecard(both(np.array(p, float)), y), method).apply(both(np.r_[p, 7e-321]))
        assert np.isfinite(logit(found)).all()


@pytest.mark.parametrize("method", calibration.METHODS)
def test_calibration_lowers_the_log_loss_of_naive_bayes_on_adult_and_survives_saving(public_data, method, cli):
    test = pd.read_csv(public_data / "adult_test.csv.gz")
    test[:8000].to_csv("held_out.csv", index=False)
    cli("fit", public_data / "adult_train.csv.gz", "--target=income", "--model=naive-bayes", "-o", "raw")
    assert "log-loss from" in cli("decide", "raw", "held_out.csv", "--calibrate", method, "-o", "calibrated").err
    before, after = (fastclf.load(name).evaluate(test[8000:], "income") for name in ("raw", "calibrated"))
    assert after.log_loss < 0.75 * before.log_loss
    in_memory = fastclf.load("raw").calibrate(test[:8000], "income", method)
    assert in_memory.evaluate(test[8000:], "income").log_loss == pytest.approx(after.log_loss)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("method", calibration.METHODS)
@pytest.mark.parametrize("name", fastclf.registry.PRESETS)
def test_every_output_of_every_model_is_calibrated(name, method, n_classes, tmp_path):
    from fastclf.estimators.presets import preset

    X, y = mixed_table(n_classes=n_classes)
    model = preset(name).set_params(**{"n_estimators": 5} if name == "forest" else {}).fit(X[:150], y[:150])
    raw = model.predict_proba(X)
    probabilities = model.calibrate(X[150:], y[150:], method).predict_proba(X)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert abs(probabilities - raw).max() > 0.01
    assert (model.predict(X) == model.classes_[probabilities.argmax(axis=1)]).all()
    if hasattr(model, "predict_log_proba"):
        np.testing.assert_allclose(model.predict_log_proba(X), np.log(probabilities))
    assert list(model.explain(X).probabilities.values()) == pytest.approx(probabilities[0])
    model.save(tmp_path / "model")
    for same in (
        fastclf.load(tmp_path / "model"),
        pickle.loads(pickle.dumps(model)),
        model.calibrate(X[150:], y[150:], method),
    ):
        np.testing.assert_array_equal(same.predict_proba(X), probabilities)
    np.testing.assert_array_equal(model.fit(X[:150], y[:150]).predict_proba(X), raw)


def test_an_interval_is_calibrated_with_its_probability():
    X, y = numeric_table(n_classes=2)
    model = fastclf.LogisticRegression(C=np.inf).fit(X[:60], y[:60]).calibrate(X[60:], y[60:])
    for k in (0, 1):
        lower, upper = model.predict_interval(X, positive=k).T
        assert ((lower < model.predict_proba(X)[:, k]) & (model.predict_proba(X)[:, k] < upper)).all()


def test_calibration_says_what_it_cannot_do():
    X, y = numeric_table()
    model = fastclf.GaussianNB().fit(X, y).calibrate(X, y)
    before = model.predict_proba(X)
    with pytest.raises(FitError, match="only one"):
        model.calibrate(X[y == 0], y[y == 0])
    with pytest.raises(ParameterError, match="isotonic"):
        model.calibrate(X, y, "isotonik")
    with pytest.raises(DataError, match="7 are not among"):
        model.calibrate(X, np.where(np.arange(300) < 9, 7, y))
    np.testing.assert_array_equal(model.predict_proba(X), before)
    with pytest.warns(FitWarning, match="reverses it"):
        fastclf.GaussianNB().fit(X, y == 0).calibrate(X, y != 0)
    with pytest.warns(FitWarning, match=r"class\(es\) 2"):
        model.calibrate(X[y < 2], y[y < 2])
    with pytest.warns(FitWarning, match="Choose it again"):
        model.set_decision(threshold=0.3, positive=1).calibrate(X, y)
    with pytest.warns(FitWarning, match="removed the model's calibration"):
        model.partial_fit(X, y)


@given(seeds, st.integers(2, 4), st.booleans())
def test_no_threshold_has_less_loss_than_the_chosen_one(seed, n_classes, is_weighted):
    rng = np.random.default_rng(seed)
    probabilities = rng.dirichlet(np.ones(n_classes), 12)[rng.integers(12, size=60)]
    truth = rng.permutation(np.arange(60) % n_classes)
    losses = rng.integers(1, 9, (n_classes, n_classes)) * (1.0 - np.eye(n_classes))
    positive = int(rng.integers(n_classes))
    card = scorecard(probabilities, truth, rng.random(60) if is_weighted else None, Decision(positive, losses=losses))
    chosen = card.decision_of_least_loss()
    rules = [chosen, *(Decision(positive, threshold, losses) for threshold in [*probabilities[:, positive], 1])]
    found, *others = (card.rescored(rule).score(ScoreName("loss")) for rule in rules)
    assert found == pytest.approx(min(others))


def test_a_majority_is_not_silently_taken_as_positive():
    X, _ = numeric_table()
    is_rare = X[:, 0] + X[::-1, 0] > 1
    labels = np.where(is_rare, "late", "on_time")
    model = fastclf.LogisticRegression().fit(X, labels)
    for call in (
        lambda: fastclf.compare(X, labels, "lda", loss={"fn": 4}),
        lambda: fastclf.LogisticRegression().fit(X, labels).choose_threshold(X, labels, sensitivity=0.9),
        lambda: model.set_decision(loss={"fn": 4}),
    ):
        with pytest.warns(FitWarning, match='If you mean "late"'):
            call()
    model.set_decision(loss={"fn": 4}, positive="late").set_decision(threshold=0.3)
    model.fit(X, np.where(is_rare, "no", "yes")).set_decision(loss={"fn": 4})
    model.fit(X, np.where(is_rare, "spam", "ham")).set_decision(loss={"fn": 4})
