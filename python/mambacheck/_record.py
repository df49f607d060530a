"""mambacheck.record(): saves a live call for `verify`."""

import functools
import inspect
import os
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

from mambacheck._call import Call, describe
from mambacheck._command import FilePath
from mambacheck._files import require_replaceable, save
from mambacheck._frameworks import Array, is_tensor, is_torch_module, to_numpy
from mambacheck._function import WrongResult, named_results

Target = TypeVar("Target", bound=Callable[..., Any])

_NUMBER = "{}"


def _snapshot(arguments: Mapping[str, object]) -> dict[str, Array]:
    """Taken before the call, which may overwrite its states."""
    return {name: to_numpy(each).copy() for name, each in arguments.items() if is_tensor(each)}


def _tensor_name(parameter: str, all_parameters: Mapping[str, object]) -> str:
    """in_proj_weight is in_proj.weight, and so for its bias. But dt_bias is itself."""
    stem, _, last = parameter.rpartition("_")
    dotted = last in ("weight", "bias") and f"{stem}_weight" in all_parameters
    return f"{stem}.{last}" if dotted else parameter


def _named_inputs(
    bound: inspect.BoundArguments, names: Mapping[str, str | tuple[str, ...]]
) -> dict[str, object]:
    inputs: dict[str, object] = {}
    for parameter, value in bound.arguments.items():
        # Such as **weights, or a dict of states.
        for key, each in (value if isinstance(value, Mapping) else {parameter: value}).items():
            name = names.get(key) or _tensor_name(key, bound.arguments)
            if isinstance(name, str):
                inputs[name] = each
            elif each is not None:
                inputs.update(zip(name, each, strict=True))
    return inputs


def _results(returned: Any, call: Call) -> dict[str, Any]:
    try:
        return named_results(returned, call)
    except WrongResult:
        if not isinstance(returned, tuple):
            raise
        return named_results(returned[0], call)  # the rest is a state of its own design


def record(
    target: Target,
    file: FilePath,
    *,
    profile: str,
    precision: str,
    path: str = "parallel",
    eps: float | None = None,
    groups: int | None = None,
    names: Mapping[str, str | tuple[str, ...]] | None = None,
    calls: int = 1,
) -> Target:
    """Returns a function like `target` that saves its first `calls` calls.

    With several, `{}` in the file's name becomes the call's number. `names` maps the function's
    parameters to the profile's tensors, and a tuple of states to a tuple of names. A PyTorch layer
    is given a hook, and returned itself; its `input` and its weights are saved.
    """
    pattern = os.fspath(file)
    if calls > 1 and _NUMBER not in pattern:
        raise ValueError(f"to record {calls} calls, put {_NUMBER} in the file's name")
    files = [pattern.replace(_NUMBER, str(number)) for number in range(calls)]
    for each in files:
        require_replaceable(each)
    if is_torch_module(target) and groups is None:
        from mambacheck._torch_layer import groups_of

        groups = groups_of(target)

    def write(inputs: dict[str, Array], returned: object) -> None:
        call = describe(
            {name: each.shape for name, each in inputs.items()}, profile, precision, groups
        )
        tensors = inputs | _results(returned, call)
        save(
            files.pop(0),
            tensors,
            profile=profile,
            precision=precision,
            path=path,
            eps=eps,
            groups=groups,
        )

    if is_torch_module(target):

        def hook(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any], returned: Any) -> None:
            given = next(each for each in (*args, *kwargs.values()) if is_tensor(each))
            offsets = {"cu_seqlens": kwargs.get("cu_seqlens")}
            write(_snapshot({"input": given, **offsets, **module.state_dict()}), returned)
            if not files:
                handle.remove()

        handle = cast(Any, target).register_forward_hook(hook, with_kwargs=True)
        return target

    signature = inspect.signature(target)

    @functools.wraps(target)
    def recording(*args: Any, **kwargs: Any) -> Any:
        if not files:
            return target(*args, **kwargs)
        inputs = _snapshot(_named_inputs(signature.bind(*args, **kwargs), names or {}))
        returned = target(*args, **kwargs)
        write(inputs, returned)
        return returned

    return cast(Target, recording)
