"""Plots of evaluations and decision regions, and an HTML report. They need the ``plot`` extra."""

from fastclf.core.extras import requires_extra

with requires_extra("plot", "Plotting"):
    from fastclf.report.columns import plot_coefficients, plot_importance
    from fastclf.report.effects import plot_effect
    from fastclf.report.page import write_report
    from fastclf.report.regions import plot_decision_regions
    from fastclf.report.scores import plot_calibration, plot_confusion, plot_loss, plot_precision_recall, plot_roc

__all__ = [
    "plot_calibration",
    "plot_coefficients",
    "plot_confusion",
    "plot_decision_regions",
    "plot_effect",
    "plot_importance",
    "plot_loss",
    "plot_precision_recall",
    "plot_roc",
    "write_report",
]
