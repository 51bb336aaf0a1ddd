"""A formula's terms as numbers at the steps of some data."""

import ast
import math
import re
from collections.abc import Callable, Hashable
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd

from .columns import first, listing
from .formula import LEARNING, Parsed, columns_in, parse
from .labels import match
from .limits import require_room
from .numeric import as_number
from .sequences import Sequences

_MOST_COLUMNS = 2000
_ROUNDING = 1e-13
_OPERATIONS: dict[object, Callable[..., np.ndarray]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    **{name: getattr(np, name) for name in ("abs", "cos", "exp", "log", "sin", "sqrt")},
}

type Learned = dict[str, dict[str, Any]]
"""By factor or function call: its levels, or the centres, scales and knots of its transform."""


class Covariates:
    """A formula, with the levels and scalings that it has `learned` from data.

    They come from the steps `used`; without those, as for known coefficients, levels are all that
    a column holds or declares. `terms` leaves out the intercept, and `sources` has the factors
    of each.
    """

    def __init__(
        self,
        formula: Parsed | str | None,
        data: Sequences,
        used: np.ndarray | None,
        learned: Learned | None = None,
    ) -> None:
        self._formula = formula if isinstance(formula, Parsed) else parse(formula)
        self.columns, self.learned = self._formula.own_columns, deepcopy(learned or {})
        self.terms: tuple[str, ...] = ()
        self.sources: tuple[frozenset[str], ...] = ()
        if not self.columns:
            return
        steps = np.arange(data.n_steps) if used is None or not len(used) else used
        if learned is None:
            self._learn_levels(data, steps, unused_too=steps is not used)
        complete = steps[~np.any([x[steps] for x in self._gaps(data).values()], axis=0)]
        if not len(complete):
            raise ValueError(
                f"No row of the data has all of {listing(self.columns)}. Fill them in."
            )
        self.terms = tuple(self._evaluated(data, complete).columns)

    def _learn_levels(self, data: Sequences, steps: np.ndarray, unused_too: bool) -> None:
        for name, factor in self._formula.factors.items():
            bare = isinstance(factor, ast.Name)
            if not (not _holds_numbers(data, name) if bare else _argument_of_c(factor)):
                continue
            codes, labels = self._coded(factor, data, steps)
            seen = np.unique(codes[codes >= 0])
            if len(seen) > max(50, 0.9 * (codes >= 0).sum()):
                raise ValueError(
                    f"The covariate {name!r} has {len(seen):,} levels, and hardly any occurs "
                    "twice. Convert it to numbers, or leave it out."
                )
            self.learned[name] = {"levels": labels if unused_too else [labels[k] for k in seen]}

    def _levels(self, factor: str) -> list[Hashable] | None:
        return self.learned.get(factor, {}).get("levels")

    def _gaps(self, data: Sequences) -> dict[str, np.ndarray]:
        gaps = {}
        for name, factor in self._formula.factors.items():
            by_label = self._levels(name) is not None and isinstance(_inner(factor), ast.Name)
            for column in columns_in(factor):
                gaps[column] = (
                    data.categories(column).codes < 0
                    if by_label
                    else np.isnan(data.numbers(column))
                )
        return gaps

    def matrix(self, data: Sequences, needed: np.ndarray) -> np.ndarray:
        """The terms (len(needed), terms) at the steps `needed`."""
        if not self.columns or not len(needed):
            return np.zeros((len(needed), len(self.terms)))
        for name, missing in self._gaps(data).items():
            data.require_filled(name, missing, needed)
        values = self._evaluated(data, needed).to_numpy(float)
        for row, term in np.argwhere(~np.isfinite(values)):
            raise ValueError(
                f"The term {self.terms[term]} is {values[row, term]} at {data.row(needed[row])}. "
                "Correct the covariate, or change the formula."
            )
        return values

    def require_varying(self, data: Sequences, used: np.ndarray) -> None:
        """Refuse a column of numbers whose effect could not be told from the intercept."""
        factors = self._formula.factors.items()
        for name in (x for k, f in factors if self._levels(k) is None for x in columns_in(f)):
            if len(used) > 1 and is_constant(x := data.numbers(name)[used]):
                raise ValueError(
                    f"The covariate {name!r} is {x[0]:.10g} at every step that uses it, rounding "
                    "aside, so its effect cannot be learned. Take it out of the formula."
                )

    def _coded(
        self, factor: ast.expr, data: Sequences, steps: np.ndarray
    ) -> tuple[np.ndarray, list[Hashable]]:
        if isinstance(inner := _inner(factor), ast.Name):
            codes, labels = data.categories(inner.id.strip("`"))
            return codes[steps], list(labels)
        codes, values = pd.factorize(self._column(inner, data, steps), sort=True)
        return codes, values.tolist()

    def _column(self, node: ast.expr, data: Sequences, steps: np.ndarray) -> np.ndarray:
        value = self._value(node, data, steps)
        if not isinstance(value, np.ndarray) or value.ndim != 1:
            raise ValueError(f"formula holds {ast.unparse(node)} where it needs one column.")
        return value

    def _value(self, node: ast.expr, data: Sequences, steps: np.ndarray) -> Any:
        """One column, or a basis in formulaic's form."""

        def applied(operation: object, *operands: ast.expr) -> np.ndarray:
            with np.errstate(all="ignore"):
                return _OPERATIONS[operation](
                    *(self._column(x, data, steps).astype(float) for x in operands)
                )

        match node:
            case ast.Name(name):
                return data.numbers(name.strip("`"))[steps]
            case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]):
                return applied(type(operator), left, right)
            case ast.UnaryOp(sign, operand):
                return applied(type(sign), operand)
            case ast.Call(ast.Name("C")):
                raise ValueError(f"formula computes with {ast.unparse(node)}, which is no number.")
            case ast.Call(ast.Name("I"), [argument]):
                return self._value(argument, data, steps)
            case ast.Call(ast.Name(function), [argument, *_]) if function in LEARNING:
                return self._transformed(function, self._column(argument, data, steps), node)
            case ast.Call(ast.Name(function), [argument]):
                return applied(function, argument)
        return np.full(len(steps), float(ast.literal_eval(node)))

    def _transformed(self, function: str, x: np.ndarray, call: ast.Call) -> Any:
        from formulaic.transforms import TRANSFORMS

        options = [ast.literal_eval(x) for x in call.args[1:]]
        keywords = {str(x.arg): ast.literal_eval(x.value) for x in call.keywords}
        state = self.learned.setdefault(ast.unparse(call), {})
        try:
            with np.errstate(all="ignore"):
                return TRANSFORMS[function](x.astype(float), *options, **keywords, _state=state)
        except (ValueError, TypeError, LookupError, ArithmeticError) as error:
            raise ValueError(f"formula's {ast.unparse(call)} cannot be computed: {error}") from None

    def _evaluated(self, data: Sequences, steps: np.ndarray) -> pd.DataFrame:
        """formulaic codes the contrasts. It sees only generated names, and no text of the user."""
        from formulaic import SimpleFormula
        from formulaic.parser.types import Factor, Term

        names, values, widths = list(self._formula.factors), {}, {}
        for i, (name, factor) in enumerate(self._formula.factors.items()):
            if (levels := self._levels(name)) is None:
                value = self._value(factor, data, steps)
                value = getattr(value, "__wrapped__", value) if np.ndim(value) == 1 else value
                widths[name] = len(value) if isinstance(value, dict) else value[0].size
            else:
                codes = _among(levels, *self._coded(factor, data, steps), name)
                value = pd.Series(pd.Categorical.from_codes(codes, range(len(levels))))
                widths[name] = max(len(levels), 2)
            values[f"f{i}"] = value
        width = sum(math.prod(widths[name] for name in term) for term in self._formula.terms)
        if width > _MOST_COLUMNS:
            raise ValueError(
                f"formula gives up to {width:,} terms, past the limit of {_MOST_COLUMNS:,}. Merge "
                "levels, or cross fewer columns."
            )
        require_room((len(steps), width), "The covariates", "Use fewer terms.")
        terms = [Term([Factor("1", eval_method="literal")])] + [
            Term([Factor(f"f{names.index(name)}", eval_method="lookup") for name in term])
            for term in self._formula.terms
        ]
        rows = pd.DataFrame(index=range(len(steps)))
        with np.errstate(all="ignore"):
            matrix = SimpleFormula(terms).get_model_matrix(rows, context=values, na_action="ignore")

        def named(found: re.Match[str]) -> str:
            name, part = names[int(found[1])], found[3]
            levels = self._levels(name)
            return name + (f"[{found[2]}{levels[int(part)] if levels else part}]" if part else "")

        matrix = pd.DataFrame(matrix.__wrapped__).drop(columns="Intercept")
        self.sources = tuple(
            frozenset(names[int(i)] for i in re.findall(r"f(\d+)", x)) for x in matrix.columns
        )
        return matrix.rename(columns=lambda x: re.sub(r"f(\d+)(?:\[(T\.|)(\d+)\])?", named, x))


