"""A formula's terms in some data, which alone centre, scale and orthogonalise covariates."""

import re

import numpy as np

from ..data import Sequences
from ..data.covariates import is_constant
from ..data.design import Design
from ..priors.defaults import Standardised
from ..priors.entries import spread
from ..priors.named import Named
from .component import Binding
from .layout import Layout

WIDTH = 2.5  # the size of a large effect on log odds or on a log rate
_DEGREES_OF_FREEDOM = 5.0  # tails that large effects can reach, with a variance under separation
_EXTREME = 10.0  # in median absolute deviations
_ROUNDING = 1e-14


class Terms:
    """The terms of a `layout`'s formulas, their offsets, and then a column's own `lags`.

    Levels, transforms and the centre are learned from the steps `used`, and kept in the binding's
    defaults under `owner`. Levels of `fixed` coefficients are all that the data declares.

    Attributes
    ----------
    labels : (*cells, terms) int
        The same where cells share an effect, and -1 where they lack it. An offset is a term whose
        coefficient is 1.
    """

    def __init__(
        self,
        owner: str,
        binding: Binding,
        layout: Layout,
        used: np.ndarray,
        fixed: bool,
        lags: int = 0,
    ) -> None:
        self.owner, self.layout, self.lags, self._defaults = owner, layout, lags, binding.defaults
        learned = self._defaults.transforms.get(owner)
        self.design = design = Design(layout.texts, binding.data, None if fixed else used, learned)
        self._defaults.transforms[owner] = design.learned
        self.names = (*design.terms, *(f"lag {n + 1}" for n in range(lags)))
        self.is_offset = np.array([name in design.offsets for name in self.names], bool)
        self.by_name = layout.labels(design)
        each = [self.by_name[name] for name in (None, *design.terms, *[None] * lags)]
        self.labels = np.stack(each, -1)[..., 1:]

    def lagged(self, data: Sequences, y: np.ndarray) -> np.ndarray:
        """(T, lags), with NaN where a lag is a gap or precedes its sequence."""
        found = np.full((len(y), self.lags), np.nan)
        for lag in range(1, min(self.lags + 1, len(y))):
            found[lag:, lag - 1] = np.where(data.positions[lag:] >= lag, y[:-lag], np.nan)
        return found

    def at(self, data: Sequences, steps: np.ndarray) -> np.ndarray:
        """The formulas' terms (len(steps), terms), in their own units."""
        return self.design.matrix(data, steps)

    def centre(self, x: np.ndarray) -> np.ndarray:
        """The typical value of each term, given all their values `x` in the fitted data."""
        centre = self._defaults.centre(
            self.owner, lambda: x[self._ordinary(x)].mean(0) if len(x) else np.zeros(x.shape[1])
        )
        return spread(centre, (len(self.names),), "The centre of the terms")

    def default_prior(
        self, data: Sequences, steps: np.ndarray, x: np.ndarray, width: float | np.ndarray = WIDTH
    ) -> Standardised:
        """For the coefficients of `x`, the terms at `steps`, whose effects are about `width`."""
        self.design.require_varying(data, steps)
        widths = np.asarray(width)[..., None] if np.ndim(width) else width
        return Standardised(
            Named("StudentT", (_DEGREES_OF_FREEDOM, 0.0, widths)), self.basis(x, width)
        )

    def basis(self, x: np.ndarray, width: float | np.ndarray) -> np.ndarray:
        """Rows of coefficients that each have an effect of about 1, or for a lag 1 / `width`.

        A term is set against those earlier ones that can make up for it in every cell.
        """
        n = x.shape[1] - self.lags
        basis = np.diag([1.0] * n + [1 / float(np.mean(width))] * self.lags)
        if not (len(x) and len(own := np.flatnonzero(~self.is_offset[:n]))):
            return basis
        labels, ordinary = self.labels.reshape(-1, x.shape[1])[:, own].T, self._ordinary(x)
        patterns, kinds = np.unique(labels, axis=0, return_inverse=True)
        for kind, pattern in enumerate(patterns):
            wider = np.array([_spans(other, pattern) for other in patterns])[kinds]
            rows = _standardising(x[:, own[wider]], ordinary)[kinds[wider] == kind]
            basis[np.ix_(own[kinds == kind], own[wider])] = rows
        return basis

    def _ordinary(self, x: np.ndarray) -> np.ndarray:
        """The rows of `x` in which no covariate is extreme.

        Products and powers are judged by their covariates' own terms where the formula has those,
        because which of their values look extreme depends on the origin.
        """
        names, ordinary = self.design.terms, np.ones(len(x), bool)
        patterns = [rf"(?<!\w){re.escape(str(c))}(?!\w)" for c in self.design.columns]
        reads = [{p for p in patterns if re.search(p, name)} for name in names]
        simple = [not re.search("[:*]", name) for name in names]
        covered = {p for own, alone in zip(reads, simple, strict=True) if alone for p in own}
        for j in range(len(names)):
            if (simple[j] or reads[j] - covered) and not self.is_offset[j]:
                ordinary &= ~_is_extreme(x[:, j])
        # Many skewed covariates can leave too few rows to learn their correlations from.
        return ordinary | (ordinary.sum() <= 2 * len(names))


