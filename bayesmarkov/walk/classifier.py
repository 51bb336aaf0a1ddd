"""The scikit-learn estimator."""

import warnings
from numbers import Real
from typing import Literal, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    assert_all_finite,
    check_consistent_length,
    check_is_fitted,
    check_non_negative,
    column_or_1d,
    validate_data,
)

from ..analysis.matrix import TransitionMatrix
from ..data.columns import as_column, plain
from ..data.limits import require_room, whole_number
from ..data.numeric import as_number
from ..keywords import documented
from .absorption import absorbing_walk, endings, redrawn
from .balance import balanced
from .graph import AUTO_NEIGHBOURS, Graph, Matrix, Scaling

_POINTS = """
Parameters
----------
X : array, DataFrame or sparse matrix, (points, features)
    With ``kernel="precomputed"``, the weights, (points, training points).
"""


@documented(_POINTS)
class RandomWalkClassifier(ClassifierMixin, BaseEstimator):
    """Label each point by where a random walk from it ends.

    Pairs are weighted by ``exp(-|xi - xj|^2 / bandwidth)``, rows are scaled to 1, and labelled
    points absorb the walk. In `y`, -1, None and NaN mean unlabelled.

    Parameters
    ----------
    bandwidth : float or "auto"
        A number is in the data's own squared units. "auto" scales each feature to its range, and
        gives each point a bandwidth from the distance to its last neighbour.
    n_neighbors : int, "auto" or None
        Points are linked if either is among the other's nearest; "auto" is 10. None links all.
    balance : bool or "equal"
        Rescale each class's absorption probabilities, so that no class wins only because its
        labels are easy to reach. True takes the classes to be as common as their labels, and
        "equal" takes them to be equally common. False keeps the probabilities raw.
    kernel : {"rbf", "precomputed"}
        With "precomputed", `X` holds the weights from each point to each training point.

    Attributes
    ----------
    classes_ : (classes,)
    label_distributions_ : (n, classes)
    transduction_ : (n,)
        The likeliest class of each training point.
    unreachable_ : (n,) bool
        Points that can reach no label. They get `class_prior_`, the labels' frequencies.
    walk_ : TransitionMatrix

    Examples
    --------
    >>> points = [[0.0], [0.1], [0.2], [0.9], [1.0], [1.1]]
    >>> RandomWalkClassifier().fit(points, [0, -1, -1, -1, -1, 1]).transduction_
    array([0, 0, 0, 1, 1, 1])
    """

    def __init__(
        self,
        bandwidth: float | Literal["auto"] = "auto",
        n_neighbors: int | Literal["auto"] | None = "auto",
        balance: bool | Literal["equal"] = True,
        kernel: str = "rbf",
    ) -> None:
        self.bandwidth, self.n_neighbors = bandwidth, n_neighbors
        self.balance, self.kernel = balance, kernel

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.kernel == "precomputed"
        return tags

    def fit(self, X: ArrayLike | sparse.sparray, y: ArrayLike) -> Self:
        """Solve for the class probabilities of every point in `X`.

        Parameters
        ----------
        y : labels, (points,)
            -1, None and NaN mean unlabelled.

        Returns
        -------
        self
        """
        if self.balance not in (True, False, "equal"):
            raise ValueError(f"balance must be True, False or 'equal', not {self.balance!r}.")
        X = self._validated(X, reset=True)
        self.classes_, self._codes = _read_labels(y)
        check_consistent_length(X, self._codes)
        labelled = self._codes >= 0
        self.class_prior_ = np.bincount(self._codes[labelled]) / labelled.sum()
        self._walk = absorbing_walk(self._training_weights(X), labelled)
        ends = endings(self._walk, self._codes, len(self.classes_))
        self.unreachable_ = ~ends[:, :-1].any(1)
        _warn_of(self.unreachable_)
        self.label_distributions_ = self._distributions(ends)
        self.transduction_ = self.classes_[self.label_distributions_.argmax(1)]
        return self

    def _validated(self, X: ArrayLike | sparse.sparray, reset: bool) -> Matrix:
        X = validate_data(self, X, reset=reset, accept_sparse="csr", dtype=np.float64)
        if self.kernel == "precomputed":
            check_non_negative(X, "a precomputed weight matrix")
        return sparse.csr_array(X) if sparse.issparse(X) else X

    def _training_weights(self, X: Matrix) -> Matrix:
        if self.kernel == "precomputed":
            if X.shape[0] != X.shape[1]:
                raise ValueError(f"Precomputed weights must be square, but have shape {X.shape}.")
            return X
        if self.kernel != "rbf":
            raise ValueError(f"kernel must be 'rbf' or 'precomputed', not {self.kernel!r}.")
        bandwidth = None if self.bandwidth == "auto" else _positive(self.bandwidth, "bandwidth")
        count = AUTO_NEIGHBOURS if self.n_neighbors == "auto" else self.n_neighbors
        count = None if count is None else whole_number(count, "n_neighbors")
        self._scaling = None if bandwidth else Scaling(X)
        points = self._scaling(X) if self._scaling else X.copy()
        self._graph = Graph(points, self._codes, bandwidth, count)
        return self._graph.among_training_points()

    def _distributions(self, ends: np.ndarray) -> np.ndarray:
        chances, lost = ends[:, :-1], ends[:, -1:]
        if self.balance:
            even = np.full(len(self.classes_), 1 / len(self.classes_))
            shares = even if self.balance == "equal" else self.class_prior_
            chances = balanced(chances, self._codes >= 0, shares)
            totals = chances.sum(1, keepdims=True)
            chances = chances * np.divide(1 - lost, totals, out=0 * totals, where=totals > 0)
        return chances + lost * self.class_prior_

    @property
    def walk_(self) -> TransitionMatrix:
        """The absorbing walk among the training points."""
        walk = self._walk
        return TransitionMatrix(walk.matrix if walk.is_sparse else walk.matrix[0])

    def predict_proba(self, X: ArrayLike | sparse.sparray) -> np.ndarray:
        """The mean of `label_distributions_` over one step from each new point.

        Returns
        -------
        ndarray, (points, classes)
        """
        check_is_fitted(self)
        weights = self._validated(X, reset=False)
        if self.kernel != "precomputed":
            weights = self._graph.weights(self._scaling(weights) if self._scaling else weights)
        mixed = weights @ self.label_distributions_
        totals = mixed.sum(1, keepdims=True)
        _warn_of(~(weights @ (1.0 * ~self.unreachable_) > 1e-300))
        prior = np.tile(self.class_prior_, (len(mixed), 1))
        return np.divide(mixed, totals, out=prior, where=totals > 1e-300)

    def predict(self, X: ArrayLike | sparse.sparray) -> np.ndarray:
        """The likeliest class of each new point.

        Returns
        -------
        ndarray of labels, (points,)
        """
        probabilities = self.predict_proba(X)
        return self.classes_[probabilities.argmax(1)]

    def sample(
        self,
        draws: int = 200,
        concentration: float = 10.0,
        random_seed: int | np.random.Generator | None = None,
    ) -> xr.DataTree:
        """Draws of `label_distributions_` when the walk's rows are themselves uncertain.

        Each row is Dirichlet, with the kernel's row as its mean and `concentration` as the sum
        of its parameters: as if that many steps had been seen from each point.

        Parameters
        ----------
        draws : int
            How many walks to draw.
        concentration : float
            The larger it is, the closer each drawn row is to the kernel's.

        Returns
        -------
        DataTree
            Its posterior holds `probability`, (chain, draw, point, class), in one chain.
        """
        check_is_fitted(self)
        shape = (1, whole_number(draws, "draws"), *self.label_distributions_.shape)
        require_room(shape, "The draws", "Ask for fewer draws.")
        concentration, rng = (
            _positive(concentration, "concentration"),
            np.random.default_rng(random_seed),
        )
        values = np.empty(shape)
        for draw in values[0]:
            walk = redrawn(self._walk, concentration, rng)
            draw[...] = self._distributions(endings(walk, self._codes, shape[-1]))
        axes = dict(zip(("chain", "draw", "point"), map(np.arange, shape), strict=False))
        probability = xr.DataArray(values, axes | {"class": self.classes_})
        posterior = xr.Dataset({"probability": probability}, attrs={"concentration": concentration})
        return xr.DataTree.from_dict({"posterior": posterior})