def is_constant(x: np.ndarray) -> np.ndarray:
    """Whether each column of `x` holds one value, but for rounding."""
    return np.ptp(x, axis=0) <= _ROUNDING * np.abs(x).max(0)


def _argument_of_c(factor: ast.expr) -> ast.expr | None:
    is_c = isinstance(factor, ast.Call) and ast.unparse(factor.func) == "C"
    return factor.args[0] if is_c and isinstance(factor, ast.Call) else None


def _inner(factor: ast.expr) -> ast.expr:
    return _argument_of_c(factor) or factor


def _among(
    levels: list[Hashable], codes: np.ndarray, labels: list[Hashable], name: str
) -> np.ndarray:
    places = np.array([*match(labels, labels, levels), -1])[codes]
    if (unknown := places < 0).any():
        raise ValueError(
            f"The covariate {name} holds a level that the fitted data did not have: "
            f"{[*labels, None][codes[first(unknown)]]!r}. Use one of {listing(levels)}, or fit "
            "again with that level present."
        )
    return places


def _holds_numbers(data: Sequences, name: str) -> bool:
    """Text counts as numbers if most of it is, so that a stray word is an error and no level."""
    column = data.columns[name]
    if column.dtype.kind in "mM":
        raise ValueError(
            f"The covariate {name!r} holds times. Convert it to a number, such as days."
        )
    if isinstance(column, pd.Categorical) or column.dtype.kind in "biuf":
        return not isinstance(column, pd.Categorical)
    present = data.frame([name])[name].dropna()[:1000]
    return sum(as_number(value) is not None for value in present) > len(present) / 2
