"""The authors' Triton kernels for Mamba-3 SISO, Mamba-2 and Mamba-1's step, from mamba_ssm."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
from plugin import Tensors
from workloads import STATES, Workload

ARGUMENTS = ("Q", "K", "V", "ADT", "DT", "Trap", "Q_bias", "K_bias", "Angles", "D", "Z")


def tile(*sizes: int) -> dict[str, int]:
    return {f"BLOCK_SIZE_{axis}": size for axis, size in zip("MNK", sizes, strict=True)}


# What their autotuner picks on an H100 for the published models: block sizes, warps, stages and
# register limit.
H100_WINNERS: dict[tuple[str, str], tuple[dict[str, int], int, int, int | None]] = {
    ("mamba3.mamba3_siso_fwd", "mamba3_siso_fwd_kernel"): ({}, 4, 2, 256),
    ("mamba3.angle_dt", "angle_dt_fwd_kernel"): ({}, 2, 2, None),
    ("mamba3.mamba3_siso_step", "mamba3_siso_step_kernel"): ({}, 2, 1, None),
    ("ssd_chunk_state", "_chunk_cumsum_fwd_kernel"): ({"BLOCK_SIZE_H": 2}, 4, 3, None),
    ("ssd_chunk_state", "_chunk_state_fwd_kernel"): (tile(64, 128, 32), 4, 4, None),
    ("ssd_state_passing", "_state_passing_fwd_kernel"): ({"BLOCK_SIZE": 2048}, 4, 3, None),
    ("ssd_bmm", "_bmm_chunk_fwd_kernel"): (tile(128, 64, 32), 4, 4, None),
    ("ssd_chunk_scan", "_chunk_scan_fwd_kernel"): (tile(32, 64, 32), 2, 5, None),
}
MAMBA2_CHUNK = 256  # their default, and faster than 64 or 128


def installed() -> bool:
    return find_spec("mamba_ssm") is not None


def lookup(module: str, name: str) -> Any:
    return getattr(import_module(f"mamba_ssm.ops.triton.{module}"), name)


def pin_configurations() -> None:
    """Skips their autotuning, which takes over a minute for each shape."""
    config = import_module("triton").Config
    for kernel, (blocks, warps, stages, registers) in H100_WINNERS.items():
        lookup(*kernel).configs = [
            config(blocks, num_warps=warps, num_stages=stages, maxnreg=registers)
        ]


def serves(w: Workload) -> bool:
    usual = w.op == "scan" and w.R == 1 and w.dtype == torch.bfloat16 and w.path != "recurrent"
    return usual and (w.profile != "mamba1" or w.path == "step")


def bind(w: Workload, inputs: Tensors) -> Callable[[], Tensors]:
    """Returns a function that makes their call, and gives its output."""
    if w.profile == "mamba3":
        return bind_mamba3(w, inputs)
    if w.profile == "mamba1":
        return bind_mamba1_step(inputs)
    return bind_mamba2_step(w, inputs) if w.path == "step" else bind_mamba2(w, inputs)


def bind_mamba1_step(inputs: Tensors) -> Callable[[], Tensors]:
    step = lookup("selective_state_update", "selective_state_update")
    state = inputs["initial_state"].clone()
    u, delta, z, keys, queries = (inputs[name][..., 0] for name in ("u", "delta", "z", "B", "C"))
    tensors = (u, delta, inputs["A"], keys, queries, inputs["D"], z, inputs["delta_bias"])
    return lambda: {"out": step(state, *tensors, dt_softplus=True)[..., None]}


def bind_mamba2(w: Workload, inputs: Tensors) -> Callable[[], Tensors]:
    scan = lookup("ssd_combined", "mamba_chunk_scan_combined")
    tensors = {name: tensor for name, tensor in inputs.items() if name != "cu_seqlens"}
    if w.packed:
        members = torch.repeat_interleave(inputs["cu_seqlens"].diff())
        tensors["seq_idx"] = members[None].int()
    return lambda: {"out": scan(**tensors, chunk_size=MAMBA2_CHUNK, dt_softplus=True)}


def bind_mamba2_step(w: Workload, inputs: Tensors) -> Callable[[], Tensors]:
    """Their kernel has a fast path for operands that repeat along P by a stride of 0."""
    step = lookup("selective_state_update", "selective_state_update")
    state = inputs["initial_states"].clone()
    tensors = {
        **{name: inputs[name][:, 0] for name in "xzBC"},
        **{name: inputs[name][:, None].expand(-1, w.P) for name in ("D", "dt_bias")},
        "dt": inputs["dt"][:, 0, :, None].expand(-1, -1, w.P),
        "A": inputs["A"][:, None, None].expand(-1, w.P, w.N),
    }
    return lambda: {"out": step(state, **tensors, dt_softplus=True)[:, None]}


def bind_mamba3(w: Workload, inputs: Tensors) -> Callable[[], Tensors]:
    state = tuple(inputs[f"Input_{name}_State"] for name in STATES) if w.has_state else None
    if w.path == "step":
        step = lookup("mamba3.mamba3_siso_step", "mamba3_siso_step")
        # Their wrapper would copy the broadcast angles on every call.
        token = [
            inputs[name].squeeze(2 if name in ("ADT", "DT", "Trap") else 1).contiguous()
            if inputs[name].ndim > 2
            else inputs[name]
            for name in ARGUMENTS
        ]
        return lambda: {"out": step(*token, Input_States=state)[0][:, None]}

    prefill = lookup("mamba3.mamba3_siso_combined", "mamba3_siso_combined")

    def run() -> Tensors:
        result = prefill(
            *(inputs[name] for name in ARGUMENTS),
            Input_States=state,
            return_final_states=w.has_state,
            cu_seqlens=inputs.get("cu_seqlens"),
        )
        return {"out": result[0] if w.has_state else result}

    return run
