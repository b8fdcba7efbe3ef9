"""Regression tables equal statsmodels', and say when they are not valid."""

import json
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.special import expit, softmax

import fastclf
from fastclf import GeneralizedLinearModel, LinearRegression, LogisticRegression
from fastclf.errors import DataError, FitError, FitWarning, ParameterError, RedundancyWarning, SeparationWarning
from fastclf.models.linear import sandwich
from tests.samples import mixed_table

FAMILIES = {
    "gaussian": sm.families.Gaussian(),
    "binomial": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
}


def trial(seed=0, n_rows=240):
    """Return a table with two numbers, two categories, clusters, weights and a target for each family."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "age": rng.normal(50, 10, n_rows),
            "dose": rng.choice(["placebo", "low", "high"], n_rows),
            "sex": rng.choice(["f", "m"], n_rows),
            "mass": rng.normal(70, 5, n_rows),
            "site": rng.integers(35, size=n_rows),
            "weight": rng.uniform(0.2, 3, n_rows),
        }
    )
    score = (rows.age - 50) / 20 * (1 + (rows.sex == "m")) + (rows.dose == "high") + rng.normal(size=35)[rows.site] / 2
    return rows.assign(
        gaussian=rng.normal(score, 1 + (rows.sex == "m")),
        binomial=rng.binomial(1, expit(score)),
        poisson=rng.poisson(np.exp(score / 2)),
        gamma=rng.gamma(3, np.exp(score / 2) / 3),
        grade=pd.cut(score + rng.logistic(size=n_rows), [-99, -0.5, 1, 99], labels=list("abc")).astype(str),
    )


ROWS = trial()
X = ROWS[["age", "dose", "sex", "mass"]]


def term_key(name):
    """Return a term's name from either library as a set of its factors."""
    name = name.replace("[T.", "=").replace("[", "=").replace("]", "").replace("Intercept", "(intercept)")
    return frozenset(name.split(":"))


def assert_same_table(model, theirs, rtol=1e-5):
    table = model.summary().to_frame()
    keys = list(map(term_key, theirs.params.index))
    assert set(map(term_key, table.term)) == set(keys)
    order = [keys.index(term_key(name)) for name in table.term]
    expected = np.column_stack([theirs.params, theirs.bse, theirs.pvalues, theirs.conf_int()])[order]
    columns = ["coefficient", "std. error", "p", "95% low", "95% high"]
    np.testing.assert_allclose(table[columns], expected, rtol=20 * rtol, atol=1e-7)
    np.testing.assert_allclose(model.standard_errors_.ravel(), expected[:, 1], rtol=rtol)
    scales = np.outer(expected[:, 1], expected[:, 1])
    covariance = np.asarray(theirs.cov_params())[np.ix_(order, order)]
    np.testing.assert_allclose(model.covariance_ / scales, covariance / scales, atol=5 * rtol)


