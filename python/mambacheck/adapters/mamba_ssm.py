"""The authors' package mamba_ssm. All but `mamba1_reference` need a GPU."""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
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
from mambacheck.adapters._triton import Launch, autotuners, pinned

__all__ = ["layer", "mamba1", "mamba1_reference", "mamba2", "mimo", "siso"]

_CHUNK = 64  # in MIMO, of tokens times the rank
_SMALLEST_TILE = 16

# What their autotuner picks on an H100 for the published models. Other GPUs get one stage, as the
# authors report that more corrupt the prefill on Blackwell.
_ON_HOPPER: dict[str, Launch] = {
    "mamba3_siso_fwd_kernel": (4, 2, 256),
    "angle_dt_fwd_kernel": (2, 2, None),
    "mamba3_siso_step_kernel": (2, 1, None),
}


def _theirs(module: str, name: str) -> Any:
    """TileLang and the CuTe DSL are optional, so each part is imported as it is needed."""
    try:
        return getattr(import_module(f"mamba_ssm.{module}"), name)
    except ImportError as error:
        raise Unsupported(f"mamba_ssm cannot load {name}: {error}") from error


@functools.cache
def _autotuners() -> dict[Any, str]:
    for module in (
        "modules.mamba3",
        "ops.triton.mamba3.mamba3_siso_step",
        "ops.triton.ssd_combined",
    ):
        import_module(f"mamba_ssm.{module}")
    return autotuners("mamba_ssm")


def _without_autotuning() -> AbstractContextManager[None]:
    return pinned(_autotuners(), _ON_HOPPER if torch.cuda.get_device_capability()[0] == 9 else {})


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
    if _theirs("modules.mamba3", "mamba3_step_fn") is None:  # this raises, and says why
        _theirs("ops.cute.mamba3.mamba3_step_fn", "mamba3_step_fn")
    module = _module(call, weights)
    cache = module.allocate_inference_cache(call.sizes.b, 1)
    for slot, state in zip(cache, initial.values(), strict=True):
        slot.copy_(state.reshape(slot.shape))
    return module.step(input, *cache)[0], cache


def _supports_layer(call: Call) -> bool | str:
    fits = _fits_mimo(call) if call.sizes.mimo else _fits_tiles(call)
    return has_rope_and_skip(call) if fits is True else fits


def _update(state: Tensor, **tensors: Tensor) -> Tensor:
    """The step of Mamba-1 and -2. It raises a TypeError without D or dt_bias, so they are zeros."""
    zeros = state.new_zeros(state.shape[1], 1).expand(state.shape[1:3])
    update = _theirs("ops.triton.selective_state_update", "selective_state_update")
    return update(state, **{"D": zeros, "dt_bias": zeros, **tensors}, dt_softplus=True)


def _mamba1_prefill(name: str) -> Callable[..., Any]:
    def forward(**tensors: Tensor) -> Any:
        scan = _theirs("ops.selective_scan_interface", name)
        if tensors["u"].is_cuda and not _theirs(
            "ops.selective_scan_interface", "selective_scan_cuda"
        ):
            raise Unsupported("mamba_ssm was installed without selective_scan_cuda")
        return scan(**tensors, delta_softplus=True, return_last_state=True)

    return forward


def _mamba1_step(initial_state: Tensor, groups: int, B: Tensor, C: Tensor, **rest: Tensor) -> Any:
    """Each group is one head."""
    names = {"u": "x", "delta": "dt", "delta_bias": "dt_bias"}
    split = {
        names.get(name, name): tensor.unflatten(int(name in ("u", "delta", "z")), (groups, -1))
        for name, tensor in rest.items()
    }
    out = _update(initial_state.unflatten(1, (groups, -1)), B=B, C=C, **split)
    return out.flatten(1), initial_state


def _mamba2_prefill(
    call: Call,
    initial_states: Tensor | None = None,
    cu_seqlens: Tensor | None = None,
    **tensors: Tensor,
) -> Any:
    scan = functools.partial(
        _theirs("ops.triton.ssd_combined", "mamba_chunk_scan_combined"),
        **tensors,
        chunk_size=_CHUNK,
        dt_softplus=True,
        state_dtype=torch.float32,
    )
    if cu_seqlens is None:
        return scan(initial_states=initial_states, return_final_states=True)
    members = torch.repeat_interleave(cu_seqlens.diff())[None].int()
    return scan(seq_idx=members, cu_seqlens=cu_seqlens, return_varlen_states=not call.is_backward)


def _mamba2_step(initial_states: Tensor, x: Tensor, A: Tensor, **rest: Tensor) -> Any:
    """As in their layer, what a head shares is expanded over its channels."""
    shapes = {"dt": x.shape, "dt_bias": x.shape[1:], "D": x.shape[1:]}
    for name in shapes.keys() & rest.keys():
        if rest[name].ndim < len(shapes[name]):
            rest[name] = rest[name][..., None].expand(shapes[name])
    A = A[:, None, None].expand(initial_states.shape[1:])
    return _update(initial_states, x=x, A=A, **rest), initial_states


def _supports_mamba1(call: Call) -> bool | str:
    return not call.sizes.gradstate or "its last state has no gradient"


def _supports_mamba2(call: Call) -> bool | str:
    if call.sizes.n and (call.sizes.resumed or call.sizes.gradstate):
        return "a packed row takes no states, and no gradients on them"
    return True


def _on_gpu(name: str, **options: Any) -> Implementation:
    defaults: dict[str, Any] = {"framework": "torch", "device": "cuda", "precision": "bf16"}
    return Implementation(
        name=titled("mamba-ssm", name),
        context=_without_autotuning,
        token_axis=False,
        **(defaults | options),
    )


siso = _on_gpu(
    "SISO kernels",
    profile="mamba3",
    forward=_siso_prefill,
    step=_siso_step,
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
    supports=_supports_layer,
)
mamba2 = _on_gpu(
    "Mamba-2 kernels",
    profile="mamba2",
    forward=_mamba2_prefill,
    step=_mamba2_step,
    supports=_supports_mamba2,
)
mamba1 = _on_gpu(
    "Mamba-1 kernels",
    profile="mamba1",
    precision=("f32", "bf16"),
    forward=_mamba1_prefill("selective_scan_fn"),
    step=_mamba1_step,
    supports=_supports_mamba1,
)
mamba1_reference = Implementation(
    _mamba1_prefill("selective_scan_ref"),
    name=titled("mamba-ssm", "selective_scan_ref"),
    profile="mamba1",
    precision=("f32", "bf16"),
    framework="torch",
    supports=_supports_mamba1,
)
