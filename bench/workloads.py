"""The calls that are timed, and their tensors."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any

import torch
from plugin import Tensors

STATES = ("Angle", "SSM", "K", "V")
TAPS = 4  # of the convolution
PENDING_ROWS = 8


@dataclass(frozen=True)
class Workload:
    """The defaults are those of the published models."""

    b: int
    T: int
    profile: str = "mamba3"
    op: str = "scan"
    path: str = "parallel"
    dtype: torch.dtype = torch.bfloat16
    H: int = 32
    G: int = 1
    N: int = 128
    P: int = 64
    S: int = 32
    R: int = 1  # above 1, MIMO
    head_angles: bool = False
    resumed: bool = False
    deferred: bool = False  # steps keep their writes pending
    packed: str = ""  # "equal" or "ragged": the b sequences share one row
    channels_last: bool = (
        False  # Mamba-1's scan gets views, as from a layer. It has H * P channels.
    )

    def __str__(self) -> str:
        changes = [
            f"{field.name}={getattr(self, field.name)}".replace("torch.", "")
            for field in fields(self)[2:]
            if getattr(self, field.name) != field.default
        ]
        return " ".join([f"{self.b}x{self.T}", *changes])

    @property
    def has_state(self) -> bool:
        return self.resumed or self.path == "step"

    @property
    def tokens(self) -> tuple[int, int]:
        return (1, self.b * self.T) if self.packed else (self.b, self.T)


USUAL = Workload(8, 2048)
STEP = Workload(128, 1, path="step")
MAMBA2 = replace(USUAL, profile="mamba2")
MAMBA1 = replace(USUAL, profile="mamba1", N=16)
MAMBA1_STEP = replace(STEP, profile="mamba1", N=16)
SIZES = ((8, 2048), (32, 2048), (128, 512), (1, 512), (1, 2048), (1, 16384))
MIXER_CALLS: tuple[dict[str, Any], ...] = (
    {},
    {"b": 1},
    {"dtype": torch.float32},
    {"b": 1, "T": 1, "path": "step"},
    {"b": 128, "T": 1, "path": "step"},
)
GROUPS = {
    "prefill": [Workload(b, T) for b, T in SIZES],
    "step": [replace(STEP, b=b, R=R) for R in (1, 4) for b in (128, 512)],
    "deferred": [replace(STEP, b=b, deferred=True) for b in (128, 512)],
    "variants": [
        replace(USUAL, resumed=True),
        replace(USUAL, packed="equal"),
        replace(USUAL, packed="ragged"),
        Workload(128, 512, packed="ragged"),
        replace(USUAL, R=4),
    ],
    "shapes": [
        replace(USUAL, H=24),
        replace(USUAL, H=64),
        replace(USUAL, N=64, S=16),
        replace(USUAL, P=32),
        replace(USUAL, P=128),
        replace(USUAL, G=8),
        replace(USUAL, S=64),
        replace(USUAL, head_angles=True),
        replace(USUAL, T=2345),
        Workload(1, 100_000),
    ],
    "paths": [
        replace(USUAL, dtype=torch.float16),
        replace(USUAL, dtype=torch.float32),
        replace(USUAL, path="recurrent"),
        replace(USUAL, path="recurrent", dtype=torch.float32),
        replace(STEP, dtype=torch.float32),
        replace(USUAL, op="layer"),
        replace(USUAL, op="layer", dtype=torch.float32),
        replace(STEP, op="layer"),
    ],
    "mamba2": [
        *(replace(MAMBA2, b=b, T=T) for b, T in SIZES),
        *(replace(MAMBA2, H=H) for H in (24, 64, 80)),
        replace(MAMBA2, N=64),
        replace(MAMBA2, P=128),
        replace(MAMBA2, G=8),
        replace(MAMBA2, T=2345),
        replace(MAMBA2, resumed=True),
        replace(MAMBA2, packed="ragged"),
    ],
    "mamba2-paths": [
        replace(MAMBA2, dtype=torch.float16),
        replace(MAMBA2, dtype=torch.float32),
        replace(MAMBA2, path="recurrent"),
        replace(MAMBA2, path="recurrent", dtype=torch.float32),
    ],
    "mamba2-step": [replace(STEP, profile="mamba2", b=b) for b in (1, 16, 128, 512)],
    "mamba1": [
        *(replace(MAMBA1, b=b, T=T) for b, T in SIZES),
        replace(MAMBA1, channels_last=True),
        replace(MAMBA1, b=1, T=16384, channels_last=True),
        replace(MAMBA1, b=3),
        *(replace(MAMBA1, H=H) for H in (24, 80)),
        replace(MAMBA1, T=2345, H=1, P=2001),
        replace(MAMBA1, N=64),
        replace(MAMBA1, packed="ragged"),
        replace(MAMBA1, dtype=torch.float16),
        replace(MAMBA1, dtype=torch.float32),
        replace(MAMBA1, b=1, path="recurrent"),
    ],
    "mamba1-step": [replace(MAMBA1_STEP, b=b) for b in (1, 128, 512)],
    "mixers": [
        replace(w, op="layer", **changes) for w in (MAMBA1, MAMBA2) for changes in MIXER_CALLS
    ],
}


def normal(*shape: int, dtype: torch.dtype = torch.float32, scale: float = 1) -> torch.Tensor:
    return (torch.randn(shape, device="cuda") * scale).to(dtype)


def step_sizes(heads: int) -> torch.Tensor:
    """Log-uniform in [0.001, 0.1], as a layer starts out."""
    return torch.empty(heads, device="cuda").uniform_(math.log(1e-3), math.log(0.1)).exp()


def convolved(w: Workload) -> int:
    """The channels of a layer's convolution."""
    return w.H * w.P + (2 * w.G * w.N if w.profile == "mamba2" else 0)


