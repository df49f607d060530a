"""A PyTorch module whose parameters have a profile's names, as an implementation of its layer."""

import copy
from collections.abc import Mapping
from typing import Any

from mambacheck._call import OFFSETS, Call, describe
from mambacheck._command import InputError
from mambacheck._frameworks import Tensor
from mambacheck._implementation import Options


def load_weights(module: Any, weights: Mapping[str, Tensor]) -> Any:
    """The module takes the tensors themselves, with their types and their device."""
    module.load_state_dict(weights, assign=True)
    return module


def groups_of(module: Any) -> int | None:
    """Shapes do not tell them in a mamba2 layer."""
    groups = getattr(module, "ngroups", None) or getattr(module, "n_groups", None)
    return groups if isinstance(groups, int) else None


def layer_options(original: Any, profiles: tuple[str, ...]) -> Options:
    if len(profiles) != 1:
        raise InputError("a PyTorch module needs one profile, such as profile='mamba3'")
    module = copy.deepcopy(original).eval()  # the user's weights are left alone
    shapes = {name: tuple(tensor.shape) for name, tensor in module.state_dict().items()}
    if len(shapes.get("in_proj.weight", ())) != 2:
        raise InputError(
            "the module has no in_proj.weight; wrap it in a function that loads the weights "
            f"which `mambacheck tensors --profile {profiles[0]} --op layer` lists"
        )
    width = shapes["in_proj.weight"][1]
    usual = describe({**shapes, "input": (1, 1, width)}, profiles[0], groups=groups_of(module))
    if strangers := shapes.keys() - usual.inputs.keys():
        raise InputError(f"{profiles[0]} has no weight named {', '.join(sorted(strangers))}")

    def supports(call: Call) -> bool | str:
        others = {"input", OFFSETS, *call.given_states}
        weights = {name: spec.shape for name, spec in call.inputs.items() if name not in others}
        return weights == shapes or "the module's weights have other names or shapes"

    def forward(input: Tensor, **weights: Tensor) -> Tensor:
        result = load_weights(module, weights)(input)
        return result[0] if isinstance(result, tuple) else result

    words = [word for word in repr(usual.sizes).split(",") if word not in ("b1", "T1")]
    lengths = {word.rstrip("0123456789"): word[-1].isdigit() for word in words}
    return {
        "name": type(original).__name__,
        "framework": "torch",
        "device": str(next(original.parameters()).device),
        "sizes": {
            name: usual.sizes[name] if is_length else True for name, is_length in lengths.items()
        },
        "supports": supports,
        "forward": forward,
    }
