"""A user's functions, which the pickled models name. They must keep their names, their module and their results."""

import numpy as np


def with_squares(rows):
    rows = np.asarray(rows)
    return np.hstack([rows, rows**2])


def token_features(tokens, i):
    return {"word": tokens[i].lower(), "is first": i == 0, "length": len(tokens[i]) / 10}


def thumbnail(patch):
    return patch[::4, ::4]


def token_length(tokens, i):
    return [len(tokens[i])]
