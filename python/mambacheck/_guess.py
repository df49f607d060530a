"""Tells from a function's code which framework's tensors it expects."""

import functools
import inspect
import re
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

_PACKAGES = {"torch": "torch", "triton": "torch", "jax": "jax", "jaxlib": "jax", "flax": "jax"}
_DEPTH = 4  # of functions that call other functions


def _package(value: object) -> str:
    if isinstance(value, ModuleType):
        return value.__name__.partition(".")[0]
    owner = value if isinstance(value, type | FunctionType) else type(value)
    homes = [str(kind.__module__).partition(".")[0] for kind in getattr(owner, "__mro__", [owner])]
    return next((home for home in homes if home in _PACKAGES), homes[0])


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _mentioned(value: Any) -> list[object]:
    """The objects that this one wraps, or that its code refers to."""
    if isinstance(value, functools.partial):
        return [value.func]
    if inspect.ismethod(value):
        return [value.__self__, value.__func__]
    if not isinstance(value, FunctionType):
        return [value.__wrapped__] if callable(value) and hasattr(value, "__wrapped__") else []
    scope = {**value.__globals__, **inspect.getclosurevars(value).nonlocals}
    names = [*_names(value.__code__), *value.__code__.co_freevars]
    names += re.findall(r"\w+", str(value.__annotations__))
    # A name that is not in scope may be imported inside the function.
    return [scope.get(name, ModuleType(name)) for name in names]


def guess_framework(functions: list[Callable[..., Any]]) -> str:
    """The first that the functions mention, or those that they call.

    Code that only uses its tensors' methods mentions none, and then its file's imports decide.
    """
    level: list[object] = list(functions)
    seen: list[str] = []
    for _ in range(_DEPTH):
        seen += map(_package, level)
        level = [
            inner for value in level if _package(value) != "numpy" for inner in _mentioned(value)
        ]
        if any(package in _PACKAGES for package in seen):
            break
    if "numpy" not in seen:
        for function in functions:
            seen += map(_package, list(getattr(function, "__globals__", {}).values()))
    return next((_PACKAGES[package] for package in seen if package in _PACKAGES), "numpy")
