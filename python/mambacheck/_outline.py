"""The shapes of a kernel's results. The executable is asked once, and not for each new length."""

from dataclasses import dataclass
from functools import lru_cache

from mambacheck._call import OFFSETS, Call, Shape, Spec, describe
from mambacheck._command import InputError

_ROWS, _TOKENS, _MEMBERS, _EDGES = "b", "T", "n", "n+1"  # the axes that vary from call to call

_described: dict[object, list[Call]] = {}  # by their settings and their tensors' names


@dataclass(frozen=True)
class Outline:
    call: Call  # which may have other lengths on the axes that vary
    results: dict[str, Shape]
    broadcasts: dict[str, Shape]


def _resized(spec: Spec, shape: Shape, lengths: dict[str, int]) -> Shape:
    return tuple(map(lengths.get, spec.axes, shape))


def _lengths(call: Call, shapes: dict[str, Shape]) -> dict[str, int] | None:
    """Those at which the call's inputs have these shapes, if there are any."""
    given = [(call.inputs[name], shape) for name, shape in shapes.items()]
    lengths = {
        axis: length
        for spec, shape in given
        for axis, length in zip(spec.axes, shape, strict=False)
        if axis in (_ROWS, _TOKENS, _EDGES) and length > 0
    }
    rows = lengths.get(_ROWS, 0)
    lengths[_MEMBERS] = lengths.get(_EDGES, 0) - 1 if OFFSETS in shapes else rows
    fits = all(_resized(spec, spec.shape, lengths) == shape for spec, shape in given)
    return lengths if fits and lengths[_MEMBERS] > 0 else None


@lru_cache(maxsize=1024)
def outline(
    names: tuple[str, ...],
    sizes: tuple[Shape, ...],
    profile: str,
    precision: str,
    groups: int | None,
) -> Outline:
    shapes = {name: tuple(shape) for name, shape in zip(names, sizes, strict=True)}
    known = _described.setdefault((names, profile, precision, groups), [])
    for call in known:
        if lengths := _lengths(call, shapes):
            break
    else:
        call, lengths = describe(shapes, profile, precision, groups), {}
        if unused := shapes.keys() - call.inputs.keys():
            named = ", ".join(sorted(unused))
            raise InputError(f"a {profile} {call.op} has no input named {named}")
        known.append(call)
    return Outline(
        call,
        {name: _resized(spec, spec.shape, lengths) for name, spec in call.results.items()},
        {
            name: _resized(spec, spec.broadcast_to, lengths)
            for name, spec in call.inputs.items()
            if spec.broadcast_to is not None
        },
    )
