import io

import numpy as np
import pytest
from matplotlib.figure import Figure

import fastclf
from fastclf import metrics, report
from fastclf.errors import ParameterError
from tests.samples import mixed_table, numeric_table

PLOTS = [
    report.plot_roc,
    report.plot_precision_recall,
    report.plot_calibration,
    report.plot_loss,
    report.plot_confusion,
]


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.mark.quick_sample(every=4)
@pytest.mark.parametrize("plot", PLOTS)
@pytest.mark.parametrize("n_classes", [2, 3, 12])
def test_a_plot_draws_on_the_given_axes_whatever_the_labels(plot, n_classes, ax):
    X, y = numeric_table(n_classes=n_classes)
    y = np.array([f"_$\\bad{{{k}$" for k in range(n_classes)])[y]
    result = fastclf.NaiveBayes().fit(X, y).evaluate(X, y)
    assert plot(result, ax) is ax
    assert ax.has_data()
    ax.figure.savefig(io.BytesIO())  # a label that was taken for a formula would fail here


def test_the_plotted_lines_match_the_roc_curve_and_the_mean_loss(ax):
    y = [0, 0, 1, 0, 1]
    scores = [0.1, 0.3, 0.3, 0.6, 0.8]
    result = metrics.evaluate(y, scores, loss={"fn": 3})
    np.testing.assert_allclose(
        report.plot_roc(result, ax).lines[1].get_data(), metrics.roc_curve(y, scores, drop_intermediate=False)[:2]
    )
    ax.clear()
    for threshold, loss in report.plot_loss(result, ax).lines[0].get_xydata():
        is_predicted_positive = np.array(scores) >= threshold
        assert loss == pytest.approx(np.where(y, 3 * ~is_predicted_positive, is_predicted_positive).mean())


def test_regions_follow_the_model_over_two_named_columns(ax):
    X, _ = mixed_table()
    y = X["count"] > 3
    model = fastclf.DecisionTreeClassifier().fit(X, y)
    [image] = report.plot_decision_regions(model, X, y, ax, columns=["count", "size"], resolution=50).images
    counts = np.linspace(*image.get_extent()[:2], 50)
    pixels = image.get_array()
    assert ((pixels != pixels[0, 0]).any(axis=2) == (counts > 3.5)).all()
    with pytest.raises(ParameterError, match="two columns of numbers"):
        report.plot_decision_regions(model, X, y, ax, columns=["count", "colour"])
