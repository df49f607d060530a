"""The layer of the package mamba3-ssm, whose decay uses the softplus of release 2.3.2."""

from typing import Any
from unittest.mock import patch

import torch

from mambacheck import Call, Implementation
from mambacheck._frameworks import Tensor
from mambacheck.adapters._common import (
    expansion,
    has_rope_and_skip,
    loading,
    rope_fraction,
    titled,
)

__all__ = ["layer"]

# It scripts two functions as it is imported, which recent releases of PyTorch no longer do.
with patch.object(torch.jit, "script", getattr(torch.jit, "script", lambda f: f), create=True):
    from mamba3_ssm import Mamba3


@loading
def _build(call: Call) -> Any:
    sizes = call.sizes
    return Mamba3(
        sizes.d,
        d_state=sizes.N,
        expand=expansion(sizes),
        headdim=sizes.P,
        ngroups=sizes.G,
        rope_fraction=rope_fraction(sizes),
    )


def _supports(call: Call) -> bool | str:
    if call.sizes.mimo or call.sizes.outnorm:
        return "it has no output norm, and its MIMO is another model, with no mimo_z"
    if call.sizes.G not in (1, call.sizes.H):
        return "G must be 1 or H"
    return has_rope_and_skip(call)


def _forward(input: Tensor, call: Call, **weights: Tensor) -> Tensor:
    return _build(call, weights)(input)


def _step(input: Tensor, state: Any, call: Call, **weights: Tensor) -> tuple[Tensor, Any]:
    module = _build(call, weights)
    out, *state = module.step(input, *(state or module.allocate_inference_cache(len(input))))
    return out, state


layer = Implementation(
    _forward,
    step=_step,
    token_axis=False,
    name=titled("mamba3-ssm", "Mamba3"),
    profile="mamba3-2.3.2",
    precision="f32",
    framework="torch",
    supports=_supports,
)