def _positive(value: object, argument: str) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise ValueError(f"{argument} must be a positive number, not {value!r}.")
    return float(value)


def _read_labels(y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The classes, and each point's code among them or -1."""
    if y is None:
        raise ValueError("RandomWalkClassifier requires y to be passed, but the target y is None.")
    # As objects, or NumPy would turn a -1 or NaN beside text into text.
    if isinstance(y, list | tuple):
        y = np.array(y, dtype=object)
    elif len(getattr(y, "shape", ())) == 1 and pd.isna(column := as_column(y)).any():
        y = np.asarray(column.astype(object))  # which also keeps large integers exact
    labels = column_or_1d(y, warn=True)
    unlabelled = pd.isna(labels)
    marks = [-1] if labels.dtype.kind in "biuf" else [-1, "-1", "-1.0", "nan", ""]
    unlabelled |= pd.Series(labels).isin(marks).to_numpy()
    if unlabelled.all():
        raise ValueError(
            "Input y contains NaN, None or -1 throughout, so no labels. Label a point."
        )
    known = labels[~unlabelled]
    if known.dtype == object and not any(isinstance(label, str) for label in known):
        known = np.array(known.tolist())
    assert_all_finite(known, input_name="y")
    with warnings.catch_warnings():  # one label a class is no sign of a regression target here
        warnings.filterwarnings("ignore", "The number of unique classes")
        check_classification_targets(known)
    codes = np.full(len(labels), -1)
    classes, codes[~unlabelled] = np.unique(known, return_inverse=True)
    only_ones = len(classes) == 1 and as_number(plain(classes[0])) == 1
    if only_ones and pd.Series(labels).isin([-1, "-1", "-1.0"]).any():
        raise ValueError(
            "y holds only -1 and 1, but -1 means unlabelled, which leaves one class. If -1 is a "
            "class, recode it, as with np.where(y == -1, 0, y); otherwise label a second class."
        )
    return classes, codes


def _warn_of(unreachable: np.ndarray) -> None:
    if count := unreachable.sum():
        warnings.warn(
            f"{count} of {len(unreachable)} points can reach no labelled point, and get the class "
            "prior. Label some of them, or raise n_neighbors or bandwidth.",
            stacklevel=3,
        )
