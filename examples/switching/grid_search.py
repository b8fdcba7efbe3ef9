"""Choose between KNN and logistic regression, each in a pipeline, by a grid search on UCI Letter Recognition.

python examples/switching/grid_search.py letter.csv.gz
"""

import sys

import pandas as pd
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from fastclf.linear_model import LogisticRegression
from fastclf.metrics import accuracy_score, f1_score
from fastclf.neighbors import KNeighborsClassifier

X = pd.read_csv(sys.argv[1])
y = X.pop("letter")
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

pipeline = Pipeline([("scale", StandardScaler()), ("model", LogisticRegression())])
grid = [
    {"model": [KNeighborsClassifier(weights="distance")], "model__n_neighbors": [3, 9, 27], "model__p": [1, 2]},
    {"model": [LogisticRegression(max_iter=1000)], "model__C": [0.1, 1, 10]},
]
search = GridSearchCV(pipeline, grid).fit(X_train, y_train)

predicted = search.predict(X_test)
print("Cross-validated accuracies:", *search.cv_results_["mean_test_score"].round(3))
print("Best setting:", search.best_index_)
print(f"Test accuracy {accuracy_score(y_test, predicted):.3f}, F1 {f1_score(y_test, predicted, average='macro'):.3f}")
