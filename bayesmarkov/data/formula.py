"""Reading a formula into terms. Its text is read once, here, and is never run as Python."""

import ast
import re
from collections.abc import Iterable, Mapping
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
_WHOLE_TERMS = {"s": ("k", "period"), "offset": ()}  # functions that nothing may be crossed with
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


class Smooth(NamedTuple):
    """A penalised spline of `size` basis functions in the one term of `argument`."""

    argument: Parsed
    size: int = 10
    period: float = 0.0


class Group(NamedTuple):
    """Effects that vary with the column `by`: an intercept, if there is one, and `slopes`."""

    by: str
    intercept: bool
    slopes: Parsed


class Parsed(NamedTuple):
    """The terms but the intercept, by rising degree, and the expression of each of their factors.

    In an expression, a `Name` is a column as it was written, with any backticks. Offsets, smooths
    and groups stand apart, by their names.
    """

    terms: tuple[Term, ...]
    factors: dict[str, ast.expr]
    idle_power: str | None = None  # such as "x ** 2", which crosses x with itself to give x
    extras: Mapping[str, Parsed | Smooth | Group] = {}

    @property
    def own_columns(self) -> tuple[str, ...]:
        """Those of `terms`."""
        names = (name for factor in self.factors.values() for name in columns_in(factor))
        return tuple(dict.fromkeys(names))

    @property
    def covariates(self) -> tuple[str, ...]:
        """All columns but those that only name groups."""
        inner = (name for x in self.extras.values() for name in _inner(x).own_columns)
        return tuple(dict.fromkeys([*self.own_columns, *inner]))

    @property
    def groups(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(x.by for x in self.extras.values() if isinstance(x, Group)))

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.covariates + self.groups))

    @property
    def functions(self) -> set[str]:
        parts = self, *map(_inner, self.extras.values())
        nodes = (node for part in parts for x in part.factors.values() for node in ast.walk(x))
        return {ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call)}


def _inner(extra: Parsed | Smooth | Group) -> Parsed:
    if isinstance(extra, Smooth):
        return extra.argument
    return extra.slopes if isinstance(extra, Group) else extra


def _name_of(factor: ast.expr) -> str:
    return factor.id.strip("`") if isinstance(factor, ast.Name) else ast.unparse(factor)


def _as_numbers(name: str, expression: ast.expr) -> Parsed:
    return Parsed(((name,),), {name: ast.Call(ast.Name("I"), [expression], [])})


def columns_in(expression: ast.expr) -> list[str]:
    nodes = list(ast.walk(expression))
    functions = [node.func for node in nodes if isinstance(node, ast.Call)]
    return [x.id.strip("`") for x in nodes if isinstance(x, ast.Name) and x not in functions]


def parse(text: object) -> Parsed:
    """Read Wilkinson's notation, such as ``"age * C(ward) + I(dose ** 2)"``. None has no terms."""
    if text is None:
        return Parsed((), {})
    if not isinstance(text, str) or len(text) > _LONGEST:
        raise ValueError(
            f"formula must be text such as 'age + sex', of at most {_LONGEST:,} characters, not "
            f"{text!r:.80}."
        )
    return _parsed(text)


@lru_cache(maxsize=256)
def _parsed(text: str) -> Parsed:
    parser = _Parser(text)
    terms = parser.sum([()]) if text.strip() else [()]
    parser.expect("")
    if () not in terms:
        parser.fail("it removes the intercept. Leave that in")
    extras = {name: parser.extras[name] for x in terms for name in x if name in parser.extras}
    if crossed := [x for x in terms if len(x) > 1 and extras.keys() & set(x)]:
        parser.fail(f"{':'.join(crossed[0])} crosses a smooth, an offset or a group. Add it with +")
    plain = parser.ordered([x for x in terms if not extras.keys() & set(x)])
    return plain._replace(idle_power=parser.idle_power, extras=extras)


