"""Plot overfitting: as the polynomial degree grows, the training error falls, but the test error rises again."""

from matplotlib import pyplot
from sklearn.datasets import make_moons

from fastclf import LogisticRegression, PolynomialBasis

rows = {"training": make_moons(120, noise=0.3, random_state=0), "test": make_moons(5000, noise=0.3, random_state=1)}
degrees = range(1, 13)
models = [LogisticRegression(C=1e4, basis=PolynomialBasis(d), scale=True).fit(*rows["training"]) for d in degrees]

figure, ax = pyplot.subplots(layout="constrained")
for name, (X, y) in rows.items():
    ax.plot(degrees, [model.evaluate(X, y).error for model in models], "o-", label=name)
ax.set(xlabel="polynomial degree", ylabel="error", ylim=(0, None))
ax.legend()
figure.savefig("polynomial_degree.png")
