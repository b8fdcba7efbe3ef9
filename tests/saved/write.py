"""Save a small model of every type, with some rows and its outputs, in the folder of the current format version.

    python -m tests.saved.write [RELEASE]

Given the name of a release, it also pickles each model into ``pickles/RELEASE``.
It adds what is missing, and never changes a file that is there: those are the record of what releases wrote.
"""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import csr_array

import fastclf
from fastclf.io.model_file import FORMAT_VERSION
from tests.samples import arrow_patches, messages, mixed_table, numeric_table, toy_treebank
from tests.saved import own_functions

HERE = Path(__file__).parent


def rows_of(stored):
    """Build a model's input from its JSON form, which is a dict with one item: the type of input, and the rows."""
    [(form, rows)] = stored.items()
    if form == "file":
        return HERE / rows
    return {"table": pl.DataFrame, "sparse": csr_array, "patches": np.array, "lists": list}[form](rows)


def answers(model, rows):
    """Return, by name, the output of each prediction method that the model has, as a flat list."""
    found = {
        name: getattr(model, name)(rows) for name in ("predict", "predict_proba", "transform") if hasattr(model, name)
    }
    if getattr(model, "cov_type", "nonrobust") != "nonrobust":
        found["predict_interval"] = model.predict_interval(rows)
    if hasattr(model, "kneighbors"):
        found["kneighbors"] = model.kneighbors(rows, return_distance=False)
    dense = {name: each.toarray() if hasattr(each, "toarray") else each for name, each in found.items()}
    return {name: np.concatenate([np.ravel(row) for row in each]).tolist() for name, each in dense.items()}


def fitted_models():
    """Yield a name, a fitted model and some rows for it, in the JSON form that `rows_of` takes."""
    X, y = mixed_table(n_rows=40)
    table = {"table": pl.from_pandas(X[:6]).to_dict(as_series=False)}
    table_models = {
        "knn": fastclf.KNeighborsClassifier(3, weights="distance", class_weight={"a": 2}),
        "knn-gower": fastclf.KNeighborsClassifier(3, metric="gower", feature_weights={"count": 0}),
        "softmax": fastclf.LogisticRegression(scale=True, inference=True, temperature=2),
        "logistic-polynomial": fastclf.LogisticRegression(basis=fastclf.PolynomialBasis(), scale=True),
        "logistic-rbf": fastclf.LogisticRegression(basis=fastclf.RBFBasis(3)),
        "lda": fastclf.LinearDiscriminantAnalysis(shrinkage="auto"),
        "qda": fastclf.QuadraticDiscriminantAnalysis(reg_param=0.1, rule="likelihood"),
        "naive-bayes": fastclf.NaiveBayes({"count": "poisson"}),
        "gaussian-nb": fastclf.GaussianNB(),
        "categorical-nb": fastclf.CategoricalNB(),
        "tree": fastclf.DecisionTreeClassifier(max_depth=3),
        "forest": fastclf.RandomForestClassifier(3, max_depth=3, min_samples_level=2),
        "forest-out-of-bag": fastclf.RandomForestClassifier(12, max_depth=1, oob_score=True),
        "gam": fastclf.LogisticRegression(basis=fastclf.SplineBasis(4, scale=True)),
        "spline-basis": fastclf.SplineBasis(4),
        "knn-smoothed": fastclf.KNeighborsClassifier(3, smoothing=1),
        "knn-minkowski": fastclf.KNeighborsClassifier(3, metric="minkowski", p=3, feature_weights={"colour": 0}),
        "polynomial-basis": fastclf.PolynomialBasis(),
        "rbf-basis": fastclf.RBFBasis(3, scale=True),
    }
    yield from ((name, model.fit(X, y), table) for name, model in table_models.items())
    yield "knn-zero-weights", fastclf.KNeighborsClassifier(3).fit(X, y, np.arange(40) % 3), table
    yield "threshold", fastclf.LogisticRegression().fit(X, y == "a").set_decision(threshold=0.2), table
    yield "least-loss", fastclf.GaussianNB().fit(X, y).set_decision(loss={("a", "b"): 9}), table
    for method in ("sigmoid", "isotonic"):
        calibrated = fastclf.GaussianNB().fit(X, y).calibrate(X, y, method)
        yield f"calibrated-{method}", calibrated.choose_threshold(X, y, loss={"fn": 3}, positive="a"), table
    clustered = fastclf.LinearRegression(
        interactions=[("ripe", "size")], reference_levels={"colour": "red"}, cov_type="cluster"
    )
    yield "clustered-interactions", clustered.fit(X, np.arange(40), groups=np.arange(40) % 32), table
    yield "poisson", fastclf.GeneralizedLinearModel("poisson").fit(X, np.arange(40) % 5), table
    yield "least-squares", fastclf.LinearRegression().fit(X, np.arange(40)), table

    # The file has semicolons, decimal commas, day-first dates and missing values.
    for name, estimator_class in {
        "logistic-file": fastclf.LogisticRegression,
        "tree-file": fastclf.DecisionTreeClassifier,
    }.items():
        yield name, estimator_class().fit(HERE / "rows.csv", "grade"), {"file": "rows.csv"}

    counts = np.random.default_rng(0).poisson(0.7, (40, 5))
    for name, model in {
        "multinomial-nb": fastclf.MultinomialNB(),
        "logistic-sparse": fastclf.LogisticRegression(),
        "knn-sparse": fastclf.KNeighborsClassifier(3),
    }.items():
        yield name, model.fit(csr_array(counts), y), {"sparse": counts[:6].tolist()}

    vectors = {"table": {"emb": counts[:6].tolist()}}
    for name, dtype, model in [
        ("knn-cosine-float16", np.float16, fastclf.KNeighborsClassifier(3, metric="cosine")),
        ("nearest-neighbours-int8", np.int8, fastclf.NearestNeighbors(3)),
        ("logistic-vector", np.float32, fastclf.LogisticRegression()),
    ]:
        yield name, model.fit({"emb": list(counts.astype(dtype))}, y), vectors

    mail, mail_labels = messages(n_rows=20)
    for name, estimator_class in {
        "bernoulli-nb-text": fastclf.BernoulliNB,
        "logistic-text": fastclf.LogisticRegression,
    }.items():
        yield (
            name,
            estimator_class(text_features=["subject", "body"]).fit(mail, mail_labels),
            {"table": mail[:6].to_dict(as_series=False)},
        )
    knn = fastclf.KNeighborsClassifier(text_features=["subject", "body"]).fit(mail.drop("folder"), mail_labels)
    yield "knn-text", knn, {"table": mail[:6].to_dict(as_series=False)}
    encoder = fastclf.BagOfWords(analyzer="char_wb", ngram_range=(2, 3), tfidf=True, sublinear_tf=True, min_df=2)
    characters = fastclf.LogisticRegression(text_features=["subject", "body"], text_encoder=encoder)
    yield "logistic-characters", characters.fit(mail, mail_labels), {"table": mail[:6].to_dict(as_series=False)}
    yield "bag-of-characters", encoder.fit(mail["body"]), {"lists": mail["body"][:6].to_list()}
    bag = fastclf.BagOfWords(tfidf=True, unk=True, ngram_range=(1, 2), stop_words=["w3"], max_features=8)
    yield "bag-of-words", bag.fit(mail["body"]), {"lists": mail["body"][:6].to_list()}
    yield (
        "tagger",
        fastclf.SequenceTagger().fit(*toy_treebank(0, 12)),
        {"lists": [["Bob", "hit", "a", "wall"], ["Eve"]]},
    )
    sentences = [[("Ann", "NNP"), ("Lee", "NNP"), ("left", "VBD")], [("we", "PRP"), ("saw", "VBD"), ("Bo", "NNP")]]
    entities = fastclf.SequenceTagger().fit(sentences, [["B-PER", "I-PER", "O"], ["O", "O", "B-PER"]])
    yield "tagger-entities", entities, {"lists": [[["Lee", "NNP"], ["saw", "VBD"]]]}
    patches, labels = arrow_patches(n_each=15)
    detector = fastclf.SlidingWindowDetector(fastclf.LogisticRegression(), orientations=4).fit(patches, labels)
    stored = {"patches": np.rint(255 * patches[::25]).astype(int).tolist()}
    yield "detector", detector, stored
    screened = fastclf.SlidingWindowDetector(fastclf.GaussianNB(var_smoothing=9), orientations=2, cell_size=4)
    yield "detector-screened", screened.fit(patches, labels), stored


