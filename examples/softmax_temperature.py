"""Plot the effect of the softmax temperature.

A low temperature sharpens the probabilities, and a high one flattens them. The decision boundaries do not move.
"""

from matplotlib import pyplot
from sklearn.datasets import make_blobs

from fastclf import LogisticRegression
from fastclf.report import plot_decision_regions

X, y = make_blobs(240, centers=[[0, 0], [3, 0], [1.5, 2.5]], random_state=0)
figure, panels = pyplot.subplots(1, 3, figsize=(12, 4), layout="constrained")
for temperature, ax in zip([0.1, 1, 5], panels, strict=True):
    model = LogisticRegression(temperature=temperature).fit(X, y)
    plot_decision_regions(model, X, y, ax, shade="probability").set_title(f"Temperature {temperature}")
figure.savefig("softmax_temperature.png")
