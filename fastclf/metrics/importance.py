"""The result of a permutation importance: how much a metric worsens when each column is shuffled."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastclf.core.arrays import Floats, Integers
from fastclf.display.data_frames import data_frame
from fastclf.display.summary import Section, Summarised, Summary, for_json
from fastclf.metrics.names import LABELS, LOWER_IS_BETTER, ScoreName

MAX_PRINTED_COLUMNS = 50


@dataclass(frozen=True, eq=False, repr=False)
class Importance(Summarised):
    """The permutation importance of each input column. Print it, or read its fields, which are scikit-learn's."""

    columns: Sequence[str]
    """The names of the columns, in the order of training."""
    importances: Floats
    """How much worse the metric was, with a row for each column and a column for each shuffle."""
    score: str
    """The name of the metric."""
    baseline: float
    """The metric with nothing shuffled."""
    rows: int
    """The number of rows that were used, which may be a sample."""

    @property
    def importances_mean(self) -> Floats:
        """Each column's mean over the shuffles."""
        return self.importances.mean(axis=1)

    @property
    def importances_std(self) -> Floats:
        """Each column's standard deviation over the shuffles."""
        return self.importances.std(axis=1)

    @property
    def order(self) -> Integers:
        """The indices of the columns, the most important first."""
        return np.argsort(-self.importances_mean, kind="stable")

    @property
    def measure(self) -> str:
        """What the numbers are, such as "fall in accuracy"."""
        change = "rise" if ScoreName.parse(self.score).base in LOWER_IS_BETTER else "fall"
        return f"{change} in {LABELS.get(self.score, self.score)}"

    def _table(self) -> dict[str, list[Any]]:
        order = self.order
        return {
            "column": [self.columns[j] for j in order],
            "importance": self.importances_mean[order].tolist(),
            "std": self.importances_std[order].tolist(),
        }

    def to_frame(self, backend: str | None = None) -> Any:
        """Return a data frame of the columns, the most important first. `backend` is as in `Summary.to_frame`."""
        return data_frame(self._table(), backend)

    def as_dict(self) -> dict[str, Any]:
        """Return plain values for JSON, with the most important column first."""
        table = self._table()
        columns = [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]
        facts = {"score": self.score, "baseline": self.baseline, "rows": self.rows}
        return for_json({**facts, "repeats": self.importances.shape[1], "columns": columns})

    def section(self) -> Section:
        table = self._table()
        # Adding 0.0 turns -0.0 into 0.0.
        rows = [
            [name, f"{round(mean, 4) + 0.0:.4f}", f"{std:.4f}"] for name, mean, std in zip(*table.values(), strict=True)
        ]
        return Section(
            "Permutation importance", list(table), rows[:MAX_PRINTED_COLUMNS], ["column", "importance", "std. dev."]
        )

    def note(self) -> str:
        note = (
            f"A column's importance is the mean {self.measure} when its values are shuffled, over "
            f"{self.importances.shape[1]} shuffle(s) of {self.rows:,} rows."
        )
        if len(self.columns) > MAX_PRINTED_COLUMNS:
            note += f" The JSON and the data frame have all {len(self.columns):,} columns."
        return note

    def summary(self) -> Summary:
        return Summary("", [self.section()], notes=[self.note()])
