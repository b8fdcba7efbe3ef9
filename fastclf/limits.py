"""The most that fastclf takes of each thing. Past these, input is far more likely a mistake than a need."""

from fastclf.errors import DataError

MOST_CLASSES = 5_000
"""A confusion matrix then takes 200 MB."""


def refuse_many_classes(count: int, argument: str) -> None:
    if count > MOST_CLASSES:
        raise DataError(
            f"{argument} has {count:,} distinct labels; the limit is {MOST_CLASSES:,} classes. "
            "If it is an identifier or a measurement, choose another target; or merge the rare classes."
        )
