"""The sliding-window detector as an estimator."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, cast

import numpy as np
from sklearn.base import ClassifierMixin

from fastclf.applications.detector.boxes import Box, drawn
from fastclf.applications.detector.evaluation import DetectionEvaluation, evaluate
from fastclf.applications.detector.grid import default_cell
from fastclf.applications.detector.images import grey, grey_patches
from fastclf.applications.detector.model import Detector, Window
from fastclf.applications.detector.scan import Scan, detect
from fastclf.applications.detector.scenes import scenes_of, with_boxes
from fastclf.applications.detector.training import Trainer, default_classifier, object_patches, window_shape
from fastclf.core.arrays import Array, Floats, Integers
from fastclf.core.parameters import boolean, count
from fastclf.data.labels import as_vector, encode_labels, find_class
from fastclf.data.table import Table
from fastclf.errors import DataError, DataWarning, ParameterError, listing, quote
from fastclf.estimators.bases import BasisTransformer
from fastclf.estimators.classifier import Classifier
from fastclf.estimators.saving import Saveable
from fastclf.kernels.threads import limit_threads

MAX_WINDOW_SIDE = 1_000


class SlidingWindowDetector(ClassifierMixin, Saveable):
    """Find objects in a picture by sliding a classifier of patches over it. It needs the extra "image".

    A picture is a path, a Pillow image, or a greyscale or colour array of bytes or of floats from 0 to 1. A patch is a
    small picture that shows just the object, or something else.

    Parameters
    ----------
    classifier : a fastclf classifier, optional
        The classifier to clone and fit on the patches' features. By default, logistic regression with ``C=0.1``.
        In a scan, any other kind sees only the windows that such a model does not rule out.
    features : function, optional
        A function that takes one patch, as a float32 greyscale array from 0 to 1, and returns its numeric features.
        By default, the features are histograms of oriented gradients (HOG).
    orientations : int, default=8
        The number of bins in half a turn of a HOG histogram. Opposite directions have their own bins.
    cell_size : int or "auto", default="auto"
        The side of a HOG cell in pixels. "auto" fits about 12 across the window.
    block_size : int, default=2
        The side of a HOG block, in cells. Each block has a histogram, which is normalised for contrast.
    mirror : bool, default=False
        Whether to learn from each patch's mirror image too.
    size : (int, int), optional
        The height and width of the window, to which patches are resized. By default, the patches' own or, from
        boxes, their median shape at 24 to 40 pixels.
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
    threshold_ : float
        The least score of a box by default. The fit chooses it so that false boxes are rare.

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

    size: tuple[int, int] | None = None  # for pickles from before it was a parameter

    def __init__(
        self,
        classifier: Any = None,
        *,
        features: Callable[[Floats], Any] | None = None,
        orientations: int = 8,
        cell_size: int | str = "auto",
        block_size: int = 2,
        mirror: bool = False,
        size: tuple[int, int] | None = None,
        positive: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.classifier = classifier
        self.features = features
        self.orientations = orientations
        self.cell_size = cell_size
        self.block_size = block_size
        self.mirror = mirror
        self.size = size
        self.positive = positive
        self.n_jobs = n_jobs

    def fit(
        self,
        patches: Any,
        labels: Any = None,
        backgrounds: Any = None,
        *,
        boxes: Any = None,
        progress: Callable[[str, float | None], None] | None = None,
    ) -> Self:
        """Fit the detector to patches, or to whole pictures with a table of boxes.

        Parameters
        ----------
        patches : array of shape (patches, rows, columns), or list of pictures
            Examples of the object, and of other things, all of one size. With `boxes`, it is whole pictures instead: a
            list, a dict by name, a folder or a pattern.
        labels : array or series, optional
            The class of each patch. Without it, every patch shows the object, and `backgrounds` is needed.
        backgrounds : list of pictures or folder, optional
            Pictures of any size without the object. The windows in them that the detector mistakes for the object are
            added to the most frequent other class (hard negative mining). They also set `threshold_`.
        boxes : table or path, optional
            A row for each object, with the columns file, xmin, ymin, xmax and ymax. For a list of arrays, file is the
            position in it. All else in the pictures counts as background, so every object needs its box.
        progress : function, optional
            It is called with a description of the current step and the fraction of the work that is done.
        """
        classifier = self._classifier()
        scenes = [] if backgrounds is None else scenes_of(backgrounds, "backgrounds")
        with limit_threads(self.n_jobs):
            if boxes is None:
                greys = grey_patches(patches, self._size())
            elif labels is not None:
                raise ParameterError("Give labels for patches, or boxes for whole pictures, but not both.")
            else:
                with_objects = with_boxes(scenes_of(patches, "With boxes, patches"), boxes)
                greys = object_patches(with_objects, *self._size() or window_shape(with_objects))
                scenes += with_objects
            labels = np.ones(len(greys), bool) if labels is None else as_vector(labels, "labels", len(greys))
            classes, y, positive = self._classes(*encode_labels(labels, "labels"), has_scenes=bool(scenes))
            window = self._window(greys)
            X = window.describe_patches(greys)
            if boolean("mirror", self.mirror):
                X = np.vstack([X, window.describe_patches(greys[:, :, ::-1])])
                y = np.r_[y, y]
            fitted = Trainer(window, classifier, classes, positive, progress or (lambda *_: None)).train(X, y, scenes)
        return self._set_fitted(fitted.model, fitted.schema, classes)

    def _size(self) -> tuple[int, int] | None:
        if self.size is None:
            return None
        if (
            np.shape(self.size) != (2,)
            or max(count("Each side of size", side) for side in self.size) >= MAX_WINDOW_SIDE
        ):
            raise ParameterError(
                f"size must be a height and a width below {MAX_WINDOW_SIDE:,}, not {quote(self.size)}."
            )
        return int(self.size[0]), int(self.size[1])

    def _classes(self, classes: Array, y: Integers, has_scenes: bool) -> tuple[Array, Integers, int]:
        """Return the classes, each patch's class and the positive one. Scenes add a class if the patches have one."""
        [label, *others] = classes.tolist()
        if others or not has_scenes or label in (0, "background"):
            return classes, y, self._positive_class(classes)
        both = np.unique(np.array([label, "background" if isinstance(label, str) else type(label)(0)]))
        positive = find_class(both, label, "labels")
        if self.positive is not None and find_class(both, self.positive, "positive") != positive:
            raise ParameterError(f"positive is {quote(self.positive)}, but every patch shows {quote(label)}.")
        return both, np.full(len(y), positive), positive

    def _classifier(self) -> Classifier:
        if self.classifier is None:
            return default_classifier()
        if not isinstance(self.classifier, Classifier):
            raise ParameterError(f"classifier must be one of fastclf's classifiers, not {quote(self.classifier)}.")
        if not isinstance(getattr(self.classifier, "basis", None), BasisTransformer | None):
            raise ParameterError(
                "A detector's classifier cannot have a custom basis. Apply the basis in the features function."
            )
        if isinstance(self.classifier.class_weight, Mapping) and not all(self.classifier.class_weight.values()):
            raise ParameterError("The classifier gives a class the weight 0. Leave that class's patches out instead.")
        return self.classifier

    def _window(self, greys: Floats) -> Window:
        if not (self.features is None or callable(self.features)):
            raise ParameterError(f"features must be a function of one patch, or None, not {quote(self.features)}.")
        height, width = greys.shape[1:]
        orientations, block = count("orientations", self.orientations), count("block_size", self.block_size)
        is_auto = self.cell_size == "auto"
        cell = default_cell(height, width, block) if is_auto else count('cell_size, unless "auto",', self.cell_size)
        return Window(height, width, orientations, cell, block, self.features, has_grid=self.features is None)

    def _positive_class(self, classes: Array) -> int:
        """Return the index in `classes` of the class to look for."""
        labels = classes.tolist()
        if len(labels) < 2:
            raise DataError(
                "labels has only one class. A detector needs the object, and backgrounds or patches without it."
            )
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
        scale_step: float | None = None,
        step: int | None = None,
        min_score: float | None = None,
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
        scale_step : float, optional
            The ratio of each width that is tried to the one before. By default 1.1, or 1.2 with your own features.
        step : int, optional
            The stride from one window to the next, in pixels of the picture as it is rescaled for each width.
            By default one HOG cell, unless that is over an eighth of the window. A finer stride is slower.
        min_score : float, optional
            The lowest log-odds at which a box is returned. By default, `threshold_`.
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

    def evaluate(self, pictures: Any, boxes: Any, *, iou: float = 0.5, **scan: Any) -> DetectionEvaluation:
        """Return the average precision and the precision-recall curve on pictures whose true boxes are known.

        Parameters
        ----------
        pictures, boxes
            As `patches` and `boxes` in `fit`.
        iou : float, default=0.5
            The least intersection over union at which a box matches a true one.
        **scan
            Arguments of `detect`. `min_score` is the threshold at which precision and recall are reported.
        """
        if unknown := scan.keys() - set(Scan._fields):
            raise ParameterError(f"evaluate has no argument {listing(sorted(unknown))}. It takes those of detect.")
        with limit_threads(self.n_jobs):
            return evaluate(
                self._fitted, with_boxes(scenes_of(pictures, "pictures"), boxes), Scan(**scan).checked(), iou
            )

    @staticmethod
    def draw(image: Any, boxes: Sequence[Box]) -> Any:
        """Return a Pillow image of the picture with the boxes on it. The higher the score, the bolder the box."""
        return drawn(image, boxes)

    def _encode(self, patches: Any) -> Table:
        window = self._model.window
        shape = None if self.size is None else (window.height, window.width)
        return self._fitted.encode(window.describe_patches(grey_patches(patches, shape)))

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
    def threshold_(self) -> float:
        """The least score of a box by default."""
        return self._model.threshold

    @property
    def window_(self) -> tuple[int, int]:
        """The height and width of the window, in pixels."""
        return self._model.window.height, self._model.window.width