def _is_extreme(x: np.ndarray) -> np.ndarray:
    """Values at the median do not count towards the spread, so a rare level is not extreme."""
    deviations = np.abs(x - np.median(x))
    moved = deviations[deviations > 0]
    # The margin keeps rounding from deciding for whole numbers that lie just on the limit.
    return deviations > (_EXTREME + 1e-6) * (np.median(moved) if len(moved) else 0.0)


def _standardising(x: np.ndarray, ordinary: np.ndarray) -> np.ndarray:
    """Row j gives what is left of term j after the earlier terms, on a scale of 1.

    Shifting a covariate adds only earlier terms to its interactions and powers, so what is left
    of them stays the same. Terms are compared in the `ordinary` rows.
    """
    centred = np.column_stack([np.ones(len(x)), x - x[ordinary].mean(0)])
    sizes = np.append(1.0, np.abs(x[ordinary]).max(0))
    # Gram-Schmidt on the triangular factor, whose columns have the terms' inner products.
    root = np.linalg.qr(centred[ordinary], mode="r").T / np.sqrt(ordinary.sum())
    basis, weights = np.eye(len(sizes)), np.zeros(len(sizes))
    for j in range(len(sizes)):
        for _ in range(2):  # the second pass removes the rounding error of the first
            shares = root[:j] @ root[j] * weights[:j]
            root[j] -= shares @ root[:j]
            basis[j] -= shares @ basis[:j]
        if (left := np.linalg.norm(root[j])) > _ROUNDING * np.abs(basis[j]) @ sizes:
            weights[j] = left**-2
    residuals, basis = centred @ basis[1:].T, basis[1:, 1:]
    # A term with nothing left may still have something in the other rows. If not, it is collinear.
    in_all = _reach(residuals)
    collinear = in_all <= 100 * _ROUNDING * np.abs(basis) @ np.abs(x).max(0)
    otherwise = np.where(collinear, scales(x), in_all)
    return basis / np.where(weights[1:] > 0, _reach(residuals[ordinary]), otherwise)[:, None]


def _reach(residuals: np.ndarray) -> np.ndarray:
    """The sd, or more where a rare level would otherwise get a prior of enormous width."""
    return np.maximum(residuals.std(0), np.abs(residuals).max(0) / 3)


def scales(x: np.ndarray) -> np.ndarray:
    return np.where(is_constant(x), 1.0, x.std(0))


def _spans(labels: np.ndarray, others: np.ndarray) -> bool:
    """Whether effects that are tied by `labels` can take any values that those of `others` can."""
    pairs = np.unique(np.column_stack([labels, others])[labels >= 0], axis=0)
    return bool((labels[others >= 0] >= 0).all()) and len(pairs) == len(np.unique(pairs[:, 0]))
