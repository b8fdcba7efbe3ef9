"""Count the words of short messages."""

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from bench.public import public_file
from bench.workload import Contender, Workload
from fastclf import BagOfWords
from fastclf.reference.words import term_counts

REPEATS = 60


class Messages(list):
    @property
    def nbytes(self):
        return sum(map(len, self))


def messages():
    """Read afresh each time, so that no two are the same object."""
    lines = (line for _ in range(REPEATS) for line in public_file("sms_spam.tsv").read_text().split("\n")[1:-1])
    return Messages(line.partition("\t")[2] for line in lines)


def counted(kind, documents, **options):
    counter = kind(**options)
    return counter, counter.fit_transform(documents)


def verify(lengths, documents, answer):
    terms, matrix = answer[0].get_feature_names_out(), answer[1]
    for row in range(0, len(documents), 97):
        assert dict(zip(terms[matrix[row].indices], matrix[row].data, strict=True)) == term_counts(
            documents[row], lengths
        )


def agree(documents, ours, theirs):
    """The peer drops words of one letter, and joins words at an underscore. The others' totals are the same."""
    shared = sorted(term for term in ours[0].vocabulary_.keys() & theirs[0].vocabulary_.keys() if " " not in term)
    a, b = (np.ravel(matrix.sum(axis=0))[[own.vocabulary_[term] for term in shared]] for own, matrix in (ours, theirs))
    assert len(shared) > 8_000
    assert np.mean(a == b) > 0.99


def workload(name, description, longest, floor, goal=None):
    return Workload(
        name,
        description,
        messages,
        lambda documents: counted(BagOfWords, documents, ngram_range=(1, longest)),
        [
            Contender(
                "CountVectorizer", lambda data: counted(CountVectorizer, data, ngram_range=(1, longest)), "scikit-learn"
            )
        ],
        lambda documents, answer: verify(range(1, longest + 1), documents, answer),
        agree,
        floor,
        goal,
        memory_floor=None,
    )


WORKLOADS = [
    workload("bag-of-words", f"The SMS messages {REPEATS} times over", 1, floor=5, goal=15),
    workload("bag-of-bigrams", "The same, with pairs of words too", 2, floor=1),
]
