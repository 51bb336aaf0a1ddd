"""Covariates: formulas that are checked before they are evaluated, and their columns."""

import ast
import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from .columns import listing
from .numeric import as_number
from .sequences import Sequences

TRANSFORMS = ("C", "I", "abs", "bs", "center", "cos", "exp", "log", "poly", "scale", "sin", "sqrt")
_SYNTAX = (ast.Expression, ast.BinOp, ast.UnaryOp, ast.Compare, ast.Call, ast.keyword, ast.Name)
_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.USub, ast.cmpop, ast.Load)
_CONTEXT = {"abs": np.abs, "cos": np.cos, "sin": np.sin, "sqrt": np.sqrt}
LEARNED_FROM_DATA = re.compile(r"\b(bs|center|poly|scale)\s*\(")
_IN_C = re.compile(r"C\((\w+|`[^`]*`)\)")
_LONGEST, _HIGHEST_POWER, _LARGEST_ARGUMENT = 2000, 4, 100


def formula_columns(formula: Any) -> tuple[str, ...]:
    """The columns that `formula` reads. It may hold only columns, operators and `TRANSFORMS`."""
    import formulaic

    if not isinstance(formula, str) or "~" in formula or len(formula) > _LONGEST:
        raise ValueError(
            f"formula must be text such as 'age + sex', with no '~' and at most {_LONGEST:,} "
            f"characters, not {formula!r}."
        )
    # Crossing terms costs time that is exponential in the power, already when parsing.
    powers = re.findall(r"\)\s*(?:\*\*|\^)\s*(\d+)", formula)
    if any(int(power) > _HIGHEST_POWER for power in powers):
        raise ValueError(f"formula raises a bracket past the power {_HIGHEST_POWER}. Lower it.")
    try:
        factors = [factor for term in formulaic.Formula(formula) for factor in term.factors]
        names = [name for factor in factors for name in _read_by(factor)]
    except (formulaic.errors.FormulaicError, SyntaxError, AttributeError) as error:
        raise ValueError(f"formula {formula!r} cannot be parsed: {error}") from None
    return tuple(dict.fromkeys(names))


def _read_by(factor: Any) -> list[str]:
    if factor.eval_method.value != "python":
        return [factor.expr] if factor.eval_method.value == "lookup" else []
    quoted = re.findall(r"`([^`'\"\\]*)`", factor.expr)
    nodes = list(ast.walk(ast.parse(re.sub(r"`[^`'\"\\]*`", "_", factor.expr), mode="eval")))
    if not all(map(_is_allowed, nodes)):
        raise ValueError(
            f"formula holds {factor.expr!r}, but may hold only columns, numbers, arithmetic, "
            f"comparisons and {listing(TRANSFORMS)}. Compute anything else as a column."
        )
    functions = [node.func for node in nodes if isinstance(node, ast.Call)]
    names = [node.id for node in nodes if isinstance(node, ast.Name) and node not in functions]
    return quoted + [name for name in names if name != "_"]


def _is_allowed(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        sizes = [x.value for x in node.keywords] + node.args[1:]
        small = all(
            isinstance(x, ast.Constant) and abs(as_number(x.value) or 0) <= _LARGEST_ARGUMENT
            for x in sizes
        )
        return small and getattr(node.func, "id", None) in TRANSFORMS
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow):
        return any(isinstance(x, ast.Name) for x in ast.walk(node.left))
    return isinstance(node, _SYNTAX + _OPERATORS) or (
        isinstance(node, ast.Constant) and isinstance(node.value, int | float)
    )


class Covariates:
    """A formula, with the levels and scalings that it found in the data that it was bound to.

    `terms` leaves out the intercept. Levels and scalings come from the steps `used`; without
    those, as for known coefficients, levels are all that a column holds or declares.
    """

    def __init__(self, formula: str | None, data: Sequences, used: np.ndarray | None) -> None:
        self.columns = () if formula is None else formula_columns(formula)
        self.terms: tuple[str, ...] = ()
        if not self.columns:
            return
        import formulaic

        parsed = formulaic.Formula(formula)
        factors = [factor for term in parsed for factor in term.factors]
        bare = {
            x for factor in factors if not _IN_C.fullmatch(factor.expr) for x in _read_by(factor)
        }
        self._is_number = {x: x in bare and _holds_numbers(data, x) for x in self.columns}
        frame = self._frame(data, used if used is not None and len(used) else None).dropna()
        if frame.empty:
            raise ValueError(
                f"No row of the data has all of {listing(self.columns)}. Fill them in."
            )
        for name, column in frame.select_dtypes("category").items():
            if column.nunique() > max(50, 0.9 * len(column)):
                raise ValueError(
                    f"The covariate {name!r} has {column.nunique():,} levels, and hardly any "
                    "occurs twice. Convert it to numbers, or leave it out."
                )
        matrix = _evaluated(parsed, frame)
        if "Intercept" not in matrix.columns or "Intercept" in self.columns:
            raise ValueError("formula removes or names the intercept. Leave it as it is.")
        self._specification = matrix.model_spec
        self.terms = tuple(matrix.columns.drop("Intercept"))

    def _frame(self, data: Sequences, steps: np.ndarray | None) -> pd.DataFrame:
        def column(name: str) -> Any:
            if self._is_number[name]:
                return data.numbers(name)[slice(None) if steps is None else steps]
            levels = pd.Categorical.from_codes(*data.categories(name))
            return levels if steps is None else levels[steps].remove_unused_categories()

        return pd.DataFrame({name: column(name) for name in self.columns})

    def matrix(self, data: Sequences, needed: np.ndarray) -> np.ndarray:
        """The terms (len(needed), terms) at the steps `needed`."""
        if not self.columns or not len(needed):
            return np.zeros((len(needed), len(self.terms)))
        frame, missing = self._frame(data, needed), np.zeros(data.n_steps, bool)
        for name in self.columns:
            missing[needed] = frame[name].isna()
            data.require_filled(name, missing, needed)
        matrix = _evaluated(self._specification, frame)[list(self.terms)]
        values = matrix.to_numpy(float)
        for row, term in np.argwhere(~np.isfinite(values)):
            raise ValueError(
                f"The term {self.terms[term]} is {values[row, term]} at {data.row(needed[row])}. "
                "Correct the covariate, or change the formula."
            )
        return values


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


def _evaluated(formula: Any, frame: pd.DataFrame) -> Any:
    import formulaic

    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("error", formulaic.errors.DataMismatchWarning)
        try:
            return formula.get_model_matrix(frame, context=_CONTEXT, na_action="ignore")
        except formulaic.errors.DataMismatchWarning as error:
            levels = re.search(r"\{.*\}", str(error))
            raise ValueError(
                f"The covariates {listing(frame.columns)} hold a level that the fitted data did "
                f"not have: {levels[0] if levels else error}. Use a fitted level, or fit again "
                "with that level present."
            ) from None
        except formulaic.errors.FormulaicError as error:
            raise ValueError(f"formula cannot be evaluated: {error}") from None
