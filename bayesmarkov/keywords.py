"""Help that lists every keyword, from descriptions that are each written once."""

import inspect
import re
from collections.abc import Callable, Mapping
from typing import Unpack, get_args, get_origin

_COMMON = """
Parameters
----------
random_seed : int or Generator, optional
    The same seed gives the same draws.
progressbar : bool
    Whether work that lasts more than a moment shows its progress.
"""


class _LeftOut:
    """The default shown for a keyword that has none, since None may mean something else."""

    def __repr__(self) -> str:
        return "..."


def documented[T](
    *sources: object, defaults: Mapping[str, object] | None = None
) -> Callable[[T], T]:
    """Complete the help of a function, or of each public method of a class. Calls are unchanged.

    In the signature, ``**keywords: Unpack[Keywords]`` gives way to the names in that TypedDict.
    A parameter that the docstring leaves out is described from the first of these that has it:
    the TypedDict and its bases, `sources`, and `_COMMON`.

    Parameters
    ----------
    *sources : str, function or class
        Text or docstrings with a numpydoc Parameters section.
    defaults : mapping, optional
        The defaults to show for the TypedDict's keywords.
    """

    def decorate(target: T) -> T:
        if not isinstance(target, type):
            members = [target]
        else:
            members = [x for name, x in vars(target).items() if not name.startswith("_")]
        for member in members:
            if inspect.isfunction(function := getattr(member, "__func__", member)):
                _complete(function, sources, defaults or {})
        return target

    return decorate


def _complete(
    function: Callable, sources: tuple[object, ...], defaults: Mapping[str, object]
) -> None:
    signature = inspect.signature(function)
    parameters = dict(signature.parameters)
    for name, parameter in signature.parameters.items():
        if get_origin(parameter.annotation) is Unpack:
            [keywords] = get_args(parameters.pop(name).annotation)
            sources = (*_with_bases(keywords), *sources)
            for key, kind in keywords.__annotations__.items():
                default = defaults.get(key, _LeftOut())
                parameters[key] = inspect.Parameter(
                    key, parameter.KEYWORD_ONLY, default=default, annotation=kind
                )
            vars(function)["__signature__"] = signature.replace(parameters=[*parameters.values()])

    known: dict[str, str] = {}
    for source in (function, *sources, _COMMON):
        known = _entries(source) | known
    if entries := dict.fromkeys(known[name] for name in parameters if name in known):
        summary, sections = _sections(function)
        sections.pop("Parameters", None)
        sections = {"Parameters": "\n".join(entries)} | sections
        titled = (f"{title}\n{'-' * len(title)}\n{text}" for title, text in sections.items())
        function.__doc__ = "\n\n".join([summary, *titled])


def _with_bases(keywords: object) -> list[object]:
    bases = getattr(keywords, "__orig_bases__", ())
    return [keywords, *(x for base in bases for x in _with_bases(base))]


def _sections(source: object) -> tuple[str, dict[str, str]]:
    """The opening text of a numpydoc docstring, and its sections by title."""
    text = inspect.cleandoc(source if isinstance(source, str) else source.__doc__ or "")
    summary, *rest = (x.strip() for x in re.split(r"(?m)^(\w[\w ]*)\n-{3,}$", text))
    return summary, dict(zip(rest[::2], rest[1::2], strict=True))


def _entries(source: object) -> dict[str, str]:
    """Each parameter's entry, by name. An entry such as ``draws, chains : int`` serves both."""
    entries = re.split(r"\n(?=\S)", _sections(source)[1].get("Parameters", ""))
    return {name: x for x in entries for name in re.findall(r"\w+", re.split(r"[:\n]", x)[0])}
