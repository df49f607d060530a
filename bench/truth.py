"""A scan's output for its last sequence, by chunks in PyTorch.

In f64 errors are measured against it. In f32 it is the forward pass that autograd is timed on.
"""

import math
from collections.abc import Callable

import torch
from plugin import Tensors
from torch.nn.functional import pad, silu, softplus


def last_sequence(inputs: Tensors) -> slice:
    """Its tokens, which lie in the last row."""
    return slice(int(inputs["cu_seqlens"][-2]) if "cu_seqlens" in inputs else 0, None)


def turned(keys: torch.Tensor, phase: torch.Tensor, mimo: bool) -> torch.Tensor:
    """keys [H,T,R,N] turned by phase [H,T,S]."""
    pairs, half = phase.shape[-1], keys.shape[-1] // 2
    first = slice(0, pairs) if mimo else slice(0, 2 * pairs, 2)
    second = slice(half, half + pairs) if mimo else slice(1, 2 * pairs, 2)
    cos, sin = phase[:, :, None].cos(), phase[:, :, None].sin()
    result = keys.clone()
    result[..., first] = keys[..., first] * cos - keys[..., second] * sin
    result[..., second] = keys[..., first] * sin + keys[..., second] * cos
    return result


def recurrence(
    queries: torch.Tensor,
    keys: torch.Tensor,
    x: torch.Tensor,
    adt: torch.Tensor,
    own: torch.Tensor,
    total: torch.Tensor,
    state: torch.Tensor,
    chunk: int,
) -> torch.Tensor:
    """y [H,T,R,P]. A write weighs `own` in its token's output, and `total` in later ones."""
    outputs = []
    for q, k, v, a, now, later in zip(
        *(t.split(chunk, dim=1) for t in (queries, keys, x, adt, own, total)), strict=True
    ):
        sums = a.cumsum(1)
        mix = ((sums[:, :, None] - sums[:, None]).exp() * later[:, None]).tril(-1)
        scores = torch.einsum("htin,hsjn->htisj", q, k)
        scores *= (mix + now.diag_embed())[:, :, None, :, None]
        past = torch.einsum("htin,hpn->htip", q, state) * sums.exp()[..., None, None]
        outputs.append(past + torch.einsum("htisj,hsjp->htip", scores, v))
        writes = v * ((sums[:, -1:] - sums).exp() * later)[..., None, None]
        state = state * sums[:, -1, None, None].exp() + torch.einsum("hsjp,hsjn->hpn", writes, k)
    return torch.cat(outputs, 1)


def scan_output(
    inputs: Tensors, dtype: torch.dtype = torch.float64, chunk: int = 256
) -> torch.Tensor:
    """[T,H,P]"""
    tokens, mimo = last_sequence(inputs), "MIMO_V" in inputs
    heads, width = inputs["V"].shape[2:]
    size = inputs["K"].shape[-1]
    dt, adt, trap = (inputs[name][-1, :, tokens].to(dtype) for name in ("DT", "ADT", "Trap"))
    v, z, angles = (
        inputs[name][-1, tokens].to(dtype).transpose(0, 1) for name in ("V", "Z", "Angles")
    )
    mimo_x, mimo_z, mimo_out = (
        inputs.get(name, v.new_ones(heads, 1, width)).to(dtype)[:, None]
        for name in ("MIMO_V", "MIMO_Z", "MIMO_Out")
    )
    phase = (math.pi * angles.tanh() * dt[..., None]).cumsum(1)
    own, previous = trap.sigmoid() * dt, (-trap).sigmoid() * dt
    state = v.new_zeros(heads, width, size)
    if "Input_SSM_State" in inputs:
        angle, ssm, old_key, old_v = (
            inputs[f"Input_{name}_State"][-1].to(dtype) for name in ("Angle", "SSM", "K", "V")
        )
        phase += angle[:, None]
        old_x = old_v[:, None] * mimo_x[:, 0]
        write = torch.einsum("hrp,rhn->hpn", old_x, old_key.reshape(-1, heads, size))
        state = ssm + previous[:, 0, None, None] * write

    def prepared(name: str) -> torch.Tensor:
        raw = inputs[name][-1, tokens].to(dtype)
        groups = (raw if mimo else raw[:, None]).permute(2, 0, 1, 3)
        bias = inputs[f"{name}_bias"].reshape(heads, 1, -1, size)
        return turned(groups.repeat_interleave(heads // len(groups), 0) + bias, phase, mimo)

    x = v[:, :, None] * mimo_x
    total = own + pad(previous[:, 1:], (0, 1))
    y = recurrence(prepared("Q"), prepared("K"), x, adt, own, total, state, chunk)
    y += inputs["D"][:, None, None, None] * x
    return (y * silu(z[:, :, None] * mimo_z) * mimo_out).sum(2).transpose(0, 1)


def mamba2_output(inputs: Tensors) -> torch.Tensor:
    """[T,H,P]"""
    x, z, raw, keys, queries = (
        inputs[name][-1, last_sequence(inputs)].double().transpose(0, 1)
        for name in ("x", "z", "dt", "B", "C")
    )
    rate, bias, skip = (inputs[name].double()[:, None] for name in ("A", "dt_bias", "D"))
    keys, queries = (t.repeat_interleave(len(x) // len(t), 0)[:, :, None] for t in (keys, queries))
    state = x.new_zeros(len(x), x.shape[-1], keys.shape[-1])
    if "initial_states" in inputs:
        state += inputs["initial_states"][-1]
    dt = softplus(raw + bias)
    y = recurrence(queries, keys, x[:, :, None], rate * dt, dt, dt, state, 256)[:, :, 0]
    return ((y + skip[..., None] * x) * silu(z)).transpose(0, 1)


def mamba1_output(inputs: Tensors, chunk: int = 1024) -> torch.Tensor:
    """[E,T]. Within a chunk, each token takes in twice as many earlier ones at every round."""
    u, z, raw, keys, queries = (
        inputs[name][-1, :, last_sequence(inputs)].double()
        for name in ("u", "z", "delta", "B", "C")
    )
    rate = inputs["A"].double()[..., None]
    dt = softplus(raw + inputs["delta_bias"][:, None])
    state = inputs["initial_state"][-1, ..., None] if "initial_state" in inputs else 0 * rate
    outputs = []
    for step, x, b, c in zip(*(t.split(chunk, -1) for t in (dt, u, keys, queries)), strict=True):
        decay, h = (rate * step[:, None]).exp(), (step * x)[:, None] * b
        for span in (2**k for k in range((x.shape[-1] - 1).bit_length())):
            h[..., span:] += decay[..., span:] * h[..., :-span]
            decay[..., span:] = decay[..., span:] * decay[..., :-span]
        h += decay * state
        outputs.append((h * c).sum(1))
        state = h[..., -1:]
    return (torch.cat(outputs, -1) + inputs["D"][:, None] * u) * silu(z)


OUTPUTS: dict[str, Callable[[Tensors], torch.Tensor]] = {
    "mamba3": scan_output,
    "mamba2": mamba2_output,
    "mamba1": mamba1_output,
}


def relative_error(out: torch.Tensor, truth: torch.Tensor, inputs: Tensors) -> float:
    """In the L2 norm."""
    tokens = last_sequence(inputs)
    last = out[-1, :, tokens] if "u" in inputs else out[-1, tokens]
    return float((last.double() - truth).norm() / truth.norm())