class _Parser:
    """Recursive descent: one method for each level of precedence, the loosest first."""

    def __init__(self, text: str) -> None:
        self.text, self.at, self.depth = text, 0, 0
        self.tokens = [(x.lastgroup, x[0]) for x in _TOKEN.finditer(text)] + [("end", "")]
        self.factors: dict[str, ast.expr] = {}
        self.idle_power: str | None = None
        self.extras: dict[str, Parsed | Smooth | Group] = {}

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
            if token in _COMPARISONS:
                self.fail(f"{token!r} is out of place. Compare numbers as in I(age >= 65)")
            if token == "(" and self.at and self.tokens[self.at - 1][0] == "name":
                token = f"{self.tokens[self.at - 1][1]}()"
            self.fail(
                f"{f'{token!r} is out of place' if token else 'it ends too soon'}. It may hold "
                "only columns (odd names in `backticks`), numbers, arithmetic, comparisons and "
                f"{listing(list(FUNCTIONS))}; and as whole terms s(x), offset(x) and (1 + x|id). "
                "Compute anything else as a column"
            )

    def is_variable(self, factor: str) -> bool:
        return bool(columns_in(self.factors[factor]))

    def ordered(self, terms: list[Term]) -> Parsed:
        """Of `terms` that hold no extras."""
        terms = sorted(filter(None, terms), key=lambda x: sum(map(self.is_variable, x)))
        if any(not any(map(self.is_variable, term)) for term in terms):
            self.fail("a term names no column")
        return Parsed(tuple(terms), {name: self.factors[name] for term in terms for name in term})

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
        if self.opens_group():
            return self.varying()
        if self.tokens[self.at + bool(self.tokens[self.at][1])][1] == "(" and (
            function := self.take(*_WHOLE_TERMS)
        ):
            return self.whole_term(function)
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
        return [self.term_of(factor)]

    def term_of(self, factor: ast.expr) -> Term:
        known = self.factors.setdefault(name := _name_of(factor), factor)
        if name == "Intercept" or type(known) is not type(factor) or name in self.extras:
            self.fail(f"the column {name!r} has the name of a term. Rename it")
        return (name,)

    def extra(self, name: str, extra: Parsed | Smooth | Group) -> Term:
        if name in self.factors:
            self.fail(f"the column {name!r} has the name of a term. Rename it")
        self.extras[name] = extra
        return (name,)

    def whole_term(self, function: str) -> list[Term]:
        self.opening = self.at
        self.expect("(")
        call = self.call(function)
        (argument, *options), name = call.args, ast.unparse(call)
        if not columns_in(argument):
            self.fail("a term names no column")
        if function == "offset":
            return [self.extra(name, _as_numbers(name, argument))]
        given = dict(zip(_WHOLE_TERMS["s"], options, strict=False))
        given |= {str(x.arg): x.value for x in call.keywords}
        numbers = {key: ast.literal_eval(x) for key, x in given.items()}
        size, period = numbers.get("k", 10), numbers.get("period")
        if size != int(size) or size < 4 or not (period is None or 0 < period < float("inf")):
            self.fail("s() takes a whole number k of at least 4, and a period above 0")
        name = f"s({_name_of(argument)})"
        smooth = Smooth(_as_numbers(_name_of(argument), argument), int(size), float(period or 0))
        if self.extras.get(name, smooth)[1:] != smooth[1:]:
            self.fail(f"it holds {name} twice")
        # The penalty does not bear on a straight line, which is therefore an ordinary term.
        [wrapped] = smooth.argument.factors.values()
        line = argument if isinstance(argument, ast.Name | ast.Call) else wrapped
        return [self.extra(name, smooth)] + ([] if period else [self.term_of(line)])

    def opens_group(self) -> bool:
        depth = 0
        for _, token in self.tokens[self.at :] if self.tokens[self.at][1] == "(" else ():
            depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
            if depth == 0 or (depth == 1 and token == "|"):
                return token == "|"
        return False

    def varying(self) -> list[Term]:
        self.expect("(")
        terms = self.sum([()])
        self.expect("|")
        kind, by = self.tokens[self.at]
        if kind != "name" or self.tokens[self.at + 1][1] != ")":
            self.fail(
                "one column must follow the bar, as in (1 + x|id). Combine nested groups into one "
                "column, and write effects that are not correlated as (1|id) + (0 + x|id)"
            )
        self.at += 1
        self.expect(")")
        if not terms or any(name in self.extras for term in terms for name in term):
            self.fail("what varies by group must be an intercept or plain terms")
        group = Group(by.strip("`"), () in terms, self.ordered(terms))
        parts = " + ".join([str(int(group.intercept)), *map(":".join, group.slopes.terms)])
        return [self.extra(f"({parts}|{group.by})", group)]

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

    def call(self, function: str) -> ast.Call:
        names, arguments = (FUNCTIONS | _WHOLE_TERMS)[function], [self.comparison()]
        keywords: dict[str, ast.expr] = {}
        while self.take(",") and self.tokens[self.at][1] != ")":
            if name := self.take(*(x for x in names[len(arguments) - 1 :] if x not in keywords)):
                self.expect("=")
            value = self.signed()
            number = value.operand if isinstance(value, ast.UnaryOp) else value
            sized = not (name or "").endswith(("bound", "period")) and function != "scale"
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
