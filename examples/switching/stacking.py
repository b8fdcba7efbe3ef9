"""Stack three classifiers of handwritten digits under a logistic regression."""

from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.ensemble import StackingClassifier
from sklearn.model_selection import train_test_split

from fastclf.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from fastclf.linear_model import LogisticRegression
from fastclf.metrics import classification_report
from fastclf.neighbors import KNeighborsClassifier

pixels, digits = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(pixels, digits, random_state=0)
pca = PCA(20, svd_solver="full").fit(X_train)

members = [
    ("knn", KNeighborsClassifier()),
    ("lda", LinearDiscriminantAnalysis()),
    ("qda", QuadraticDiscriminantAnalysis(reg_param=0.1)),
]
stack = StackingClassifier(members, LogisticRegression()).fit(pca.transform(X_train), y_train)
print(classification_report(y_test, stack.predict(pca.transform(X_test)), digits=3))
