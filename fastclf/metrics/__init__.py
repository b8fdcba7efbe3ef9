"""Classification metrics. The true labels always come first, and an undefined ratio is NaN, never 0."""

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
from fastclf.metrics.scorecard import brier_score, evaluate, log_loss

__all__ = [
    "Confusion",
    "Evaluation",
    "accuracy",
    "auc_interval",
    "average_precision",
    "brier_score",
    "calibration_curve",
    "confusion_matrix",
    "error",
    "evaluate",
    "f1",
    "log_loss",
    "matthews",
    "npv",
    "ppv",
    "precision_recall_curve",
    "roc_auc",
    "roc_curve",
    "sensitivity",
    "specificity",
]
