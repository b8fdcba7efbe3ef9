"""Tag parts of speech, with any treebank of Universal Dependencies.

python examples/parts_of_speech.py en_ewt-ud-train.conllu en_ewt-ud-test.conllu
"""

import sys

from fastclf import SequenceTagger, read_conllu

tagger = SequenceTagger().fit(*read_conllu(sys.argv[1]))
print(f"Accuracy: {tagger.score(*read_conllu(sys.argv[2])):.4f}")

sentences = [["Bob", "hit", "the", "ball"], ["The", "movie", "was", "a", "hit"]]
predictions = tagger.predict(sentences)
marginals = tagger.predict_marginals(sentences)
for words, tags, probabilities in zip(sentences, predictions, marginals, strict=True):
    print("  ".join(f"{word}/{tag} ({p[tag]:.2f})" for word, tag, p in zip(words, tags, probabilities, strict=True)))
