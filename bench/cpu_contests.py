"""The calls that compare_cpu.py times, each with its peers on the same tensors."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import truth
from ggml import Ggml
from plugin import Plugin, Tensors
from transformers.models.mamba import modeling_mamba as mamba1
from transformers.models.mamba2 import modeling_mamba2 as mamba2

Call = Callable[[], Tensors]


@dataclass
class Contest:
    name: str
    peer_name: str
    ours: Call
    peers: list[Call]  # one for each setting that is tried; the fastest counts


def bind(plugin: Plugin, profile: str, inputs: Tensors, outputs: Tensors, op: str = "scan") -> Call:
    """Allocates outputs like the given ones."""
    empty = {name: torch.empty(like.shape) for name, like in outputs.items()}
    tokens = outputs["out"].shape[2 if "u" in inputs else 1] if "out" in outputs else None
    path = "step" if tokens == 1 else "parallel"
    return plugin.bind(inputs, empty, op=op, path=path, precision=torch.float32, profile=profile)


def mamba1_scans(
    plugin: Plugin, ggmls: dict[str, Ggml], b: int, T: int, E: int, N: int
) -> Iterator[Contest]:
    name = f"Mamba-1 scan, {b} x {T}, E {E}, N {N}"
    u, z, delta = torch.randn(b, E, T), torch.randn(b, E, T), torch.randn(b, E, T) - 4
    B, C = torch.randn(b, N, T), torch.randn(b, N, T)
    A, D, state = -torch.rand(E, N) * N, torch.randn(E), torch.randn(b, E, N)
    inputs = {"u": u, "delta": delta, "A": A, "B": B, "C": C}
    if T > 1:
        scan = mamba1.mamba_selective_scan
        yield Contest(
            name,
            "transformers",
            bind(plugin, "mamba1", inputs | {"D": D, "z": z}, {"out": u}),
            [lambda: {"out": scan(u, delta, A, B, C, D, z, delta_softplus=True)}],
        )
    ours = bind(
        plugin, "mamba1", inputs | {"initial_state": state}, {"out": u, "last_state": state}
    )
    for label, ggml in ggmls.items():
        run = ggml.bind(
            state[:, :, None], u.mT[..., None], delta.mT, A, B.mT[:, :, None], C.mT[:, :, None]
        )
        yield Contest(name, label, ours, [giving(run, lambda y: y[..., 0].mT)])


def giving(run: Callable[[], Any], arrange: Callable[[Any], torch.Tensor] = lambda y: y) -> Call:
    return lambda: {"out": arrange(run())}


def mamba2_scans(
    plugin: Plugin, ggmls: dict[str, Ggml], b: int, T: int, H: int, N: int, P: int, G: int
) -> Iterator[Contest]:
    name = f"Mamba-2 scan, {b} x {T}, H {H}, N {N}, P {P}, G {G}"
    x, dt = torch.randn(b, T, H, P), torch.randn(b, T, H) - 4
    B, C = torch.randn(b, T, G, N), torch.randn(b, T, G, N)
    A, D, state = -1 - 15 * torch.rand(H), torch.randn(H), torch.randn(b, H, P, N)
    inputs = {"x": x, "dt": dt, "A": A, "B": B, "C": C}

    def chunked(size: int) -> Call:
        return giving(lambda: mamba2.mamba2_chunk_scan(x, dt, A, B, C, size, D, dt_softplus=True))

    if T > 1:
        ours = bind(plugin, "mamba2", inputs | {"D": D}, {"out": x})
        yield Contest(name, "transformers", ours, [chunked(64), chunked(128), chunked(256)])
    inputs["initial_states"] = state
    ours = bind(plugin, "mamba2", inputs, {"out": x, "final_states": state})
    for label, ggml in ggmls.items():
        yield Contest(name, label, ours, [giving(ggml.bind(state, x, dt, A[:, None], B, C))])


def layers(plugin: Plugin, T: int, d: int) -> Iterator[Contest]:
    config: dict[str, Any] = {"hidden_size": d, "num_hidden_layers": 1}
    second = mamba2.Mamba2Config(**config, num_heads=d // 32, n_groups=1, chunk_size=64)
    mixers = {
        1: mamba1.MambaMixer(mamba1.MambaConfig(**config), 0),
        2: mamba2.Mamba2Mixer(second, 0),
    }
    x = torch.randn(1, T, d)
    for generation, mixer in mixers.items():
        inputs = {"input": x, **mixer.eval().requires_grad_(False).state_dict()}
        ours = bind(plugin, f"mamba{generation}", inputs, {"out": x}, "layer")
        name = f"Mamba-{generation} layer, 1 x {T}, d {d}"
        yield Contest(name, "transformers", ours, [giving(partial(mixer, x))])


def backward(plugin: Plugin, T: int, H: int, N: int, P: int, R: int) -> Iterator[Contest]:
    name = f"Mamba-3 backward, 1 x {T}, H {H}, N {N}, P {P}, R {R}"
    rank = (R,) if R > 1 else ()
    shapes = {
        **dict.fromkeys(("Q", "K"), (1, T, *rank, 1, N)),
        **dict.fromkeys(("Q_bias", "K_bias"), (H, *rank, N)),
        **dict.fromkeys(("V", "Z"), (1, T, H, P)),
        **dict.fromkeys(("MIMO_V", "MIMO_Z", "MIMO_Out") if rank else (), (H, R, P)),
        "Trap": (1, H, T),
        "Angles": (1, T, H, N // 4),
        "D": (H,),
    }
    inputs = {key: torch.randn(shape) for key, shape in shapes.items()}
    inputs |= {"DT": 0.5 * torch.rand(1, H, T), "ADT": -0.1 * torch.rand(1, H, T)}
    grad_out = torch.randn(1, T, H, P)
    wanted = {f"grad_{key}": tensor for key, tensor in inputs.items()}
    leaves = {key: tensor.clone().requires_grad_() for key, tensor in inputs.items()}

    # Autograd is timed without its forward pass, although our call repeats ours.
    def autograd(chunk: int) -> Call:
        out = truth.scan_output(leaves, torch.float32, chunk)[None]
        sources = list(leaves.values())
        gradients = partial(torch.autograd.grad, out, sources, grad_out, retain_graph=True)
        return lambda: dict(zip(wanted, gradients(), strict=True))

    ours = bind(plugin, "mamba3", inputs | {"grad_out": grad_out}, wanted)
    yield Contest(name, "autograd", ours, [autograd(rows // R) for rows in (64, 128)])
