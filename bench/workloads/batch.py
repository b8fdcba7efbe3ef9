"""Classify a large CSV file. Each contender is timed as a whole process, including its start-up."""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import fastclf
from bench import adult
from bench.timing import run_process
from bench.workload import Contender, Workload

N_ROWS, N_TRAINING_ROWS = 5_000_000, 32_561


class Files:
    """A small and a large CSV file of the Adult data, and a model that was fitted on the small one."""

    def __init__(self):
        self._folder = TemporaryDirectory()
        self.folder = Path(self._folder.name)
        self.small = adult.repeated(self.folder / "small.csv", N_TRAINING_ROWS)
        self.large = adult.repeated(self.folder / "large.csv", N_ROWS)
        self.model = self.folder / "model.fclf"
        self.nbytes = self.large.stat().st_size
        run_process(adult.fit(self.small, self.model))


def ours(files):
    run_process(adult.predict(files.model, files.large, output := files.folder / "scored.csv"))
    return output


def scoring_query(model):
    """Write the model as SQL over a table `rows`, which gives the same three columns as `fastclf predict`."""
    coefficients = dict(zip(model.term_names_.tolist(), model.coef_[0].tolist(), strict=True))
    terms = [f"{model.intercept_[0]:.17e}"]
    for column in model.feature_names_in_:
        if column in coefficients:
            terms.append(f'{coefficients[column]:.17e} * "{column}"')
            continue
        levels = {
            name.partition("=")[2]: value for name, value in coefficients.items() if name.startswith(f"{column}=")
        }
        cases = " ".join(f"WHEN '{level}' THEN {value:.17e}" for level, value in levels.items())
        terms.append(f'CASE "{column}" {cases} ELSE {coefficients.get(f"{column} (missing)", 0):.17e} END')
    negative, positive = model.classes_
    return f"""
        SELECT CASE WHEN p > 0.5 THEN '{positive}' ELSE '{negative}' END AS prediction,
            1 - p AS "p_{negative}", p AS "p_{positive}"
        FROM (SELECT 1 / (1 + exp(-({" + ".join(terms)}))) AS p FROM rows) AS scores
    """


def with_query(files):
    return files, scoring_query(fastclf.load(files.model))


DUCKDB = """
import sys, duckdb
rows = duckdb.read_csv(sys.argv[1])
duckdb.sql(sys.argv[3]).write_csv(sys.argv[2])
"""
POLARS = """
import sys, polars
polars.SQLContext(rows=polars.scan_csv(sys.argv[1])).execute(sys.argv[3]).sink_csv(sys.argv[2])
"""


def score_by_query(script, prepared):
    files, query = prepared
    run_process([sys.executable, "-c", script, files.large, output := files.folder / "peer.csv", query])
    return output


def probabilities(output):
    return pl.read_csv(output, columns=["p_>50K"]).to_series().to_numpy()


def verify(files, output):
    expected = fastclf.load(files.model).predict_proba(pl.read_csv(files.small, null_values="?"))[:, 1]
    np.testing.assert_array_equal(probabilities(output), np.resize(expected, N_ROWS))


def agree(files, our_output, their_output):
    np.testing.assert_allclose(probabilities(their_output), probabilities(our_output), rtol=1e-9)


WORKLOADS = [
    Workload(
        "batch",
        "`fastclf predict`, logistic; Adult as 5,000,000 CSV rows",
        Files,
        ours,
        [
            Contender("DuckDB, the model as SQL", partial(score_by_query, DUCKDB), "duckdb", with_query),
            Contender("Polars, the model as SQL", partial(score_by_query, POLARS), "polars", with_query),
        ],
        verify,
        agree,
        floor=0.6,
        goal=1.3,
        is_in_process=False,
    )
]
