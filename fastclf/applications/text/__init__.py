"""The bag of words: a transformer from documents to a sparse matrix of term counts."""
