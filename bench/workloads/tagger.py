"""Train a part-of-speech tagger on the English Web Treebank."""

from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from bench.public import public_file
from bench.workload import Contender, Workload
from fastclf import SequenceTagger, read_conllu
from fastclf.applications.tagger.features import MIN_CONTEXTS, word_features
from fastclf.applications.tagger.sentences import Sentences

MIN_ACCURACY = 0.946
"""The accuracy that our tagger must reach on the test set."""


def named_features(sentences, min_contexts):
    """Return our features as lists of strings, for the peer. Only our own time includes feature extraction."""
    given = Sentences.of(sentences)
    names, tokens, bundles = word_features(given, 0, min_contexts)
    matrix = tokens @ bundles
    feature_names = np.array(names, object)[matrix.indices].tolist()
    return given.split([feature_names[start:stop] for start, stop in pairwise(matrix.indptr)])


class Treebank:
    def __init__(self):
        self.train, self.test = (read_conllu(public_file(f"en_ewt-ud-{part}.conllu.gz")) for part in ("train", "test"))
        self.nbytes = sum(map(len, chain.from_iterable(self.train[0])))
        self.folder = TemporaryDirectory()

    def accuracy(self, tagger):
        """Return the test accuracy of our tagger, or of the CRFsuite model at a path."""
        if isinstance(tagger, SequenceTagger):
            return tagger.score(*self.test)
        import pycrfsuite

        with pycrfsuite.Tagger().open(tagger) as opened:
            found = [tag for sentence in named_features(self.test[0], 1) for tag in opened.tag(sentence)]
        return np.mean(np.array(found) == list(chain.from_iterable(self.test[1])))


def crfsuite(algorithm, parameters, given):
    import pycrfsuite

    data, features = given
    trainer = pycrfsuite.Trainer(algorithm, parameters, verbose=False)
    for sentence in zip(features, data.train[1], strict=True):
        trainer.append(*sentence)
    trainer.train(path := str(Path(data.folder.name, "model")))
    return path


def peer(name, algorithm, **parameters):
    def prepare(data):
        return data, named_features(data.train[0], MIN_CONTEXTS)

    return Contender(f"python-crfsuite, {name}", partial(crfsuite, algorithm, parameters), "python-crfsuite", prepare)


def verify(data, tagger):
    assert data.accuracy(tagger) >= MIN_ACCURACY


def agree(data, ours, theirs):
    """Check the peer's accuracy, which may be lower than ours, and even a little below MIN_ACCURACY."""
    assert data.accuracy(theirs) >= MIN_ACCURACY - 0.003


WORKLOADS = [
    Workload(
        "tagger",
        "Train on the English Web Treebank; 204,577 words",
        Treebank,
        lambda data: SequenceTagger().fit(*data.train),
        [
            peer("L-BFGS", "lbfgs", c2=1 / 6, max_iterations=70),
            peer("SGD", "l2sgd", c2=1 / 6, max_iterations=6),
            peer("passive-aggressive", "pa", max_iterations=5),
        ],
        verify,
        agree,
        floor=2,
        goal=6,
        memory_floor=None,
        quality=lambda data, tagger: f"accuracy {data.accuracy(tagger):.4f}",
    )
]
