"""`help()` on every public name lists its keywords, describes each, and says what comes back."""

import inspect
import re
from typing import Any, Unpack, get_origin

import pytest

import bayesmarkov as bm
from bayesmarkov.results.plots import Plots

NOT_BUILT_BY_USERS = (bm.Fit, Plots, bm.SamplingWarning)


def is_ours(member):
    return getattr(member, "__module__", "").startswith("bayesmarkov.")


def public_callables():
    names = {name: getattr(bm, name) for name in bm.__all__} | {"Fit.plot": Plots}
    yield from ((name, getattr(bm.transitions, name)) for name in bm.transitions.__all__)
    for name, x in names.items():
        if callable(x) and x not in NOT_BUILT_BY_USERS:
            yield name, x
        for key, member in inspect.getmembers(x, inspect.isroutine) if inspect.isclass(x) else ():
            public = not key.startswith("_") and key != "rv_op"  # rv_op is for PyMC
            if public and callable(member) and is_ours(member):
                yield f"{name}.{key}", member


PUBLIC = dict(public_callables())


def section(member, title):
    pattern = rf"^{title}\n-+\n(.*?)(?=^\w[\w ]*\n---|\Z)"
    found = re.search(pattern, inspect.getdoc(member) or "", re.M | re.S)
    return found[1] if found else ""


def described(member):
    """The names that head an entry of Parameters."""
    heads = re.findall(r"^(\S[^:\n]*)", section(member, "Parameters"), re.M)
    return {name for head in heads for name in re.findall(r"\w+", head)}


@pytest.mark.parametrize("name", PUBLIC)
def test_help_is_complete(name):
    member = PUBLIC[name]
    signature = inspect.signature(member)
    assert inspect.getdoc(member)
    assert described(member) == signature.parameters.keys() - {"self"}
    for parameter in signature.parameters.values():
        assert get_origin(parameter.annotation) is not Unpack
        if parameter.kind is parameter.VAR_KEYWORD and parameter.annotation is Any:
            assert "Forwarded to `arviz." in section(member, "Parameters")
    if not inspect.isclass(member):
        assert bool(section(member, "Returns")) == (signature.return_annotation is not None)


def test_shared_keywords_show_their_defaults():
    fitting = inspect.signature(bm.HMM(2).fit).parameters
    assert (fitting["draws"].default, fitting["chains"].default) == (1000, 4)
    assert repr(fitting["value"].default) == "..."
    assert inspect.signature(bm.Fit.smooth).parameters["draws"].default is None
    assert "evenly spaced" in section(bm.Fit.smooth, "Parameters")
    assert "evenly spaced draws" not in section(bm.HMM.fit, "Parameters")
