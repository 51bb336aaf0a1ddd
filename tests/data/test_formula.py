import builtins
import re

import formulaic
import numpy as np
import pandas as pd
import pytest

import bayesmarkov as bm
from bayesmarkov.data import read
from bayesmarkov.data.covariates import Covariates
from bayesmarkov.data.formula import parse

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {name: RNG.uniform(1, 4, 40) for name in ("x", "z", "d e", "Sepal.Length", "f1")}
    | {"g": RNG.choice(list("abc"), 40), "h": RNG.choice(["f0", "v:w"], 40)}
    | {"k": RNG.integers(3, size=40)}
)


def terms_of(formula, frame=FRAME, new=None):
    columns = parse(formula).columns
    covariates = Covariates(formula, read(frame, columns=columns), np.arange(len(frame)))
    new = frame if new is None else new
    values = covariates.matrix(read(new, columns=columns), np.arange(len(new)))
    return pd.DataFrame(values, columns=covariates.terms)


@pytest.mark.parametrize(
    "formula",
    [
        "x:z + g + 1 + f1",
        "g*h*x",
        "g:h",
        "x:g + Sepal.Length",
        "(x + z + g)**2 - x:z",
        "[x + h]^3",
        "g/x + z %in% h",
        "(g + h)/(x + z)",
        "-z + x + z",
        "C(k)*I(x > 2) + C(x >= 2.5)",
        "I(-x**2/3 - (z-1e-1)*2) + {x**-2} + log(`d e`) + `d e`",
        "poly(x, 3)*h + poly(z, degree=2, raw=True)",
        "bs(x, df=5):g + bs(z, df=3, degree=2, lower_bound=0, upper_bound=9)",
        "scale(log(x)) + center(z):scale(x, ddof=0) + I(center(z)**2)",
        "sqrt(abs(sin(x) * cos(z))) + exp(x)",
    ],
)
def test_terms_are_those_of_formulaic(formula):
    context = {name: getattr(np, name) for name in ("abs", "cos", "sin", "sqrt")}
    fitted = formulaic.model_matrix(formula, FRAME, context=context).model_spec
    expected = fitted.get_model_matrix(FRAME[:5], context=context).drop(columns="Intercept")
    found = terms_of(formula, new=FRAME[:5])
    assert list(found) == list(expected)
    np.testing.assert_allclose(found, expected.astype(float), rtol=1e-12)


def test_columns_with_like_names_keep_their_own_scaling():
    frame = pd.DataFrame({"Lymph %": FRAME["x"] * 30, "Lymph #": FRAME["z"]})
    found = terms_of("scale(`Lymph %`) + scale(`Lymph #`)", frame)
    np.testing.assert_allclose(found, (frame - frame.mean()) / frame.std())


def test_comparisons_add_up_as_numbers():
    found = terms_of("I((x > 2) + (x > 3))")
    np.testing.assert_array_equal(found.iloc[:, 0], np.digitize(FRAME["x"], [2, 3]))


INNER = "+0#'`\n+(print(12345) or 0)#`'\n+"


@pytest.mark.parametrize(
    "formula",
    [
        f"I(x #`{INNER}`\n + `a _formulaic_{re.sub(r'\W', '_', INNER)} b`)",
        "I(__import__('os').getcwd())",
        "x.mean()",
        "{open(x)}",
        "np.log(x)",
        "I([y for y in x])",
        "I(x[0])",
        "I(lambda: 1)",
        "I(9**9**9)",
        "I(1 < x < 3)",
        "poly(x, 10000000)",
        "scale(x, _state=1)",
        "(a + b + c)**40",
        "*".join("abcdefghijklmnopqrstuvwxyz"),
        "(" * 900 + "x" + ")" * 900,
        "I(" + "-" * 1500 + "x)",
        "I(" + "x+" * 900 + "x)",
        "y ~ x",
        "x +",
        "x - 1",
        "0 + x",
    ],
    ids=lambda x: x[:25],
)
def test_formulas_hold_only_columns_operators_and_listed_functions(formula):
    with pytest.raises(ValueError, match="formula"):
        bm.transitions.Logit(formula)


def random_formula(rng, depth=0):
    """Mostly grammatical, so that the evaluator is reached too."""
    if depth > 3 or rng.random() < 0.3:
        return rng.choice(["x", "z", "g", "k", "`d e`", "x", "2", "0", "1", "1e999", "True"])
    a, b = (random_formula(rng, depth + 1) for _ in range(2))
    function = rng.choice(["C", "I", "I", "bs", "poly", "scale", "center", "log", "print"])
    option = rng.choice(["", "", "", ", 3", ", df=4", ", 0", ", -2", ", 2.5", ", degree=0"])
    operator = rng.choice(["+", "+", "-", "*", ":", "/", "**", ">", "%in%"])
    return rng.choice([f"{a} {operator} {b}", f"({a})", f"{function}({a}{option})"])


def test_any_text_gives_terms_or_a_value_error_and_runs_nothing(rng, monkeypatch, capsys):
    terms_of("bs(x, df=4):g")  # so that every import is done
    for name in ("eval", "exec", "open"):
        monkeypatch.setattr(builtins, name, lambda *_, **__: pytest.fail("It was called."))
    noise, results = [*"`'\"#\n\\(){}[],=.|~\0é²", "print(1)", "lambda:", " if "], 0
    for _ in range(1500):
        text = random_formula(rng)
        for _ in range(rng.choice([0, 0, 1, 3])):
            at = rng.integers(len(text) + 1)
            text = text[:at] + rng.choice(noise) + text[at:]
        try:
            results += np.isfinite(terms_of(str(text))).all(axis=None)
        except ValueError:
            continue
    assert results > 200
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    "model",
    [
        bm.MarkovChain(bm.transitions.Logit("z + scale(x)")),
        bm.MarkovChain(bm.transitions.Rates(formula="z + x")),
        bm.HMM(2, bm.emissions.Regression("z * x")),
    ],
)
def test_a_covariate_that_varies_only_by_rounding_is_named(model):
    frame = FRAME.assign(x=np.tile([0.3, 0.1 + 0.2], 20), t=range(40))
    with pytest.raises(ValueError, match=r"'x' is 0\.3 at every step"):
        model.fit(frame, value="k", time="t")


@pytest.mark.parametrize("formula", ["x + x**2", "x + x^2", "I(x^2)"])
def test_a_power_outside_of_i_is_refused(formula):
    data = {"y": [0, 1, 0, 0], "x": [1, 2, 3, 5]}
    with pytest.raises(ValueError, match=r"I\(x \*\* 2\)"):
        bm.MarkovChain(bm.transitions.Logit(formula)).fit(data, value="y")
