"""Train a spam filter on a file of labelled messages.

    python examples/spam_filter.py sms_spam.tsv

The file has the columns label and text, as the SMS Spam Collection (Almeida and Gómez Hidalgo) does.
"""

import sys

import polars as pl
from sklearn.pipeline import make_pipeline

from fastclf import BagOfWords, LogisticRegression, NaiveBayes

messages = pl.read_csv(sys.argv[1], separator="\t", quote_char=None)
is_test = pl.int_range(pl.len()) % 5 == 4
train, test = messages.filter(~is_test), messages.filter(is_test)

# To train on a text column of a table, just name it in text_features.
model = NaiveBayes(text_features=["text"]).fit(train, "label")
result = model.evaluate(test, "label")
print(f"Naive Bayes on words: accuracy {result.accuracy:.4f}, F1 {result.f1:.4f}\n")
print(model.explain(pl.DataFrame({"text": ["Call now to claim your FREE prize!"]})))

# BagOfWords adds n-grams, a minimum document frequency and TF-IDF weights.
pipeline = make_pipeline(BagOfWords(ngram_range=(1, 2), min_df=2, tfidf=True), LogisticRegression(C=100))
accuracy = pipeline.fit(train["text"], train["label"]).score(test["text"], test["label"])
print(f"\nLogistic regression on TF-IDF of words and pairs: accuracy {accuracy:.4f}")