def mixer_states(w: Workload, initial: bool) -> Tensors:
    if w.profile == "mamba1":
        name, shape = "initial_state" if initial else "last_state", [w.H * w.P]
    else:
        name, shape = "initial_states" if initial else "final_states", [w.H, w.P]
    tensors = {name: normal(w.b, *shape, w.N, scale=0.1)}
    if w.op == "layer":
        name = "initial_conv" if initial else "final_conv"
        tensors[name] = normal(w.b, convolved(w), TAPS - 1, dtype=w.dtype)
    return tensors


def states(w: Workload, prefix: str) -> Tensors:
    if w.profile != "mamba3":
        return mixer_states(w, prefix == "Input")
    ranks = (w.R,) if w.R > 1 else ()
    tensors = (
        torch.rand(w.b, w.H, w.S, device="cuda") * math.tau,
        normal(w.b, w.H, w.P, w.N, scale=0.1),
        normal(w.b, *ranks, w.H, w.N),
        normal(w.b, w.H, w.P, dtype=w.dtype),
    )
    return {f"{prefix}_{name}_State": t for name, t in zip(STATES, tensors, strict=True)}


def boundaries(w: Workload) -> torch.Tensor:
    """Ragged members have between a half and one and a half times the mean length."""
    edges = torch.arange(w.b + 1) * w.T
    if w.packed == "ragged":
        edges[1:-1] += torch.randint(-w.T // 4, w.T // 4, (w.b - 1,))
    return edges.to("cuda", torch.int32)


def mimo_factors(w: Workload, *names: str) -> Tensors:
    return {name: 0.5 + normal(w.H, w.R, w.P, scale=0.2) for name in names if w.R > 1}


def mamba3_scan(w: Workload) -> Tensors:
    b, length = w.tokens
    ranks = (w.R,) if w.R > 1 else ()
    dt = step_sizes(w.H)[:, None] * normal(b, w.H, length, scale=0.5).exp()
    angles = normal(b, length, w.H if w.head_angles else 1, w.S, dtype=w.dtype)
    return {
        **{name: normal(b, length, *ranks, w.G, w.N, dtype=w.dtype) for name in "QK"},
        **{name: normal(b, length, w.H, w.P, dtype=w.dtype) for name in "VZ"},
        **{f"{name}_bias": 1 + normal(w.H, *ranks, w.N, scale=0.2) for name in "QK"},
        **mimo_factors(w, "MIMO_V", "MIMO_Z", "MIMO_Out"),
        "DT": dt,
        "ADT": -dt * normal(b, w.H, length, scale=0.5).exp(),
        "Trap": normal(b, w.H, length, dtype=w.dtype),
        "Angles": angles.expand(-1, -1, w.H, -1),
        "D": normal(w.H),
    }


def mamba3_layer(w: Workload) -> Tensors:
    inner = w.H * w.P
    width = inner // 2
    rows = 2 * inner + 2 * w.R * w.G * w.N + 3 * w.H + w.S
    return {
        "input": normal(*w.tokens, width, dtype=w.dtype),
        "in_proj.weight": normal(rows, width, dtype=w.dtype, scale=width**-0.5),
        "out_proj.weight": normal(width, inner, dtype=w.dtype, scale=inner**-0.5),
        **{f"{name}_bias": 1 + normal(w.H, w.R, w.N, scale=0.2) for name in "BC"},
        **{f"{name}_norm.weight": 1 + normal(w.N, scale=0.2) for name in "BC"},
        **mimo_factors(w, "mimo_x", "mimo_z", "mimo_o"),
        "dt_bias": step_sizes(w.H).expm1().log(),
        "D": normal(w.H),
    }


def mamba2_scan(w: Workload) -> Tensors:
    return {
        **{name: normal(*w.tokens, w.G, w.N, dtype=w.dtype) for name in "BC"},
        **{name: normal(*w.tokens, w.H, w.P, dtype=w.dtype) for name in "xz"},
        "dt": normal(*w.tokens, w.H, dtype=w.dtype, scale=0.5),
        "dt_bias": step_sizes(w.H).expm1().log(),
        "A": -torch.empty(w.H, device="cuda").uniform_(1, 16),
        "D": normal(w.H),
    }


def mamba1_rates(w: Workload) -> torch.Tensor:
    return torch.arange(1, w.N + 1, device="cuda") * normal(w.H * w.P, w.N, scale=0.1).exp()


def mamba1_scan(w: Workload) -> Tensors:
    def rows(count: int, scale: float = 1) -> torch.Tensor:
        view = normal(*w.tokens, count, dtype=w.dtype, scale=scale).mT
        return view if w.channels_last else view.contiguous()

    channels = w.H * w.P
    return {
        **{name: rows(w.N) for name in "BC"},
        **{name: rows(channels) for name in "uz"},
        "delta": rows(channels, 0.5),
        "delta_bias": step_sizes(channels).expm1().log(),
        "A": -mamba1_rates(w),
        "D": normal(channels),
    }


def linear(w: Workload, rows: int, columns: int) -> torch.Tensor:
    return normal(rows, columns, dtype=w.dtype, scale=columns**-0.5)


def mixer(w: Workload, projected: int) -> Tensors:
    """What the layers of Mamba-1 and Mamba-2 share."""
    inner = w.H * w.P
    return {
        "input": normal(*w.tokens, inner // 2, dtype=w.dtype),
        "in_proj.weight": linear(w, projected, inner // 2),
        "conv1d.weight": linear(w, convolved(w), TAPS)[:, None],
        "conv1d.bias": normal(convolved(w), dtype=w.dtype, scale=0.2),
        "out_proj.weight": linear(w, inner // 2, inner),
    }


def mamba1_layer(w: Workload) -> Tensors:
    channels = w.H * w.P
    rank = channels // 32
    return mixer(w, 2 * channels) | {
        "x_proj.weight": linear(w, rank + 2 * w.N, channels),
        "dt_proj.weight": linear(w, channels, rank),
        "dt_proj.bias": step_sizes(channels).expm1().log(),
        "A_log": mamba1_rates(w).log(),
        "D": normal(channels),
    }


def mamba2_layer(w: Workload) -> Tensors:
    return mixer(w, w.H * w.P + convolved(w) + w.H) | {
        "norm.weight": 1 + normal(w.H * w.P, scale=0.2),
        "dt_bias": step_sizes(w.H).expm1().log(),
        "A_log": torch.empty(w.H, device="cuda").uniform_(1, 16).log(),
        "D": normal(w.H),
    }


# For each profile and operation: what makes the inputs, and the one that `out` is shaped like.
INPUTS = {
    ("mamba3", "scan"): (mamba3_scan, "V"),
    ("mamba3", "layer"): (mamba3_layer, "input"),
    ("mamba2", "scan"): (mamba2_scan, "x"),
    ("mamba2", "layer"): (mamba2_layer, "input"),
    ("mamba1", "scan"): (mamba1_scan, "u"),
    ("mamba1", "layer"): (mamba1_layer, "input"),
}


def make_tensors(w: Workload) -> tuple[Tensors, Tensors]:
    """The inputs, which are the same every time, and memory for the outputs."""
    torch.manual_seed(0)
    make, like = INPUTS[w.profile, w.op]
    inputs = make(w)
    outputs = {"out": torch.full_like(inputs[like], math.nan)}
    if w.packed:
        inputs["cu_seqlens"] = boundaries(w)
    if w.has_state:
        inputs |= states(w, "Input")
        outputs |= states(w, "Final")
    if w.path == "step":  # in place, where the authors' is
        for final, initial in (("last_state", "initial_state"), ("final_states", "initial_states")):
            if final in outputs:
                outputs[final] = inputs[initial]
    if w.deferred:
        inputs["Input_Pending_State"] = torch.zeros(
            w.b, w.H, PENDING_ROWS, w.N + w.P, device="cuda"
        )
        outputs |= {
            f"Final_{name}_State": inputs[f"Input_{name}_State"] for name in (*STATES, "Pending")
        }
    return inputs, outputs


def least_bytes(*groups: Tensors) -> int:
    """The traffic of reading or writing each stored element once."""
    return sum(t.untyped_storage().nbytes() for tensors in groups for t in tensors.values())
