"""Calls a user's function with the tensors that its signature asks for, and names its results."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from mambacheck._call import OFFSETS, Call, Spec, Unsupported
from mambacheck._command import InputError
from mambacheck._frameworks import Tensor, Tensors, is_tensor

STATE = "state"  # a state of the implementation's own design
INITIAL = "initial"  # the profile's input states, as a dict

_SETTINGS: dict[str, Callable[[Call], object]] = {
    "call": lambda call: call,
    "eps": lambda call: call.eps,
    "groups": lambda call: call.sizes.G,
}


class WrongResult(Exception):
    """What the function returned cannot be read as results."""


def parameter_name(tensor: str) -> str:
    return tensor.replace(".", "_")


class Function:
    def __init__(self, label: str, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise InputError(f"{label} is a {type(function).__name__}; expected a function")
        self.label = label
        self.function = function
        try:
            parameters = inspect.signature(function).parameters.values()
        except ValueError as error:
            raise InputError(
                f"{label} has no signature; wrap it in a function that names its tensors"
            ) from error
        kind = inspect.Parameter
        named = [p for p in parameters if p.kind not in (kind.VAR_POSITIONAL, kind.VAR_KEYWORD)]
        self.names = {p.name for p in named}
        self._required = [p.name for p in named if p.default is p.empty]
        self._positional = [p for p in named if p.kind is kind.POSITIONAL_ONLY]
        self._takes_the_rest = any(p.kind is kind.VAR_KEYWORD for p in parameters)

    def require(self, call: Call, tensors: list[str], *, own_state: bool) -> None:
        """Raises Unsupported unless the function can take these tensors, and needs no others."""
        offered = {*map(parameter_name, tensors), *_SETTINGS, STATE, INITIAL}
        offered |= {spec.name for spec in call.states.values()}
        if missing := [name for name in self._required if name not in offered]:
            raise Unsupported(
                f"{self.label}() needs {', '.join(missing)}, which this {call.profile} {call.op} "
                f"lacks; `mambacheck tensors` lists the names"
            )
        if own_state and STATE not in self.names:
            raise Unsupported(f"{self.label}() takes no state, and there is no resume()")
        for name in tensors:
            if name in call.given_states:
                if name not in self.names and INITIAL not in self.names:
                    raise Unsupported(f"{self.label}() takes none of the profile's input states")
            # Code that passes **weights on does not mean that it can pack.
            elif parameter_name(name) not in self.names and (
                name == OFFSETS or not self._takes_the_rest
            ):
                raise Unsupported(f"{self.label}() takes no {parameter_name(name)}")

    def __call__(
        self, call: Call, tensors: Tensors, state: object, zeros: Callable[[Spec], Tensor]
    ) -> object:
        arguments: dict[str, Any] = {
            name: setting(call) for name, setting in _SETTINGS.items() if name in self.names
        }
        for name, tensor in tensors.items():
            if parameter_name(name) in self.names:
                arguments[parameter_name(name)] = tensor
            elif name not in call.given_states:
                arguments[name] = tensor
        # At the start of a sequence, a state with no default is zero.
        initial = {
            spec.name: tensors[spec.name] if spec.name in tensors else zeros(spec)
            for spec in call.states.values()
            if spec.name in tensors or spec.name in self._required or INITIAL in self._required
        }
        arguments |= {name: tensor for name, tensor in initial.items() if name in self.names}
        if initial and INITIAL in self.names:
            arguments[INITIAL] = initial
        if STATE in self.names and (state is not None or STATE in self._required):
            arguments[STATE] = state
        leading = [arguments.pop(p.name, p.default) for p in self._positional]
        return self.function(*leading, **arguments)


def named_results(returned: object, call: Call, *, backward: bool = False) -> Tensors:
    """From a dict, from `out` alone, or from `out` and the final states in the profile's order."""
    if isinstance(returned, Mapping):
        results = dict(returned)
    elif backward:
        raise WrongResult("backward() must return a dict of grad_<input>")
    elif isinstance(returned, tuple | list) and returned:
        out, *rest = returned
        states: Any = rest[0] if len(rest) == 1 and not is_tensor(rest[0]) else rest
        if isinstance(states, Mapping):
            results = {"out": out, **states}
        elif not states:
            results = {"out": out}
        elif len(states) == len(call.states):
            results = {"out": out, **dict(zip(call.states, states, strict=True))}
        else:
            raise WrongResult(
                f"it returned {len(states)} states; expected {', '.join(call.states)}. "
                "For a state of your own design, take a parameter named 'state'"
            )
    else:
        results = {"out": returned}
    results = {
        name: tensor for name, tensor in results.items() if tensor is not None or name == "out"
    }
    for name, tensor in results.items():
        if not is_tensor(tensor):
            raise WrongResult(f"it returned a {type(tensor).__name__} as '{name}', not a tensor")
    return results


def with_shape(tensor: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Axes of length 1 may be left out or added, as for the one token of a step."""
    given = tuple(tensor.shape)
    same = [size for size in given if size != 1] == [size for size in shape if size != 1]
    return tensor.reshape(shape) if same and len(given) != len(shape) else tensor