def statsmodels_fit(formula, family, rows, cov_type="nonrobust", groups=None, weights=None):
    options = {"cov_type": cov_type, "cov_kwds": {"groups": groups} if cov_type == "cluster" else {}}
    if family == "gaussian":
        return smf.wls(formula, rows, weights=1 if weights is None else weights).fit(**options)
    uses_t = family == "gamma" and cov_type == "nonrobust"
    return smf.glm(formula, rows, family=FAMILIES[family], var_weights=weights).fit(tol=1e-13, use_t=uses_t, **options)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1", "cluster"])
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_and_covariance_matches_statsmodels(family, cov_type, is_weighted):
    weights = ROWS.weight if is_weighted else None
    groups = ROWS.site if cov_type == "cluster" else None
    pairs = [("sex", "age"), ("dose", "sex"), ("age", "mass")]
    model = GeneralizedLinearModel(family, interactions=pairs, cov_type=cov_type, weight_type="precision")
    model.fit(X, ROWS[family], weights, groups=groups)
    with warnings.catch_warnings(action="ignore"):
        theirs = statsmodels_fit(f"{family} ~ sex*age + dose*sex + age*mass", family, ROWS, cov_type, groups, weights)
    assert_same_table(model, theirs)
    limits = theirs.get_prediction(ROWS[:20]).conf_int(alpha=0.1)
    if family != "gamma" or cov_type != "nonrobust":  # there statsmodels takes z for the interval, though t for tests
        np.testing.assert_allclose(model.predict_interval(X[:20], 0.9), limits, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1", "cluster"])
def test_titanic_matches_statsmodels_from_memory_and_from_a_file(public_data, cov_type, tmp_path):
    rows = pd.read_csv(public_data / "titanic.csv")[["Survived", "Sex", "Age", "Embarked", "Fare", "Ticket"]].dropna()
    groups = "Ticket" if cov_type == "cluster" else None
    rows = rows if groups else rows.drop(columns="Ticket")
    rows.to_csv(tmp_path / "rows.csv", index=False)
    options = {"cov_kwds": {"groups": pd.factorize(rows.Ticket)[0]}} if groups else {}
    ordered = rows.assign(Embarked=pd.Categorical(rows.Embarked, ["S", "C", "Q"]))
    theirs = smf.logit("Survived ~ Sex*Age + Embarked + Fare", ordered).fit(disp=0, cov_type=cov_type, **options)
    model = LogisticRegression(
        C=np.inf, interactions=[("Sex", "Age")], reference_levels={"Embarked": "S"}, cov_type=cov_type
    )
    for source in (rows, tmp_path / "rows.csv"):
        assert_same_table(model.fit(source, "Survived", groups=groups), theirs)
        assert model.r_squared_ == pytest.approx(theirs.prsquared)
    odds = model.summary().to_frame().set_index("term").loc["Fare", ["odds ratio low", "odds ratio high"]]
    np.testing.assert_allclose(odds.astype(float), np.exp(theirs.conf_int().loc["Fare"]))
    if cov_type == "nonrobust":
        assert model.likelihood_ratio_test() == pytest.approx((theirs.llr, theirs.df_model, theirs.llr_pvalue))


@pytest.mark.parametrize("family", ["poisson", "gaussian"])
def test_warpbreaks_matches_statsmodels(public_data, family):
    rows = pd.read_csv(public_data / "warpbreaks.csv")
    large = GeneralizedLinearModel(family, interactions=[("wool", "tension")]).fit(
        public_data / "warpbreaks.csv", "breaks"
    )
    small = GeneralizedLinearModel(family).fit(rows, "breaks")
    their_large, their_small = (statsmodels_fit(f"breaks ~ wool {sign} tension", family, rows) for sign in "*+")
    assert_same_table(large, their_large)
    test = large.likelihood_ratio_test(small)
    assert (test.statistic, test.df) == pytest.approx((2 * (their_large.llf - their_small.llf), 2))
    if family == "gaussian":
        assert test.p_value == pytest.approx(their_large.compare_lr_test(their_small)[1])
        assert large.r_squared_ == pytest.approx(their_large.rsquared)
    else:
        assert large.r_squared_ == pytest.approx(their_large.pseudo_rsquared("mcf"))


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1", "cluster"])
def test_softmax_matches_statsmodels(cov_type):
    groups = ROWS.site if cov_type == "cluster" else None
    numbers = ROWS[["age", "mass"]]
    model = LogisticRegression(C=np.inf, reference_class="a", cov_type=cov_type).fit(numbers, ROWS.grade, groups=groups)
    their_model = sm.MNLogit(ROWS.grade, sm.add_constant(numbers))
    params = their_model.fit(disp=0).params.to_numpy().ravel("F")
    bread = np.linalg.inv(-their_model.hessian(params))
    gradients = pd.DataFrame(their_model.score_obs(params))
    factor = 1
    if cov_type == "cluster":
        gradients = gradients.groupby(groups).sum()
        factor = len(gradients) / (len(gradients) - 1) * (len(ROWS) - 1) / (len(ROWS) - 6)
    expected = bread if cov_type == "nonrobust" else factor * bread @ (gradients.T @ gradients).to_numpy() @ bread
    np.testing.assert_allclose(model.covariance_[3:, 3:], expected, rtol=1e-4, atol=1e-9)
    limits, probabilities = model.predict_interval(numbers, positive="b"), model.predict_proba(numbers)[:, 1]
    assert ((limits[:, 0] < probabilities) & (probabilities < limits[:, 1])).all()
    # The delta method, with a numerical gradient of the first row's log-odds.
    row = np.r_[1, numbers.iloc[0]]

    def log_odds(params):
        p = softmax(np.r_[0, params.reshape(2, 3) @ row])[1]
        return np.log(p / (1 - p))

    gradient = np.array([(log_odds(params + step) - log_odds(params - step)) / 2e-7 for step in 1e-7 * np.eye(6)])
    margin = 1.959964 * np.sqrt(gradient @ expected @ gradient)
    np.testing.assert_allclose(limits[0], expit(log_odds(params) + np.array([-margin, margin])), rtol=1e-4)
    assert model.summary().to_frame()["class"].tolist() == ["b"] * 3 + ["c"] * 3


@pytest.mark.parametrize("cov_type", ["HC1", "cluster"])
def test_a_frequency_weight_equals_repeated_rows(cov_type):
    counts = np.arange(len(ROWS)) % 3
    repeated = ROWS.loc[ROWS.index.repeat(counts)]
    models = [
        LinearRegression(cov_type=cov_type).fit(
            rows[X.columns], rows.gaussian, weights, groups=rows.site if cov_type == "cluster" else None
        )
        for rows, weights in [(ROWS, counts), (repeated, None)]
    ]
    np.testing.assert_allclose(models[0].covariance_, models[1].covariance_, rtol=1e-8)


def test_many_clusters_take_several_passes_with_the_same_result(monkeypatch):
    model = LinearRegression(cov_type="cluster")
    expected = model.fit(X, ROWS.gaussian, groups=ROWS.site).covariance_
    monkeypatch.setattr(sandwich, "MAX_CLUSTER_SUMS", 50)
    np.testing.assert_allclose(model.fit(X, ROWS.gaussian, groups=ROWS.site).covariance_, expected, rtol=1e-10)


def test_a_coefficient_that_rests_on_one_cluster_has_no_standard_error():
    rows = ROWS[["gaussian", "dose"]].assign(group=ROWS.dose.where(ROWS.dose != "placebo", ROWS.site.astype(str)))
    summary = LinearRegression(cov_type="cluster").fit(rows, "gaussian", groups="group").summary()
    assert summary.to_frame()["std. error"].isna().tolist() == [True, True, False]
    assert "rests on one cluster" in summary.notes[-1]


def test_a_separated_level_costs_only_its_own_standard_error():
    rows = ROWS.assign(dose=ROWS.dose.where((ROWS.binomial == 1) | (ROWS.index % 9 > 0), "rare"))
    kept = rows[rows.dose != "rare"]
    for cov_type in ("nonrobust", "HC1"):
        with pytest.warns(SeparationWarning, match="dose=rare"):
            model = LogisticRegression(C=np.inf, cov_type=cov_type).fit(rows[X.columns], rows.binomial)
        errors = model.summary().to_frame().set_index("term")["std. error"]
        assert np.isnan(errors.pop("dose=rare"))
        without = LogisticRegression(C=np.inf, cov_type=cov_type).fit(kept[X.columns], kept.binomial)
        np.testing.assert_allclose(errors, without.standard_errors_[0], rtol=1e-4)


def test_adult_keeps_the_standard_error_of_age(public_data):
    rows = pd.read_csv(public_data / "adult_train.csv.gz")
    with pytest.warns(SeparationWarning, match="Preschool"):
        model = LogisticRegression(C=np.inf).fit(rows[["age", "sex", "education"]], rows.income)
    errors = model.summary().to_frame().set_index("term")["std. error"]
    assert errors[errors.isna()].index.tolist() == ["education=Preschool"]
    assert errors["age"] == pytest.approx(0.00115, abs=5e-6)


def test_weights_that_add_up_to_one_name_precision_weights():
    weights = ROWS.weight / ROWS.weight.sum()
    with pytest.warns(FitWarning, match='weight_type="precision"'):
        summary = LinearRegression().fit(X, ROWS.gaussian, weights).summary()
    assert summary.facts["residual df"] == 0
    model = LinearRegression(weight_type="precision").fit(X, ROWS.gaussian, weights)
    theirs = statsmodels_fit("gaussian ~ age + dose + sex + mass", "gaussian", ROWS, weights=weights)
    assert_same_table(model, theirs)
    assert (model.log_likelihood_, model.r_squared_) == pytest.approx((theirs.llf, theirs.rsquared))


@pytest.mark.parametrize("source", ["pandas", "polars", "parquet"])
def test_an_ordered_categorical_starts_at_its_first_level(source, tmp_path):
    order = ["none", "placebo", "low", "high"]  # no row has the first
    rows = ROWS[["dose", "gaussian"]].assign(dose=pd.Categorical(ROWS.dose, order, ordered=True))
    rows.to_parquet(tmp_path / "rows.parquet")
    sources = {
        "pandas": rows,
        "polars": pl.DataFrame(
            {"dose": pl.Series(ROWS.dose.tolist(), dtype=pl.Enum(order)), "gaussian": ROWS.gaussian}
        ),
        "parquet": tmp_path / "rows.parquet",
    }
    assert set(LinearRegression().fit(sources[source], "gaussian").term_names_) == {"dose=low", "dose=high"}
    named = LinearRegression(reference_levels={"dose": "low"}).fit(sources[source], "gaussian")
    assert set(named.term_names_) == {"dose=placebo", "dose=high"}


def test_a_model_may_have_only_an_intercept(tmp_path):
    rows = pd.DataFrame({"claims": [12, 3], "exposure": np.log([100, 50])})
    rows.to_csv(tmp_path / "rows.csv", index=False)
    for arguments in [
        (np.empty((2, 0)), rows.claims, None, rows.exposure),
        (rows, "claims", None, "exposure"),
        (tmp_path / "rows.csv", "claims", None, "exposure"),
    ]:
        model = GeneralizedLinearModel("poisson").fit(*arguments)
        model.save(tmp_path / "model")
        assert model.intercept_ == pytest.approx(np.log(0.1))
        assert model.standard_errors_ == pytest.approx([15**-0.5])
        assert fastclf.load(tmp_path / "model").predict(arguments[0], arguments[3]) == pytest.approx([10, 5])


def test_tests_that_are_not_valid_say_so():
    for model, reason in [
        (LogisticRegression(inference=True), "penalty"),
        (LogisticRegression(C=np.inf, class_weight="balanced"), "Class weights"),
    ]:
        summary = model.fit(X, ROWS.binomial).summary()
        assert reason in " ".join(summary.notes)
        assert not summary.to_frame()["p is valid"].any()
        with pytest.warns(FitWarning, match=reason):
            model.likelihood_ratio_test()
        with pytest.warns(FitWarning, match=reason):
            model.predict_interval(X)
    with pytest.warns(FitWarning, match="C=inf"):
        LogisticRegression(cov_type="HC1").fit(X, ROWS.binomial)
    with pytest.raises(FitError, match="C=inf"):
        LogisticRegression().fit(X, ROWS.binomial).predict_interval(X)


def test_the_likelihood_ratio_test_refuses_models_that_are_not_nested():
    large = LinearRegression().fit(X, ROWS.gaussian)
    for smaller, message in [
        (LinearRegression().fit(X[["age"]][1:], ROWS.gaussian[1:]), "same rows"),
        (LinearRegression().fit(X[["age"]], ROWS.gamma), "same rows"),
        (GeneralizedLinearModel("poisson").fit(X[["age"]], ROWS.poisson), "family"),
        (large, "fewer coefficients"),
        (LinearRegression().fit(ROWS[["gaussian"]] ** 3, ROWS.gaussian), "not nested"),
        (fastclf.GaussianNB(), "linear models"),
    ]:
        with pytest.raises(ParameterError, match=message), warnings.catch_warnings(action="ignore"):
            large.likelihood_ratio_test(smaller)


@pytest.mark.parametrize(
    ("settings", "groups", "message"),
    [
        ({"interactions": ("sex", "age")}, None, "list of pairs"),
        ({"interactions": [("sex", "agee")]}, None, '"age"'),
        ({"interactions": [("sex", "sex")]}, None, "with itself"),
        ({"reference_levels": {"age": 50}}, None, "categorical_features"),
        ({"reference_levels": {"dose": "none"}}, None, '"high", "low", "placebo"'),
        ({"reference_levels": "dose"}, None, "a dict"),
        ({"cov_type": "HC3"}, None, "HC1"),
        ({"cov_type": "cluster"}, None, "--cluster-by"),
        ({"cov_type": "HC1", "inference": False}, None, "there are none"),
        ({}, ROWS.site, 'cov_type="cluster"'),
        ({"cov_type": "cluster"}, np.ones(len(ROWS)), "two or more clusters"),
        ({"cov_type": "cluster"}, ROWS.site.where(ROWS.index != 3), "no value"),
    ],
)
def test_a_wrong_setting_is_named(settings, groups, message):
    with pytest.raises((ParameterError, DataError), match=message):
        LinearRegression(**settings).fit(X, ROWS.gaussian, groups=groups)


def score_by_hand(scoring, row):
    """Follow docs/regression-tables.md, for a row that is a dict."""
    known = scoring["scores"][0]["coefficients"]
    factors = {}
    terms = {}
    for name, value in row.items():
        if name in scoring["fill_values"]:
            factors[name] = scoring["fill_values"][name] if pd.isna(value) else value
            terms[f"{name} (missing)"] = pd.isna(value)
        elif pd.isna(value):
            factors[f"{name} (missing)"] = 1
        else:
            factors[f"{name}={value}" if f"{name}={value}" in known else f"{name} (unseen)"] = 1
    terms |= factors | {f"{a}:{b}": factors[a] * factors[b] for a in factors for b in factors}
    return [
        (score["intercept"] + sum(score["coefficients"].get(term, 0) * x for term, x in terms.items()))
        / scoring["temperature"]
        for score in scoring["scores"]
    ]


@pytest.mark.filterwarnings("ignore::fastclf.errors.UnseenCategoryWarning")
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(temperature=2, scale=True),
        LogisticRegression(C=np.inf, interactions=[("colour", "size"), ("ripe", "colour"), ("size", "count")]),
        fastclf.LinearDiscriminantAnalysis(),
    ],
    ids=["penalised", "interactions", "lda"],
)
def test_the_json_is_enough_to_score_a_row_by_hand(model, n_classes):
    rows, labels = mixed_table(n_rows=900, n_classes=n_classes)
    model.fit(rows, labels).set_decision(positive="a")
    scoring = json.loads(json.dumps(model.summary().as_dict()))["scoring"]
    new = rows[:40].copy()
    new.loc[0, "colour"], new.loc[1, "count"] = "mauve", np.nan
    scores = np.array([score_by_hand(scoring, row) for row in new.to_dict("records")])
    expected = model.predict_proba(new)
    if n_classes == 2:
        assert (scoring["link"], scoring["scores"][0]["class"]) == ("logit", "a")
        np.testing.assert_allclose(expit(scores[:, 0]), expected[:, 0], rtol=1e-9)
    else:
        np.testing.assert_allclose(softmax(scores, axis=1), expected, rtol=1e-9)


