"""Select a few measurements of the Wisconsin breast cancer data: by recursive elimination, and by the lasso."""

from sklearn.datasets import load_breast_cancer
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastclf.linear_model import LogisticRegression

X, y = load_breast_cancer(return_X_y=True, as_frame=True)

lasso = LogisticRegression(l1_ratio=1, C=0.03, solver="saga", tol=1e-6, max_iter=10_000)
for selector in (RFE(LogisticRegression(tol=1e-6), n_features_to_select=5), SelectFromModel(lasso, threshold=0.01)):
    pipeline = make_pipeline(StandardScaler(), selector, LogisticRegression()).fit(X, y)
    print(f"{type(selector).__name__} keeps {', '.join(pipeline[:-1].get_feature_names_out())}")
    print(f"Cross-validated accuracy {cross_val_score(pipeline, X, y).mean():.3f}")
