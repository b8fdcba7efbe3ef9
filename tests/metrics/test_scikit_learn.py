"""The metrics that have scikit-learn's names give its results."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as theirs

from fastclf import metrics as ours
from fastclf.errors import ParameterError, UndefinedWarning
from tests.samples import seeds


def assert_same(name, *arguments, **options):
    found, expected = (getattr(module, name)(*arguments, **options) for module in (ours, theirs))
    for pair in zip(found, expected, strict=True) if isinstance(expected, tuple) else [(found, expected)]:
        np.testing.assert_allclose(*pair, atol=1e-12, err_msg=f"{name} {options}")


@pytest.mark.filterwarnings("ignore")
@given(seeds, st.integers(2, 4), st.sampled_from([2, 9, 60]), st.booleans(), st.sampled_from(["warn", 1, np.nan]))
def test_scores_of_predicted_labels(seed, n_classes, n_rows, is_weighted, zero_division):
    rng = np.random.default_rng(seed)
    y_true, y_pred = rng.integers(n_classes, size=(2, n_rows))
    options = {"sample_weight": rng.random(n_rows) if is_weighted else None}
    for normalize in (True, False):
        assert_same("accuracy_score", y_true, y_pred, normalize=normalize, **options)
    for normalize in ("true", "pred", "all"):
        assert_same("confusion_matrix", y_true, y_pred, normalize=normalize, **options)
    options["zero_division"] = zero_division
    for labels in (None, [1, 0], [7, 1]):
        for name in ("precision_score", "recall_score", "f1_score"):
            for average in (None, "macro", "weighted", "micro"):
                assert_same(name, y_true, y_pred, labels=labels, average=average, **options)
            assert_same(name, y_true % 2, y_pred % 2, pos_label=seed % 2, **options)
        found, expected = (
            each.classification_report(y_true, y_pred, labels=labels, output_dict=True, **options)
            for each in (ours, theirs)
        )
        assert list(found) == list(expected)
        assert all(found[row] == pytest.approx(expected[row], nan_ok=True) for row in expected)


@given(seeds, st.booleans())
def test_scores_of_probabilities(seed, is_weighted):
    rng = np.random.default_rng(seed)
    y, scores = np.array(list("abc"))[rng.permutation(40) % 3], rng.dirichlet([1, 1, 1], 40)
    options = {"sample_weight": rng.random(40) if is_weighted else None}
    for average in ("macro", "weighted"):
        assert_same("roc_auc_score", y, scores, multi_class="ovr", average=average, labels=list("abc"), **options)
        assert_same("roc_auc_score", y, scores, multi_class="ovo", average=average)
    assert_same("log_loss", y[y != "b"], scores[y != "b"], labels=list("abc"))
    one_hot = (y[:, None] == list("abc")) * 1
    for name in ("roc_auc_score", "average_precision_score"):
        for average in (None, "micro", "macro"):
            assert_same(name, one_hot, scores, average=average, **options)
    assert_same("log_loss", one_hot, scores, normalize=False, **options)
    assert ours.log_loss(y, y_proba=scores) == ours.log_loss(y, y_pred=scores) == ours.log_loss(y, scores)
    assert_same("precision_recall_curve", y == "a", scores[:, 0], drop_intermediate=True, **options)
    assert_same("matthews_corrcoef", y, y[::-1], **options)
    y, tied = np.where(y == "a", "a", "b"), scores[:, 0].round(1)
    for max_fpr in (None, 0.3):
        assert_same("roc_auc_score", y, tied, max_fpr=max_fpr, **options)
    for name in ("roc_curve", "precision_recall_curve", "average_precision_score", "brier_score_loss"):
        assert_same(name, y, scores[:, 0], pos_label="a", **options)


def test_the_report_as_text_has_the_words_and_numbers_of_scikit_learns():
    arguments = [0, 0, 1, 2, 2], [0, 1, 1, 2, 0]
    options = {"target_names": np.array(["cat", "dog", "emu"]), "digits": 3}
    found, expected = (each.classification_report(*arguments, **options) for each in (ours, theirs))
    assert found.split() == expected.split()


def test_an_undefined_ratio_is_0_with_a_warning():
    with pytest.warns(UndefinedWarning, match="zero_division"):
        assert ours.precision_score([0, 1], [0, 0]) == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ours.f1_score(["a", "b"], ["a", "a"]), "pos_label is 1"),
        (lambda: ours.f1_score([0, 1, 2], [0, 1, 2]), "Set average"),
        (lambda: ours.f1_score([0, 1], [0, 1], zero_division=2), "zero_division must be"),
        (lambda: ours.roc_auc_score([0, 1, 2], np.eye(3)), "set multi_class"),
        (lambda: ours.roc_curve([0, 1], [0, 1], positive=0, pos_label=1), "only one"),
        (lambda: ours.classification_report([0, 1], [0, 1], target_names=["a"]), "1 names for 2 classes"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(ParameterError, match=message):
        call()
