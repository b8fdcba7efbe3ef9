"""The sliding-window detector as an estimator."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self, cast

import numpy as np
from sklearn.base import ClassifierMixin, clone

from fastclf.applications.detector.boxes import Box, drawn
from fastclf.applications.detector.images import grey, grey_patches
from fastclf.applications.detector.model import Detector, Window
from fastclf.applications.detector.scan import Scan, detect, hardest_windows
from fastclf.core.arrays import Array, Floats
from fastclf.core.parameters import boolean, count
from fastclf.data.labels import as_vector, encode_labels, find_class
from fastclf.data.table import Table
from fastclf.errors import DataError, DataWarning, ParameterError, listing, quote
from fastclf.estimators.classifier import Classifier
from fastclf.estimators.discriminant import QuadraticDiscriminantAnalysis
from fastclf.estimators.saving import Saveable
from fastclf.kernels.threads import limit_threads

MINING_ROUNDS = 2
"""How many times hard negative mining scans the backgrounds and refits the classifier."""


class SlidingWindowDetector(ClassifierMixin, Saveable):
    """Find objects in a picture by sliding a classifier of patches over it. It needs the extra "image".

    A picture is a path, a Pillow image, or a greyscale or colour array of bytes or of floats from 0 to 1. A patch is a
    small picture that shows just the object, or something else.

    Parameters
    ----------
    classifier : a fastclf classifier, optional
        The classifier to clone and fit on the patches' features. By default, QDA with ``reg_param=0.01``.
    features : function, optional
        A function that takes one patch, as a float32 greyscale array from 0 to 1, and returns its numeric features.
        By default, the features are histograms of oriented gradients (HOG).
    orientations : int, default=9
        The number of bins in a HOG histogram.
    cell_size : int, default=6
        The side of a HOG cell, in pixels. Each cell has a histogram.
    block_size : int, default=2
        The side of a HOG block, in cells. Each block is normalised for contrast.
    mirror : bool, default=False
        Whether to learn from each patch's mirror image too.
    positive : label, optional
        The class to look for. By default, the second of two classes in sorted order.
    n_jobs : int, optional
        The number of threads. By default, every core that the process may use.

    Attributes
    ----------
    classes_ : array
        The labels seen in training, sorted.
    window_ : (int, int)
        The height and width of the window, in pixels.

    Examples
    --------
    >>> import numpy as np
    >>> from fastclf import LogisticRegression
    >>> ring = (abs(np.hypot(*np.mgrid[-9:10, -9:10]) - 6) < 1.5) * 0.8
    >>> patches = np.random.default_rng(0).uniform(0, 0.2, (40, 19, 19))
    >>> patches[:20] += ring
    >>> detector = SlidingWindowDetector(LogisticRegression()).fit(patches, [1] * 20 + [0] * 20)
    >>> box = detector.detect(np.pad(ring, [(10, 30), (40, 10)]))[0]
    >>> box.x, box.y, box.width
    (49.5, 19.5, 19.0)
    """

    def __init__(
        self,
        classifier: Any = None,
        *,
        features: Callable[[Floats], Any] | None = None,
        orientations: int = 9,
        cell_size: int = 6,
        block_size: int = 2,
        mirror: bool = False,
        positive: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.classifier = classifier
        self.features = features
        self.orientations = orientations
        self.cell_size = cell_size
        self.block_size = block_size
        self.mirror = mirror
        self.positive = positive
        self.n_jobs = n_jobs

    def fit(self, patches: Any, labels: Any, backgrounds: Iterable[Any] | None = None) -> Self:
        """Fit the detector to labelled patches of one size, which becomes the size of the window.

        Parameters
        ----------
        patches : array of shape (patches, rows, columns), or list of pictures
            Examples of the object and of other things.
        labels : array or series
            The class of each patch.
        backgrounds : list of pictures, optional
            Pictures of any size without the object, for hard negative mining. The windows in them that the detector
            mistakes for the object are added to the most frequent other class, and the classifier is fitted again.
            This removes most false positives.
        """
        backgrounds = [] if backgrounds is None else backgrounds
        shape = getattr(backgrounds, "shape", ())
        if (
            isinstance(backgrounds, str)
            or not isinstance(backgrounds, Iterable)
            or len(shape) == 2
            or shape[2:] in [(3,), (4,)]
        ):
            raise ParameterError("backgrounds must be a list of pictures, not one.")
        classifier = self._classifier()
        greys = grey_patches(patches)
        backgrounds = list(backgrounds)
        classes, y = encode_labels(as_vector(labels, "labels", len(greys)), "labels")
        positive_class = self._positive_class(classes)
        window = self._window(greys)
        is_negative_class = np.arange(len(classes)) != positive_class
        background_class = int(np.argmax(np.where(is_negative_class, np.bincount(y), 0)))

        if isinstance(classifier.class_weight, Mapping) and not all(classifier.class_weight.values()):
            raise ParameterError("The classifier gives a class the weight 0. Leave that class's patches out instead.")

        def learn(X: Floats, y: Array) -> None:
            fitted = classifier.fit(X, classes[y])._fitted
            self._set_fitted(Detector(window, fitted.model, positive_class), fitted.schema, classes)

        with limit_threads(self.n_jobs):
            X = window.describe_patches(greys)
            if boolean("mirror", self.mirror):
                X = np.vstack([X, window.describe_patches(greys[:, :, ::-1])])
                y = np.r_[y, y]
            learn(X, y)
            for _ in range(MINING_ROUNDS if backgrounds else 0):
                hard_negatives = hardest_windows(self._fitted, map(grey, backgrounds), len(greys))
                X = np.vstack([X, hard_negatives])
                y = np.r_[y, np.full(len(hard_negatives), background_class)]
                learn(X, y)
        return self

    def _classifier(self) -> Classifier:
        if self.classifier is None:
            return QuadraticDiscriminantAnalysis(reg_param=0.01)
        if not isinstance(self.classifier, Classifier):
            raise ParameterError(f"classifier must be one of fastclf's classifiers, not {quote(self.classifier)}.")
        if not isinstance(getattr(self.classifier, "basis", None), Saveable | None):
            raise ParameterError(
                "A detector's classifier cannot have a custom basis. Apply the basis in the features function."
            )
        return clone(self.classifier)

    def _window(self, greys: Floats) -> Window:
        if not (self.features is None or callable(self.features)):
            raise ParameterError(f"features must be a function of one patch, or None, not {quote(self.features)}.")
        orientations, cell, block = (count(n, getattr(self, n)) for n in ("orientations", "cell_size", "block_size"))
        return Window(greys.shape[1], greys.shape[2], orientations, cell, block, self.features)

    def _positive_class(self, classes: Array) -> int:
        """Return the index in `classes` of the class to look for."""
        labels = classes.tolist()
        if len(labels) < 2:
            raise DataError("labels has only one class. A detector needs patches with the object, and without it.")
        if self.positive is not None:
            return find_class(classes, self.positive, "positive")
        if len(labels) > 2:
            raise ParameterError(f"Pass positive, to say which of {listing(labels)} to look for.")
        if isinstance(labels[1], str):
            message = f"The detector will look for {quote(labels[1])}. To choose, pass positive."
            warnings.warn(message, DataWarning, stacklevel=3)
        return 1

    def detect(
        self,
        image: Any,
        *,
        angles: float | Sequence[float] = 0,
        min_size: float | None = None,
        max_size: float | None = None,
        scale_step: float = 1.2,
        step: int = 2,
        min_score: float = 0.0,
        overlap: float = 0.3,
        max_boxes: int | None = None,
    ) -> list[Box]:
        """Return the bounding boxes of the objects in a picture, best first.

        Parameters
        ----------
        image : path, Pillow image or array
            The picture to search.
        angles : float or list of floats, default=0
            The rotations of the object to look for, in degrees anticlockwise. ``range(-30, 31, 15)`` suits faces.
        min_size, max_size : float, optional
            The range of object widths to look for, in pixels. By default, from the window's width up to the picture's.
        scale_step : float, default=1.2
            The ratio of each width that is tried to the one before.
        step : int, default=2
            The stride from one window to the next, in pixels of the picture as it is rescaled for each width.
        min_score : float, default=0.0
            The lowest log-odds at which a box is returned.
        overlap : float, default=0.3
            The threshold for non-maximum suppression. A box is dropped if its intersection with a better box is more
            than this fraction of the smaller of the two.
        max_boxes : int, optional
            The most boxes to return. By default there is no limit.

        Returns
        -------
        list of Box
            Each has the `x` and `y` of its centre, `width`, `height`, `angle`, `score` and `corners`.
        """
        scan = Scan(
            angles=angles,
            min_size=min_size,
            max_size=max_size,
            scale_step=scale_step,
            step=step,
            min_score=min_score,
            overlap=overlap,
            max_boxes=max_boxes,
        ).checked()
        with limit_threads(self.n_jobs):
            return detect(self._fitted, grey(image), scan)

    @staticmethod
    def draw(image: Any, boxes: Sequence[Box]) -> Any:
        """Return a Pillow image of the picture with the boxes on it. The higher the score, the bolder the box."""
        return drawn(image, boxes)

    def _encode(self, patches: Any) -> Table:
        return self._fitted.encode(self._model.window.describe_patches(grey_patches(patches)))

    def decision_function(self, patches: Any) -> Floats:
        """Return each patch's log-odds of the positive class, which is the score that it would get as a box."""
        with limit_threads(self.n_jobs):
            return self._model.log_odds(self._encode(patches))

    def predict_proba(self, patches: Any) -> Floats:
        """Return the probability of each class, in the order of `classes_`, for each patch."""
        with limit_threads(self.n_jobs):
            return self._model.probabilities(self._encode(patches))

    def predict(self, patches: Any) -> Array:
        """Return each patch's most probable class."""
        return self.classes_[self.predict_proba(patches).argmax(axis=1)]

    @property
    def _model(self) -> Detector:
        return cast(Detector, self._fitted.model)

    @property
    def classes_(self) -> Array:
        """The labels seen in training, sorted."""
        return self._fitted.classes

    @property
    def window_(self) -> tuple[int, int]:
        """The height and width of the window, in pixels."""
        return self._model.window.height, self._model.window.width