@pytest.mark.parametrize("backend", ["pandas", "polars", "pyarrow"])
def test_results_become_data_frames(backend):
    import narwhals as nw

    def frame_of(result, **options):
        return nw.from_native(result.to_frame(backend=backend, **options))

    model = LogisticRegression(C=np.inf).fit(X, ROWS.binomial)
    assert frame_of(model.summary())["coefficient"].to_list() == [*model.intercept_, *model.coef_[0]]
    result = model.evaluate(X, ROWS.binomial)
    assert frame_of(result.summary(), table=2)["recall"][1] == pytest.approx(result.sensitivity, abs=1e-4)
    board = fastclf.tune(X, ROWS.binomial, "logistic", {"C": [1, 0.01]}, folds=2)
    table = frame_of(board)
    assert table.columns[:4] == ["rank", "model", "C", "accuracy"]
    assert table["accuracy"].to_list() == [trial.mean("accuracy") for trial in board.ranked]
    with pytest.raises(ParameterError, match="from 0 to 0"):
        model.summary().to_frame(3)


@pytest.mark.filterwarnings("ignore::fastclf.errors.UnseenCategoryWarning")
def test_an_empty_cell_costs_an_interaction_term_and_has_no_interval():
    rows = ROWS[(ROWS.dose != "high") | (ROWS.sex != "m")]
    with pytest.warns(RedundancyWarning, match='"dose=placebo:sex=m"'):
        model = LinearRegression(interactions=[("dose", "sex")]).fit(rows[["dose", "sex"]], rows.gaussian)
    new = {"dose": ["high", "high", "other", None], "sex": ["f", "m", "f", "f"]}
    assert np.isnan(model.predict_interval(new)[:, 0]).tolist() == [False, True, True, True]


