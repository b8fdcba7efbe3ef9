"""Score a large Parquet file, and fit a model on one."""

import sys
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import fastclf
from bench import adult
from bench.timing import run_process
from bench.workload import Contender, Workload
from bench.workloads import batch, linear

TARGET = "income"


class SampledAdult:
    """A Parquet file of rows drawn from Adult, and a model that was fitted on Adult."""

    def __init__(self, n_rows):
        self._folder = TemporaryDirectory()
        self.folder = Path(self._folder.name)
        self.large, self.model = self.folder / "large.parquet", self.folder / "model.fclf"
        self.indices = adult.drawn(self.large, n_rows)
        self.nbytes = self.large.stat().st_size
        fastclf.LogisticRegression().fit(adult.table(), TARGET).save(self.model)

    @cached_property
    def problem(self):
        """The rows in memory, with a level for the missing values."""
        frame = pl.read_parquet(self.large).fill_null(MISSING).to_pandas()
        labels = (frame.pop(TARGET) == ">50K").to_numpy(int)
        strings = frame.select_dtypes(exclude="number").columns
        return linear.Problem(frame.astype(dict.fromkeys(frame, float) | dict.fromkeys(strings, "category")), labels)


# Scoring. Each contender is timed as a whole process, including its start-up.

DUCKDB = """
import sys, duckdb
rows = duckdb.read_parquet(sys.argv[1])
duckdb.sql(sys.argv[3]).write_parquet(sys.argv[2])
"""
POLARS = """
import sys, polars
polars.SQLContext(rows=polars.scan_parquet(sys.argv[1])).execute(sys.argv[3]).sink_parquet(sys.argv[2])
"""


def score(files):
    run_process(adult.predict(files.model, files.large, output := files.folder / "scored.parquet"))
    return output


def score_by_query(script, prepared):
    files, query = prepared
    run_process([sys.executable, "-c", script, files.large, output := files.folder / "peer.parquet", query])
    return output


def verify_scores(files, output):
    model, scored = fastclf.load(files.model), pl.read_parquet(output)
    np.testing.assert_array_equal(scored["p_>50K"], model.predict_proba(adult.table())[files.indices, 1])
    assert scored["prediction"].equals(pl.Series(model.predict(adult.table()).tolist()).gather(files.indices))


def scores_agree(files, our_output, their_output):
    ours, theirs = (pl.read_parquet(output, columns=["p_>50K"]) for output in (our_output, their_output))
    np.testing.assert_allclose(theirs.to_series(), ours.to_series(), rtol=1e-9)


# Fitting. An answer maps each term's name to its coefficient, and None to the intercept.

MISSING = "(missing)"


def fit(files):
    model = fastclf.LogisticRegression().fit(files.large, TARGET)
    names = [name.replace(f" {MISSING}", f"={MISSING}") for name in model.term_names_]
    return dict(zip(names, model.coef_[0], strict=True)) | {None: model.intercept_[0]}


def fit_with_glum(files):
    from glum import GeneralizedLinearRegressor

    frame = pl.read_parquet(files.large)
    labels = (frame[TARGET] == ">50K").to_numpy()
    features = frame.drop(TARGET).with_columns(pl.col(pl.String).fill_null(MISSING).cast(pl.Categorical))
    model = GeneralizedLinearRegressor(
        family="binomial", alpha=1 / len(labels), l1_ratio=0, categorical_format="{name}={category}"
    ).fit(features.to_pandas(), labels)  # glum cannot read the categories of Polars 2
    return dict(zip(model.feature_names_, model.coef_, strict=True)) | {None: model.intercept_}


def in_matrix_order(files, coefficients):
    """Return named coefficients as a column vector, in the order of the one-hot matrix, with the intercept last."""
    X = files.problem.X
    levels = [
        f"{name}={level}" for name, column in X.select_dtypes("category").items() for level in column.cat.categories
    ]
    names = [*X.select_dtypes("number"), *levels, None]
    assert len(names) == len(coefficients)
    return np.array([[coefficients[name]] for name in names])


def verify_fit(files, coefficients):
    linear.verify(files.problem, in_matrix_order(files, coefficients))


def fits_agree(files, ours, theirs):
    linear.agree(files.problem, in_matrix_order(files, ours), in_matrix_order(files, theirs))


scoring = partial(
    Workload,
    data=partial(SampledAdult, 20_000_000),
    ours=score,
    verify=verify_scores,
    agree=scores_agree,
    is_in_process=False,
)

WORKLOADS = [
    scoring(
        "batch-parquet",
        "`fastclf predict`, logistic; 20,000,000 rows drawn from Adult, Parquet to Parquet",
        peers=[Contender("DuckDB, the model as SQL", partial(score_by_query, DUCKDB), "duckdb", batch.with_query)],
        floor=1.2,
        goal=2.5,
    ),
    scoring(
        "batch-parquet-polars",
        "The same, beside Polars' streaming engine",
        peers=[Contender("Polars, the model as SQL", partial(score_by_query, POLARS), "polars", batch.with_query)],
        floor=None,
        goal=1.2,
    ),
    Workload(
        "fit-parquet",
        "Logistic, streamed from a Parquet file of 3,000,000 rows drawn from Adult",
        partial(SampledAdult, 3_000_000),
        fit,
        [Contender("Polars, then glum", fit_with_glum, "glum")],
        verify_fit,
        fits_agree,
        floor=5.5,
        goal=12,
        memory_floor=None,
    ),
]
