"""The families that a model file can hold, each imported only when it is needed."""

from pkgutil import resolve_name

from fastclf.errors import ModelFileError
from fastclf.models.base import Model

FAMILIES = {
    "knn": "fastclf.models.knn.model:Neighbours",
    "linear": "fastclf.models.linear.model:Linear",
    "discriminant": "fastclf.models.generative.discriminant:Discriminant",
    "naive bayes": "fastclf.models.generative.naive_bayes:Naive",
    "tree": "fastclf.models.tree.model:Tree",
    "polynomial basis": "fastclf.models.bases:Polynomial",
    "radial basis": "fastclf.models.bases:Radial",
    "bag of words": "fastclf.models.bag:Bag",
    "tagger": "fastclf.models.tagger.model:Tagger",
    "detector": "fastclf.models.detector.model:Detector",
}


def family_class(family: str) -> type[Model]:
    return resolve_name(FAMILIES[family])


def family_of(model: Model) -> str:
    path = f"{type(model).__module__}:{type(model).__name__}"
    for family, known in FAMILIES.items():
        if known == path:
            return family
    raise ModelFileError("This model's rows are spread over a cluster, so no one file can hold it.")
