"""Filter the SMS Spam Collection by TF-IDF and two classifiers.

python examples/switching/text.py sms_spam.tsv
"""

import csv
import sys

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from fastclf.linear_model import LogisticRegression
from fastclf.metrics import confusion_matrix, precision_score, recall_score
from fastclf.naive_bayes import MultinomialNB

table = pd.read_csv(sys.argv[1], sep="\t", quoting=csv.QUOTE_NONE)
train, test = train_test_split(table, random_state=0)

for classifier in (MultinomialNB(alpha=0.1), LogisticRegression(C=10, class_weight="balanced", tol=1e-6)):
    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), classifier).fit(train["text"], train["label"])
    predicted = model.predict(test["text"])
    precision, recall = (rate(test["label"], predicted, pos_label="spam") for rate in (precision_score, recall_score))
    print(f"{type(classifier).__name__}: precision {precision:.3f}, recall {recall:.3f}")
    print(confusion_matrix(test["label"], predicted, normalize="true").round(3).tolist())
