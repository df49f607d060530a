"""The authors' package mamba_ssm. All but `mamba1_reference` need a GPU."""

from importlib import import_module
from typing import Any

import torch

from mambacheck import Call, Implementation, Unsupported
from mambacheck._frameworks import Tensor, Tensors
from mambacheck.adapters._common import (
    expansion,
    has_rope_and_skip,
    loading,
    rope_fraction,
    titled,
)

__all__ = ["layer", "mamba1", "mamba1_reference", "mamba2", "mimo", "siso"]

_CHUNK = 64  # in MIMO, of tokens times the rank
_SMALLEST_TILE = 16


def _theirs(module: str, name: str) -> Any:
    """TileLang and the CuTe DSL are optional, so each part is imported as it is needed."""
    try:
        return getattr(import_module(f"mamba_ssm.{module}"), name)
    except ImportError as error:
        raise Unsupported(f"mamba_ssm cannot load {name}: {error}") from error


def _fits_tiles(call: Call) -> bool | str:
    sizes = call.sizes
    if any(size < _SMALLEST_TILE or size.bit_count() != 1 for size in (sizes.N, sizes.P)):
        return "N and P must be powers of two, from 16"
    return (sizes.S > 1 and sizes.S.bit_count() == 1) or "S must be a power of two, from 2"


def _fits_mimo(call: Call) -> bool | str:
    sizes = call.sizes
    if sizes.R not in (1, 2, 4, 8) or sizes.P not in (32, 64, 128) or sizes.N < 32:
        return "R must be 1, 2, 4 or 8, P 32, 64 or 128, and N at least 32"
    return _fits_tiles(call) if sizes.S * 2 in (sizes.N, sizes.N // 2) else "S must be N/4 or N/2"


def _siso_prefill(
    initial: Tensors | None = None, cu_seqlens: Tensor | None = None, **tensors: Tensor
) -> Any:
    return _theirs("ops.triton.mamba3.mamba3_siso_combined", "mamba3_siso_combined")(
        **tensors,
        Input_States=tuple(initial.values()) if initial else None,
        chunk_size=_CHUNK,
        return_final_states=True,
        cu_seqlens=cu_seqlens,
    )


def _siso_step(initial: Tensors, **tensors: Tensor) -> Any:
    step = _theirs("ops.triton.mamba3.mamba3_siso_step", "mamba3_siso_step")
    return step(**tensors, Input_States=tuple(initial.values()))


def _mimo_prefill(call: Call, cu_seqlens: Tensor | None = None, **tensors: Tensor) -> Any:
    return _theirs("ops.tilelang.mamba3.mamba3_mimo", "mamba3_mimo")(
        **{"D": None, "Z": None, "MIMO_Z": None, **tensors},
        chunk_size=_CHUNK // call.sizes.R,
        rotary_dim_divisor=call.sizes.N // call.sizes.S,
        dtype=tensors["V"].dtype,
        return_state=cu_seqlens is None,  # a packed row returns only its last V
        cu_seqlens=cu_seqlens,
    )


@loading
def _module(call: Call) -> Any:
    sizes = call.sizes
    if sizes.mimo:
        _theirs("ops.tilelang.mamba3.mamba3_mimo", "mamba3_mimo")
    return _theirs("modules.mamba3", "Mamba3")(
        sizes.d,
        d_state=sizes.N,
        expand=expansion(sizes),
        headdim=sizes.P,
        ngroups=sizes.G,
        rope_fraction=rope_fraction(sizes),
        is_outproj_norm=bool(sizes.outnorm),
        is_mimo=bool(sizes.mimo),
        mimo_rank=sizes.R,
        chunk_size=_CHUNK // sizes.R,
        layer_idx=0,
    )


def _layer_prefill(
    input: Tensor, call: Call, cu_seqlens: Tensor | None = None, **weights: Tensor
) -> Any:
    module = _module(call, weights)
    if cu_seqlens is not None:
        return module(input, cu_seqlens=cu_seqlens)
    cache = _theirs("utils.generation", "InferenceParams")(call.sizes.T, call.sizes.b)
    return module(input, inference_params=cache), cache.key_value_memory_dict[0]


def _layer_step(input: Tensor, call: Call, initial: Tensors, **weights: Tensor) -> Any:
    _theirs("ops.cute.mamba3.mamba3_step_fn", "mamba3_step_fn")
    module = _module(call, weights)
    cache = module.allocate_inference_cache(call.sizes.b, 1)
    for slot, state in zip(cache, initial.values(), strict=True):
        slot.copy_(state.reshape(slot.shape))
    return module.step(input, *cache)[0], cache


def _supports_layer(call: Call) -> bool | str:
    fits = _fits_mimo(call) if call.sizes.mimo else _fits_tiles(call)
    return has_rope_and_skip(call) if fits is True else fits


def _mamba1_adapter(name: str, device: str) -> Implementation:
    def forward(**tensors: Tensor) -> Any:
        scan = _theirs("ops.selective_scan_interface", name)
        if (
            device == "cuda"
            and _theirs("ops.selective_scan_interface", "selective_scan_cuda") is None
        ):
            raise Unsupported("mamba_ssm was installed without selective_scan_cuda")
        return scan(**tensors, delta_softplus=True, return_last_state=True)

    return Implementation(
        forward,
        name=titled("mamba-ssm", name),
        profile="mamba1",
        precision=("f32", "bf16"),
        framework="torch",
        device=device,
        supports=lambda call: not call.sizes.gradstate or "its last state has no gradient",
    )


def _mamba2_prefill(initial_states: Tensor | None = None, **tensors: Tensor) -> Any:
    return _theirs("ops.triton.ssd_combined", "mamba_chunk_scan_combined")(
        **tensors,
        chunk_size=_CHUNK,
        initial_states=initial_states,
        dt_softplus=True,
        return_final_states=True,
        state_dtype=torch.float32,
    )


def _on_gpu(name: str, **options: Any) -> Implementation:
    return Implementation(
        name=titled("mamba-ssm", name),
        framework="torch",
        device="cuda",
        precision="bf16",
        **options,
    )


siso = _on_gpu(
    "SISO kernels",
    profile="mamba3",
    forward=_siso_prefill,
    step=_siso_step,
    token_axis=False,
    supports=lambda call: "these kernels are SISO" if call.sizes.mimo else _fits_tiles(call),
)
mimo = _on_gpu(
    "MIMO kernel",
    profile="mamba3",
    forward=_mimo_prefill,
    supports=lambda call: _fits_mimo(call) if call.sizes.mimo else "this kernel is MIMO",
)
layer = _on_gpu(
    "Mamba3",
    # The two have the same version and parameters, but not the same decay.
    profile="mamba3"
    if hasattr(import_module("mamba_ssm.modules.mamba3"), "heavy_tail_activation")
    else "mamba3-2.3.2",
    forward=_layer_prefill,
    step=_layer_step,
    token_axis=False,
    supports=_supports_layer,
)
mamba2 = _on_gpu("mamba_chunk_scan_combined", profile="mamba2", forward=_mamba2_prefill)
mamba1 = _mamba1_adapter("selective_scan_fn", "cuda")
mamba1_reference = _mamba1_adapter("selective_scan_ref", "cpu")
