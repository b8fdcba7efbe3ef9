"""Score a tagger on tagged sentences, a batch at a time: by token and, if the tags mark entities, by entity."""

from dataclasses import replace
from typing import Any, cast

from fastclf.applications.tagger.model import Tagger
from fastclf.applications.tagger.sentences import Sentences
from fastclf.metrics.entities import EntityScores, EntityTags, are_entity_tags
from fastclf.metrics.evaluation import Evaluation
from fastclf.models.base import Fitted


class TaggerScorecard:
    def __init__(self, fitted: Fitted) -> None:
        self._tagger = cast(Tagger, fitted.model)
        self._tokens = fitted.scorecard()
        self._entities = EntityScores() if are_entity_tags(fitted.classes.tolist()) else None

    def add(self, sentences: Sentences, true_tags: list[Any]) -> None:
        tags, marginals = self._tagger.tags_and_marginals(sentences)
        if len(tags):
            truth = self._tokens.add(true_tags, marginals, chosen=tags)
            if self._entities:
                self._entities.add(EntityTags.of(self._tokens.labels), truth, tags, sentences.starts)

    def result(self) -> Evaluation:
        result = replace(self._tokens.result(), unit="tokens", entities=self._entities)
        if self._entities:
            result.scores.update({f"entity_{name}": value for name, value in self._entities.scores().items()})
        return result
