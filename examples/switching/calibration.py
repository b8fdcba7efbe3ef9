"""Calibrate the probabilities of naive Bayes, on the Wisconsin breast cancer data."""

from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastclf.metrics import brier_score_loss, log_loss, roc_auc_score
from fastclf.naive_bayes import GaussianNB

X_train, X_test, y_train, y_test = train_test_split(*load_breast_cancer(return_X_y=True), random_state=0)

plain = make_pipeline(StandardScaler(), GaussianNB())
models = {"plain": plain} | {name: CalibratedClassifierCV(plain, method=name) for name in ("sigmoid", "isotonic")}
for name, model in models.items():
    scores = model.fit(X_train, y_train).predict_proba(X_test)[:, 1]
    brier, loss, auc = (metric(y_test, scores) for metric in (brier_score_loss, log_loss, roc_auc_score))
    print(f"{name}: Brier score {brier:.3f}, log-loss {loss:.3f}, AUC {auc:.3f}")
