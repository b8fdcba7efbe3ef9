"""Choose the text encoders that `compare` and `tune` try."""

from typing import Any

from fastclf.data.frames import Frame
from fastclf.data.text import as_documents
from fastclf.data.text_encoding import encoder_for_unspaced
from fastclf.registry import entry_of


def unspaced_encoder(frame: Frame, text_features: Any) -> str | None:
    """Return the name of the encoder that the table needs, if a text column has no spaces between its words."""
    columns = (
        as_documents(frame.values(j), frame.name(j)) for j in sorted(frame.select(text_features, "text_features"))
    )
    return next(filter(None, map(encoder_for_unspaced, columns)), None)


def encoders_to_try(estimator: Any, unspaced: str | None) -> list[str]:
    """Return the names of the encoders for a model. There are none if it has no text, or has an encoder already."""
    entry = entry_of(estimator)
    if not (entry and entry.text_encoders) or estimator.text_features is None or estimator.text_encoder is not None:
        return []
    return [unspaced] if unspaced else list(entry.text_encoders)
