import numpy as np
import pytest

import fastclf
from tests.samples import mixed_table


def flagged(X, y, flag):
    return [column.name for column in fastclf.inspect(X, y).columns if getattr(column, flag)]


def test_types_missing_values_and_levels_match_the_table():
    X, y = mixed_table()
    found = fastclf.inspect(X, y)
    assert [(c.name, c.type, c.gaps, c.levels) for c in found.columns] == [
        ("size", "number", X["size"].isna().sum(), None),
        ("colour", "category", X["colour"].isna().sum(), 3),
        ("count", "number", 0, None),
        ("ripe", "category", 0, 2),
    ]
    assert dict(found.classes) == y.value_counts().to_dict()
    assert not found.warnings


@pytest.mark.parametrize("n_rows", [200, 60_000])
def test_identifiers_and_leaks_are_flagged_and_measurements_are_not(n_rows):
    X, y = mixed_table(n_rows=n_rows, n_classes=2)
    rng = np.random.default_rng(0)
    X = X.assign(
        row=np.arange(n_rows),
        customer_id=rng.choice(10**9, n_rows, replace=False),
        name=[f"person {i}" for i in range(n_rows)],
        income=rng.integers(10**4, 10**9, n_rows),
        outcome=y.map({"a": "kept", "b": "lost"}),
        refund=np.where(y == "b", rng.random(n_rows), np.nan),
        score=(y == "b") + rng.random(n_rows),
    )
    assert flagged(X, y, "looks_like_identifier") == ["row", "customer_id", "name"]
    assert flagged(X, y, "gives_away_target") == ["outcome", "refund", "score"]


def test_a_file_sorted_by_class_makes_no_column_a_leak():
    X, y = mixed_table(n_rows=2000, n_classes=2)
    order = y.argsort()
    assert flagged(X.assign(constant=1).iloc[order], y.iloc[order], "gives_away_target") == []
