"""Reading a formula into terms. Its text is read once, here, and is never run as Python."""

import ast
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple, NoReturn

from .columns import listing

# Each function's arguments after the first, which are all small numbers.
FUNCTIONS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("C", "I", "abs", "center", "cos", "exp", "log", "sin", "sqrt"), ()),
    "bs": ("df", "knots", "degree", "include_intercept", "lower_bound", "upper_bound"),
    "poly": ("degree", "raw"),
    "scale": ("center", "scale", "ddof"),
}
LEARNING = ("bs", "center", "poly", "scale")
_LONGEST, _DEEPEST, _LONGEST_FACTOR, _MOST_TERMS = 2000, 30, 150, 500
_HIGHEST_POWER, _LARGEST_ARGUMENT = 4, 100

_TOKEN = re.compile(
    r"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?(?![\w.]))
      | (?P<name>[\w.]*\w[\w.]*|`[^`]+`)
      | (?P<symbol>\*\*|[<>=!]=|%in%|\S)""",
    re.VERBOSE,
)
_ARITHMETIC = {"+": ast.Add, "-": ast.Sub, "*": ast.Mult, "/": ast.Div, "**": ast.Pow}
_COMPARISONS = {
    "<": ast.Lt,
    "<=": ast.LtE,
    ">": ast.Gt,
    ">=": ast.GtE,
    "==": ast.Eq,
    "!=": ast.NotEq,
}

type Term = tuple[str, ...]
"""A product of factors, by their names. The empty one is the intercept."""


class Formula(NamedTuple):
    """The terms but the intercept, by rising degree, and the expression of each of their factors.

    In an expression, a `Name` is a column as it was written, with any backticks.
    """

    terms: tuple[Term, ...]
    factors: dict[str, ast.expr]
    idle_power: str | None = None  # such as "x ** 2", which crosses x with itself to give x

    @property
    def columns(self) -> tuple[str, ...]:
        names = (name for factor in self.factors.values() for name in columns_in(factor))
        return tuple(dict.fromkeys(names))

    @property
    def functions(self) -> set[str]:
        nodes = (node for factor in self.factors.values() for node in ast.walk(factor))
        return {ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call)}


def columns_in(expression: ast.expr) -> list[str]:
    nodes = list(ast.walk(expression))
    functions = [node.func for node in nodes if isinstance(node, ast.Call)]
    return [x.id.strip("`") for x in nodes if isinstance(x, ast.Name) and x not in functions]


def parse(text: object) -> Formula:
    """Read Wilkinson's notation, such as ``"age * C(ward) + I(dose ** 2)"``. None has no terms."""
    if text is None:
        return Formula((), {})
    if not isinstance(text, str) or len(text) > _LONGEST:
        raise ValueError(
            f"formula must be text such as 'age + sex', of at most {_LONGEST:,} characters, not "
            f"{text!r:.80}."
        )
    return _parsed(text)


@lru_cache(maxsize=256)
def _parsed(text: str) -> Formula:
    parser = _Parser(text)
    terms = parser.sum([()]) if text.strip() else [()]
    parser.expect("")
    if () not in terms:
        parser.fail("it removes the intercept. Leave that in")
    terms = sorted(filter(None, terms), key=lambda x: sum(map(parser.is_variable, x)))
    if any(not any(map(parser.is_variable, term)) for term in terms):
        parser.fail("a term names no column")
    factors = {name: parser.factors[name] for term in terms for name in term}
    return Formula(tuple(terms), factors, parser.idle_power)


class _Parser:
    """Recursive descent: one method for each level of precedence, the loosest first."""

    def __init__(self, text: str) -> None:
        self.text, self.at, self.depth = text, 0, 0
        self.tokens = [(x.lastgroup, x[0]) for x in _TOKEN.finditer(text)] + [("end", "")]
        self.factors: dict[str, ast.expr] = {}
        self.idle_power: str | None = None

    def fail(self, fault: str) -> NoReturn:
        raise ValueError(f"formula {self.text!r} cannot be read: {fault}.")

    def take(self, *wanted: str) -> str | None:
        """Step over the next token, if it is one of those `wanted`."""
        if (token := self.tokens[self.at][1]) not in wanted:
            return None
        self.at += bool(token)
        self.depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if self.depth > _DEEPEST:
            self.fail(f"its brackets are over {_DEEPEST} deep")
        return token

    def expect(self, *wanted: str) -> None:
        if self.take(*wanted) is None:
            if (token := self.tokens[self.at][1]) == "^":
                self.fail("'^' is out of place. Write a power as in I(x ** 2)")
            self.fail(
                f"{f'{token!r} is out of place' if token else 'it ends too soon'}. It may hold "
                "only columns (odd names in `backticks`), numbers, arithmetic, comparisons and "
                f"{listing(list(FUNCTIONS))}. Compute anything else as a column"
            )

    def is_variable(self, factor: str) -> bool:
        return bool(columns_in(self.factors[factor]))

    # Terms

    def distinct(self, terms: Iterable[Term]) -> list[Term]:
        found: dict[frozenset[str], Term] = {}
        for term in terms:
            found.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
            if len(found) > _MOST_TERMS:
                self.fail(f"it has over {_MOST_TERMS} terms. Cross fewer columns")
        return list(found.values())

    def crossed(self, left: list[Term], right: list[Term]) -> list[Term]:
        return self.distinct(a + b for a in left for b in right)

    def sum(self, terms: list[Term]) -> list[Term]:
        sign = self.take("+", "-") or "+"
        while True:
            while again := self.take("+", "-"):
                sign = "+" if again == sign else "-"
            if self.take("0"):
                sign, others = "-" if sign == "+" else "+", [tuple[str, ...]()]
            else:
                others = self.product()
            removed = set(map(frozenset, others)) if sign == "-" else set()
            terms = [x for x in self.distinct(terms + others) if frozenset(x) not in removed]
            if not (sign := self.take("+", "-") or ""):
                return terms

    def product(self) -> list[Term]:
        left = self.interaction()
        while operator := self.take("*", "/", "%in%"):
            right = self.interaction()
            if operator == "*":
                left = self.distinct(left + right + self.crossed(left, right))
            else:
                outer, inner = (left, right) if operator == "/" else (right, left)
                left = self.distinct(outer + self.crossed([sum(outer, ())], inner))
        return left

    def interaction(self) -> list[Term]:
        terms = self.power()
        while self.take(":"):
            terms = self.crossed(terms, self.power())
        return terms

    def power(self) -> list[Term]:
        terms = base = self.group()
        if self.take("**", "^"):
            if not (power := self.take(*map(str, range(1, _HIGHEST_POWER + 1)))):
                self.fail(f"terms are crossed to a power from 1 to {_HIGHEST_POWER} only")
            if len(base) == 1 and base[0] and power != "1":
                self.idle_power = f"{':'.join(base[0])} ** {power}"
            for _ in range(int(power) - 1):
                terms = self.crossed(terms, base)
        return terms

    def group(self) -> list[Term]:
        if bracket := self.take("(", "["):
            terms = self.sum([])
            self.expect(")" if bracket == "(" else "]")
            return terms
        if self.take("1"):
            return [()]
        self.opening = self.at
        if self.take("{"):
            factor = self.comparison()
            self.expect("}")
        else:
            factor = self.atom()
        name = factor.id.strip("`") if isinstance(factor, ast.Name) else ast.unparse(factor)
        known = self.factors.setdefault(name, factor)
        if name == "Intercept" or type(known) is not type(factor):
            self.fail(f"the column {name!r} has the name of a term. Rename it")
        return [(name,)]

    # The expression of a factor

    def comparison(self) -> ast.expr:
        left = self.operations(("+", "-"), ("*", "/"))
        if operator := self.take(*_COMPARISONS):
            right = self.operations(("+", "-"), ("*", "/"))
            return ast.Compare(left, [_COMPARISONS[operator]()], [right])
        return left

    def operations(self, *levels: tuple[str, ...]) -> ast.expr:
        if not levels:
            return self.signed()
        left = self.operations(*levels[1:])
        while operator := self.take(*levels[0]):
            left = ast.BinOp(left, _ARITHMETIC[operator](), self.operations(*levels[1:]))
        return left

    def signed(self) -> ast.expr:
        if self.at - self.opening > _LONGEST_FACTOR:
            self.fail("an expression is too long. Compute it as a column")
        if self.take("-"):
            return ast.UnaryOp(ast.USub(), self.signed())
        if self.take("("):
            base = self.comparison()
            self.expect(")")
        else:
            base = self.atom()
        return ast.BinOp(base, ast.Pow(), self.signed()) if self.take("**") else base

    def atom(self) -> ast.expr:
        kind, token = self.tokens[self.at]
        if kind not in ("number", "name"):
            self.expect()
        self.at += 1
        if kind == "number":
            return ast.Constant(int(token) if token.isdigit() and len(token) < 19 else float(token))
        if token in ("True", "False"):
            return ast.Constant(token == "True")
        return self.call(token) if token in FUNCTIONS and self.take("(") else ast.Name(token)

    def call(self, function: str) -> ast.expr:
        names, arguments = FUNCTIONS[function], [self.comparison()]
        keywords: dict[str, ast.expr] = {}
        while self.take(",") and self.tokens[self.at][1] != ")":
            if name := self.take(*(x for x in names[len(arguments) - 1 :] if x not in keywords)):
                self.expect("=")
            value = self.signed()
            number = value.operand if isinstance(value, ast.UnaryOp) else value
            sized = not (name or "").endswith("bound") and function != "scale"
            if (
                not isinstance(number, ast.Constant)
                or (sized and abs(ast.literal_eval(number)) > _LARGEST_ARGUMENT)
                or (not name and (keywords or len(arguments) > len(names)))
            ):
                self.fail(
                    f"{function}() takes a column"
                    + f", then numbers up to {_LARGEST_ARGUMENT} for {listing(names)}" * bool(names)
                )
            if name:
                keywords[name] = value
            else:
                arguments.append(value)
        self.expect(")")
        return ast.Call(ast.Name(function), arguments, [ast.keyword(*x) for x in keywords.items()])
