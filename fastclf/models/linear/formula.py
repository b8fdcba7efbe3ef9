"""A linear model as plain values from which a row can be scored by hand. `docs/regression-tables.md` explains them."""

from collections import Counter
from typing import Any

import numpy as np

from fastclf.data.schema import Schema
from fastclf.models.linear.statistics import FittedLinear


def fill_values(model: FittedLinear, schema: Schema) -> dict[str, float]:
    """Return the number that stands in for a missing value, for each numeric column."""
    fills = model.terms.column_stats.moments.mean if model.basis is None else model.basis.fills
    return dict(zip((column.name for column in schema.numbers), fills.tolist(), strict=True))


def shown_class(model: FittedLinear, positive: int | None) -> int:
    """Of two classes, return the one whose log-odds are shown: `positive`, or else that which is not the reference."""
    return int(model.reference != 1) if positive is None else positive


def scoring_formula(model: FittedLinear, schema: Schema, classes: list[Any], positive: int | None) -> dict[str, Any]:
    """Return every coefficient, with those of reference levels, unseen levels and missing values, and the link."""
    terms = model.terms
    coefs = terms.in_input_units(model.coefs)
    labels = classes or [None]
    if len(classes) == 2:
        k = shown_class(model, positive)
        labels = [classes[k]]
        coefs = coefs if k else 0.0 - coefs
    names = model.term_names(schema)
    if len(set(names)) < len(names):  # such as a column "x:z" beside the interaction of x and z
        seen = Counter[str]()
        for j, name in enumerate(list(names)):
            seen[name] += 1
            names[j] = name if seen[name] == 1 else f"{name} ({seen[name]})"
    others = np.delete(np.arange(len(terms)), terms.constant).tolist()
    scores = [
        {"class": label, "intercept": own[terms.constant], "coefficients": {names[j]: own[j] for j in others}}
        for label, own in zip(labels, coefs.T.tolist(), strict=True)
    ]
    formula = {
        "link": model.family.link_name,
        "temperature": model.temperature,
        "fill_values": fill_values(model, schema),
        "scores": scores,
    }
    if schema.texts:
        formula["text"] = {text.name: {"terms": text.levels, **text.encoding.as_dict()} for text in schema.texts}
    if model.basis is not None:
        formula["basis"] = model.basis.definition([column.name for column in schema.numbers])
    return formula
