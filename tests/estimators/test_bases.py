import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import fastclf
from fastclf import LogisticRegression, PolynomialBasis, RBFBasis
from fastclf.errors import DataError, ModelFileError, ParameterError
from tests.samples import mixed_table, numeric_table

CORNERS = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
XOR = np.tile(CORNERS, (25, 1)) + np.random.default_rng(0).normal(0, 0.05, (100, 2)), np.tile([0, 1, 1, 0], 25)


def test_a_line_cannot_learn_xor():
    assert LogisticRegression().fit(*XOR).score(*XOR) <= 0.75


@pytest.mark.parametrize(
    "basis",
    [
        PolynomialBasis(2),
        RBFBasis(4),
        RBFBasis(CORNERS, 0.5),
        PolynomialFeatures(2),
        lambda X: np.abs(X[:, :1] - X[:, 1:]),
    ],
)
@pytest.mark.parametrize("scale", [False, True])
def test_a_basis_solves_xor(basis, scale):
    assert LogisticRegression(C=10, basis=basis, scale=scale).fit(*XOR).score(*XOR) == 1


@pytest.mark.parametrize("basis", [PolynomialBasis(2), RBFBasis(4)], ids=repr)
def test_the_four_points_of_xor_need_no_other_options(basis):
    model = LogisticRegression(basis=basis, scale=True).fit(CORNERS, [0, 1, 1, 0])
    assert model.predict(CORNERS).tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize("options", [{"degree": 1}, {"degree": 3}, {"degree": 3, "interaction_only": True}])
def test_the_polynomial_is_scikit_learns_without_its_constant(options):
    X, _ = numeric_table()
    ours, theirs = PolynomialBasis(**options).fit(X), PolynomialFeatures(include_bias=False, **options).fit(X)
    np.testing.assert_allclose(ours.transform(X), theirs.transform(X), 1e-14)
    np.testing.assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


def test_a_radial_basis_follows_its_formula_far_from_the_origin():
    found = RBFBasis(CORNERS + 1.7e9, sigma=2).fit_transform(CORNERS + 1.7e9)
    np.testing.assert_allclose(found[0], np.exp(-np.array([0, 1, 1, 2]) / 8))


def test_k_means_finds_the_clusters():
    assert sorted(RBFBasis(4).fit(XOR[0]).centers_.round().tolist()) == CORNERS.tolist()


@pytest.mark.parametrize("basis", [PolynomialBasis(2), RBFBasis(6, scale=True)], ids=repr)
def test_a_pipeline_gives_the_same_model_and_both_save(basis, tmp_path):
    X, y = mixed_table()
    X["colour"] = X["colour"].fillna("none")
    inside = LogisticRegression(basis=basis).fit(X, y)
    pipeline = make_pipeline(basis, LogisticRegression()).fit(X, y)
    np.testing.assert_allclose(inside.predict_proba(X), pipeline.predict_proba(X), atol=1e-6)
    assert set(inside.term_names_) == set(basis.get_feature_names_out())
    for estimator, method in [(inside, "predict_proba"), (basis, "transform")]:
        estimator.save(tmp_path / "model")
        np.testing.assert_array_equal(
            getattr(fastclf.load(tmp_path / "model"), method)(X), getattr(estimator, method)(X)
        )


def test_a_users_function_gets_the_training_columns_and_refuses_to_save(tmp_path):
    X, y = mixed_table()
    model = LogisticRegression(basis=lambda rows: rows.assign(root=np.sqrt(rows.iloc[:, 2]))).fit(X, y)
    assert model.term_names_[-1] == "root"
    assert model.feature_names_in_.tolist() == list(X)
    np.testing.assert_array_equal(model.predict_proba(X[X.columns[::-1]].assign(extra=1)), model.predict_proba(X))
    with pytest.raises(ModelFileError, match="basis holds a function of your own"):
        model.save(tmp_path / "model")


@pytest.mark.parametrize(
    ("basis", "error", "message"),
    [
        (PolynomialBasis(30), ParameterError, "324,631 terms; the limit"),
        (PolynomialBasis(10**9), ParameterError, "the limit"),
        (PolynomialBasis(0), ParameterError, "degree"),
        (RBFBasis([[0, 0]]), ParameterError, "with 5 numbers"),
        (RBFBasis(sigma=0), ParameterError, "sigma"),
        (lambda X: X[:, 0], DataError, "basis must give a table"),
    ],
)
def test_a_bad_basis_is_refused(basis, error, message):
    with pytest.raises(error, match=message):
        LogisticRegression(basis=basis).fit(*numeric_table())


def test_a_basis_needs_numbers():
    with pytest.raises(DataError, match="needs dense columns of numbers"):
        PolynomialBasis().fit(pd.DataFrame({"colour": ["red", "blue"]}))
