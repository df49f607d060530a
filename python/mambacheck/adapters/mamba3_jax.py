"""The mixer of the package mamba3-jax: SISO and MIMO, with its cache and its packed rows."""

import functools
import operator
from typing import Any

import jax
from flax import nnx
from mamba3_jax.modeling import Mamba3Config, Mamba3Mixer

from mambacheck import Call, Implementation
from mambacheck._frameworks import Tensor, Tensors
from mambacheck.adapters._common import expansion, has_rope_and_skip, rope_fraction, titled

__all__ = ["layer"]

_CHUNK = 16  # so that the cases cross several edges


def _config(call: Call) -> Any:
    sizes = call.sizes
    return Mamba3Config(
        hidden_size=sizes.d,
        state_size=sizes.N,
        head_dim=sizes.P,
        expand=expansion(sizes),
        ngroups=sizes.G,
        chunk_size=_CHUNK,
        rope_fraction=rope_fraction(sizes),
        is_mimo=bool(sizes.mimo),
        mimo_rank=sizes.R,
        is_outproj_norm=bool(sizes.outnorm),
        bcnorm_eps=call.eps,
    )


@functools.partial(jax.jit, static_argnums=0)
def _apply(config: Any, weights: Tensors, input: Tensor, cache: Any, offsets: Tensor) -> Any:
    mixer = nnx.eval_shape(lambda: Mamba3Mixer(config, 0, rngs=nnx.Rngs(0)))
    for name, weight in weights.items():
        if name.endswith("_proj.weight"):  # Flax stores [in, out]
            name, weight = name.replace(".weight", ".kernel"), weight.T
        operator.attrgetter(name)(mixer).set_value(weight)
    return mixer(input, cache, offsets)


def _supports(call: Call) -> bool | str:
    if call.sizes.n and call.sizes.resumed:
        return "a packed row has no cache"
    return has_rope_and_skip(call)


def _forward(
    input: Tensor,
    call: Call,
    initial: Tensors | None = None,
    cu_seqlens: Tensor | None = None,
    **weights: Tensor,
) -> Any:
    cache = None
    if initial is not None:
        angle, ssm, key, value = initial.values()
        cache = angle, ssm, key if call.sizes.mimo else key[:, None], value
    out, final = _apply(_config(call), weights, input, cache, cu_seqlens)
    return (out, final) if cu_seqlens is None else out


layer = Implementation(
    _forward,
    step=_forward,
    name=titled("mamba3-jax", "Mamba3Mixer"),
    profile="mamba3",
    precision=("f32", "bf16"),
    framework="jax",
    supports=_supports,
)
