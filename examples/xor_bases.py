"""Plot logistic regression on XOR. No line separates the classes, but a polynomial or a radial basis does."""

import numpy as np
from matplotlib import pyplot

from fastclf import LogisticRegression, PolynomialBasis, RBFBasis
from fastclf.report import plot_decision_regions

rng = np.random.default_rng(0)
corners = rng.integers(0, 2, (300, 2))
X, y = corners + rng.normal(0, 0.17, corners.shape), corners[:, 0] ^ corners[:, 1]

bases = {"No basis": None, "Polynomial, degree 2": PolynomialBasis(2), "Radial, 4 centres": RBFBasis(4)}
figure, panels = pyplot.subplots(1, 3, figsize=(12, 4), layout="constrained")
for (name, basis), ax in zip(bases.items(), panels, strict=True):
    model = LogisticRegression(basis=basis, scale=True).fit(X, y)
    plot_decision_regions(model, X, y, ax).set_title(f"{name}: accuracy {model.score(X, y):.2f}")
figure.savefig("xor_bases.png")
