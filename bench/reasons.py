"""What `fastclf predict --reasons 3` costs, beside a plain `predict`. Each is a whole process."""

from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import adult
from bench.cost import Cost
from bench.public import public_file
from bench.timing import median_seconds, peak_bytes, run_process


@contextmanager
def _commands(model_name, n_rows, suffix):
    """Write a model of Adult and a file of rows, and yield the commands without and with reasons."""
    with TemporaryDirectory() as folder:
        model, rows, scored = (Path(folder, name) for name in ("model", f"rows{suffix}", f"scored{suffix}"))
        run_process(adult.fit(public_file("adult_train.csv.gz"), model, "--model", model_name))
        (adult.repeated if suffix == ".csv" else adult.drawn)(rows, n_rows)
        commands = adult.predict(model, rows, scored), adult.predict(model, rows, scored, "--reasons", "3")
        run_process(adult.predict(model, public_file("adult_train.csv.gz"), scored, "--reasons", "3"))  # compiles
        yield commands


def time_ratio(*job):
    with _commands(*job) as commands:
        plain, with_reasons = median_seconds([partial(run_process, command) for command in commands], n_rounds=3)
    return with_reasons / plain


def peak_megabytes(*job):
    with _commands(*job) as (_, with_reasons):
        return peak_bytes(with_reasons) / 1e6


JOBS = {
    "logistic, 20,000,000 Parquet rows": ("logistic", 20_000_000, ".parquet"),
    "logistic, 5,000,000 CSV rows": ("logistic", 5_000_000, ".csv"),
    "forest, 500,000 Parquet rows": ("forest", 500_000, ".parquet"),
}

COSTS = [
    *(
        Cost("reasons", f"`predict --reasons 3`; {name}", partial(time_ratio, *job), "× a plain `predict`", 3, 1.5)
        for name, job in JOBS.items()
    ),
    Cost(
        "reasons",
        "Peak memory of `predict --reasons 3` on 50,000,000 Parquet rows",
        partial(peak_megabytes, "logistic", 50_000_000, ".parquet"),
        "MB",
        floor=1000,
        goal=400,
    ),
]
