"""Plot the decision regions of LDA and QDA.

LDA uses one covariance for all classes, so its boundaries are straight. QDA fits one for each class, so they curve.
"""

import numpy as np
from matplotlib import pyplot

from fastclf import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from fastclf.report import plot_decision_regions

rng = np.random.default_rng(0)
clouds = {
    "round": ([0, 0], [[0.3, 0], [0, 0.3]]),
    "wide": ([2, 1], [[4, 0], [0, 3]]),
    "thin": ([-1, 3], [[2, 1.3], [1.3, 1]]),
}
X = np.vstack([rng.multivariate_normal(mean, covariance, 150) for mean, covariance in clouds.values()])
y = np.repeat(list(clouds), 150)

models = {"LDA": LinearDiscriminantAnalysis(), "QDA": QuadraticDiscriminantAnalysis()}
figure, panels = pyplot.subplots(1, 2, figsize=(10, 4.5), layout="constrained")
for (name, model), ax in zip(models.items(), panels, strict=True):
    plot_decision_regions(model.fit(X, y), X, y, ax).set_title(f"{name}: accuracy {model.score(X, y):.2f}")
figure.savefig("lda_qda.png")
