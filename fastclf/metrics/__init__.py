"""Scores of predictions. The true labels always come first."""

from fastclf.metrics.confusion import confusion_matrix
from fastclf.metrics.evaluation import Evaluation, evaluate
from fastclf.metrics.ranking import roc_auc

__all__ = ["Evaluation", "confusion_matrix", "evaluate", "roc_auc"]