def test_the_likelihood_ratio_test_notices_other_targets_terms_and_offsets():
    def poisson(columns, y=ROWS.poisson, offset=ROWS.weight, **settings):
        return GeneralizedLinearModel("poisson", **settings).fit(ROWS[columns], y, offset=offset)

    large = poisson(["age", "mass", "dose"], interactions=[("age", "dose")])
    with pytest.raises(ParameterError, match="same rows"):
        large.likelihood_ratio_test(poisson(["age"], 3 * ROWS.poisson))
    with pytest.warns(FitWarning, match="age:mass"):
        large.likelihood_ratio_test(poisson(["age", "mass"], interactions=[("age", "mass")]))
    with pytest.warns(FitWarning, match="offset"):
        poisson(["age", "dose"], offset=None).likelihood_ratio_test(poisson(["age"]))


def test_the_measures_of_fit_hold_for_few_rows_and_any_units():
    facts = LinearRegression().fit(ROWS[["age", "mass"]][:8], ROWS.gaussian[:8]).summary().facts
    assert facts["F-test p"] == pytest.approx(smf.ols("gaussian ~ age + mass", ROWS[:8]).fit().f_pvalue)
    first, second = (GeneralizedLinearModel("gamma").fit(X, ROWS.gamma * unit).r_squared_ for unit in (1, 100))
    assert 0 < first == pytest.approx(second)


def test_terms_of_the_same_name_all_reach_the_json():
    rows = X[["age", "mass"]].assign(**{"age:mass": ROWS.weight})
    model = LinearRegression(interactions=[("age", "mass")]).fit(rows, ROWS.gaussian)
    assert list(model.summary().as_dict()["scoring"]["scores"][0]["coefficients"].values()) == model.coef_.tolist()