def models_with_own_functions():
    """Yield the same triples as `fitted_models`, for models that can be pickled but not saved."""
    X, y = numeric_table(n_rows=40)
    yield "own-basis", fastclf.LogisticRegression(basis=own_functions.with_squares).fit(X, y), {"lists": X[:6].tolist()}
    tagger = fastclf.SequenceTagger(own_functions.token_features).fit(*toy_treebank(0, 12))
    yield "own-tagger", tagger, {"lists": [["Bob", "hit", "a", "wall"], ["Eve"]]}
    tagger = fastclf.SequenceTagger(own_functions.token_length).fit(*toy_treebank(0, 12))
    yield "own-tagger-numbers", tagger, {"lists": [["Bob", "hit", "a", "wall"], ["Eve"]]}
    patches, labels = arrow_patches(n_each=15)
    detector = fastclf.SlidingWindowDetector(fastclf.LogisticRegression(), features=own_functions.thumbnail)
    yield "own-detector", detector.fit(patches, labels), {"patches": np.rint(255 * patches[::25]).astype(int).tolist()}


def write_answers(model_path, model, rows):
    model_path.with_suffix(".json").write_text(json.dumps({"rows": rows, **answers(model, rows_of(rows))}) + "\n")


def write_model_files():
    folder = HERE / str(FORMAT_VERSION)
    folder.mkdir(exist_ok=True)
    for name, model, rows in fitted_models():
        path = folder / f"{name}.fclf"
        if not path.exists():
            model.save(path)
            write_answers(path, model, rows)


def write_pickles(release):
    folder = HERE / "pickles" / release
    folder.mkdir(parents=True, exist_ok=True)
    for name, model, rows in [*fitted_models(), *models_with_own_functions()]:
        path = folder / f"{name}.pickle"
        if not path.exists():
            write_answers(path, model, rows)  # first, so that the pickle holds whatever a used model has cached
            path.write_bytes(pickle.dumps(model))


if __name__ == "__main__":
    write_model_files()
    if len(sys.argv) > 1:
        write_pickles(sys.argv[1])
