"""Classification metrics. The true labels always come first.

An undefined ratio is NaN, never 0, except in the functions that have scikit-learn's names and its `zero_division`.
"""

from fastclf.metrics.confusion import Confusion, confusion_matrix
from fastclf.metrics.curves import (
    auc_interval,
    average_precision,
    calibration_curve,
    precision_recall_curve,
    roc_auc,
    roc_curve,
)
from fastclf.metrics.evaluation import Evaluation
from fastclf.metrics.rates import accuracy, error, f1, matthews, npv, ppv, sensitivity, specificity
from fastclf.metrics.scikit_learn import (
    accuracy_score,
    average_precision_score,
    brier_score_loss,
    classification_report,
    f1_score,
    matthews_corrcoef,
    precision_score,
    recall_score,
    roc_auc_score,
)
from fastclf.metrics.scorecard import brier_score, evaluate, log_loss

__all__ = [
    "Confusion",
    "Evaluation",
    "accuracy",
    "accuracy_score",
    "auc_interval",
    "average_precision",
    "average_precision_score",
    "brier_score",
    "brier_score_loss",
    "calibration_curve",
    "classification_report",
    "confusion_matrix",
    "error",
    "evaluate",
    "f1",
    "f1_score",
    "log_loss",
    "matthews",
    "matthews_corrcoef",
    "npv",
    "ppv",
    "precision_recall_curve",
    "precision_score",
    "recall_score",
    "roc_auc",
    "roc_auc_score",
    "roc_curve",
    "sensitivity",
    "specificity",
]
