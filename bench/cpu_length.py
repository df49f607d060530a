"""Prints the CPU kernels' time a token and working memory at two lengths, on Linux.

Every tensor has stride 0 over the tokens, so that a million of them take no memory.
"""

import argparse
import ctypes
import re
import time
from pathlib import Path

import torch
from plugin import Plugin, Tensors

H, N, P, S = 24, 128, 64, 32
E, D = H * P, 768
TOKENS = -1

# Each call's inputs. Its output is like the first.
CALLS: dict[tuple[str, str], dict[str, tuple[int, ...]]] = {
    ("mamba3", "scan"): {
        **dict.fromkeys(("V", "Z"), (1, TOKENS, H, P)),
        **dict.fromkeys(("Q", "K"), (1, TOKENS, 1, N)),
        **dict.fromkeys(("Q_bias", "K_bias"), (H, N)),
        **dict.fromkeys(("ADT", "DT", "Trap"), (1, H, TOKENS)),
        "Angles": (1, TOKENS, H, S),
    },
    ("mamba2", "scan"): {
        **dict.fromkeys(("x", "z"), (1, TOKENS, H, P)),
        **dict.fromkeys(("B", "C"), (1, TOKENS, 1, N)),
        "dt": (1, TOKENS, H),
        "A": (H,),
    },
    ("mamba1", "scan"): {
        **dict.fromkeys(("u", "delta", "z"), (1, E, TOKENS)),
        **dict.fromkeys(("B", "C"), (1, 16, TOKENS)),
        "A": (E, 16),
    },
    ("mamba2", "layer"): {
        "input": (1, TOKENS, D),
        "in_proj.weight": (2 * E + 2 * N + H, D),
        "conv1d.weight": (E + 2 * N, 1, 4),
        "A_log": (H,),
        "norm.weight": (E,),
        "out_proj.weight": (D, E),
    },
}


def repeated(shape: tuple[int, ...], tokens: int) -> torch.Tensor:
    values = -0.1 * torch.rand([abs(size) for size in shape])
    return values.expand([tokens if size == TOKENS else size for size in shape])


def peak_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measure(plugin: Plugin, profile: str, op: str, backward: bool, tokens: int) -> str:
    shapes = CALLS[profile, op]
    inputs: Tensors = {name: repeated(shape, tokens) for name, shape in shapes.items()}
    outputs = {"out": repeated(next(iter(shapes.values())), tokens)}
    if backward:
        inputs["grad_out"] = outputs["out"]
        outputs = {f"grad_{name}": repeated(shape, tokens) for name, shape in shapes.items()}
    call = plugin.bind(
        inputs, outputs, op=op, path="parallel", precision=torch.float32, profile=profile
    )
    # Freed memory goes back to the system, and the peak starts afresh.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before, start = peak_megabytes(), time.process_time()
    call()
    microseconds = (time.process_time() - start) / tokens * 1e6
    return f"T {tokens:,}: {microseconds:.1f} us a token, {peak_megabytes() - before:.1f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="the path of libmambacheck_cpu.so")
    plugin = Plugin(parser.parse_args().library)
    for profile, op, backward in [*((*key, False) for key in CALLS), ("mamba3", "scan", True)]:
        longest = 1_000_000 if op == "scan" and not backward else 50_000
        measure(plugin, profile, op, backward, 100)  # loads the code
        rows = [measure(plugin, profile, op, backward, tokens) for tokens in (2000, longest)]
        print(profile, "backward" if backward else op, "; ".join(rows), flush=True)


if __name__ == "__main__":
    main()
