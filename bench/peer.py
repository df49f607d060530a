"""The authors' Triton SISO kernels, from an installed mamba_ssm."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
from plugin import Tensors
from workloads import STATES, Workload

ARGUMENTS = ("Q", "K", "V", "ADT", "DT", "Trap", "Q_bias", "K_bias", "Angles", "D", "Z")

# What their autotuner picks on an H100 for the published models: warps, stages, register limit.
H100_WINNERS = {
    ("mamba3_siso_fwd", "mamba3_siso_fwd_kernel"): (4, 2, 256),
    ("angle_dt", "angle_dt_fwd_kernel"): (2, 2, None),
    ("mamba3_siso_step", "mamba3_siso_step_kernel"): (2, 1, None),
}


def installed() -> bool:
    return find_spec("mamba_ssm") is not None


def lookup(module: str, name: str) -> Any:
    return getattr(import_module(f"mamba_ssm.ops.triton.mamba3.{module}"), name)


def pin_configurations() -> None:
    """Skips their autotuning, which takes over a minute for each shape."""
    config = import_module("triton").Config
    for kernel, (warps, stages, registers) in H100_WINNERS.items():
        lookup(*kernel).configs = [
            config({}, num_warps=warps, num_stages=stages, maxnreg=registers)
        ]


def serves(w: Workload) -> bool:
    return w.op == "scan" and w.R == 1 and w.dtype == torch.bfloat16 and w.path != "recurrent"


def bind(w: Workload, inputs: Tensors) -> Callable[[], Tensors]:
    """Returns a function that makes their call, and gives its output."""
    state = tuple(inputs[f"Input_{name}_State"] for name in STATES) if w.has_state else None
    if w.path == "step":
        step = lookup("mamba3_siso_step", "mamba3_siso_step")
        # Their wrapper would copy the broadcast angles on every call.
        token = [
            inputs[name].squeeze(2 if name in ("ADT", "DT", "Trap") else 1).contiguous()
            if inputs[name].ndim > 2
            else inputs[name]
            for name in ARGUMENTS
        ]
        return lambda: {"out": step(*token, Input_States=state)[0][:, None]}

    prefill = lookup("mamba3_siso_combined", "mamba3_siso_combined")

    def run() -> Tensors:
        result = prefill(
            *(inputs[name] for name in ARGUMENTS),
            Input_States=state,
            return_final_states=w.has_state,
            cu_seqlens=inputs.get("cu_seqlens"),
        )
        return {"out": result[0] if w.has_state else result}

    return run
