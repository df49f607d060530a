"""What it costs to call our kernels from Python.

PYTHONPATH=build/lib/python python bench/python_calls.py cuda
"""

import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

import torch

from mambacheck import kernels

H, N, P, S = 32, 128, 64, 32
CALLS, ROUNDS = 20, 9


def inputs(b: int, T: int, device: str) -> dict[str, torch.Tensor]:
    narrow = {"Q": (b, T, 1, N), "K": (b, T, 1, N), "V": (b, T, H, P), "Z": (b, T, H, P)}
    narrow |= {"Angles": (b, T, 1, S)}
    wide = {"ADT": (b, H, T), "DT": (b, H, T), "Q_bias": (H, N), "K_bias": (H, N), "D": (H,)}
    wide |= {"Input_Angle_State": (b, H, S), "Input_SSM_State": (b, H, P, N)}
    wide |= {"Input_K_State": (b, H, N)}
    sixteen = {**narrow, "Trap": (b, H, T), "Input_V_State": (b, H, P)}
    tensors = {name: torch.rand(shape, device=device) for name, shape in wide.items()}
    tensors |= {
        name: torch.rand(shape, device=device).bfloat16() for name, shape in sixteen.items()
    }
    return tensors | {"ADT": -tensors["ADT"], "Angles": tensors["Angles"].expand(b, T, H, S)}


def microseconds(call: Callable[[], object], device: str) -> float:
    """For each of a row of calls, until the device has finished. The median of the rounds."""
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        for _ in range(CALLS):
            call()
        if device == "cuda":
            torch.cuda.synchronize()
        times.append((time.perf_counter() - start) / CALLS * 1e6)
    return statistics.median(times)


def main(device: str) -> None:
    print("| Call | `run` | `run` with `outputs=` | `bind` |")
    large = (("step", 128, 1), ("parallel", 4, 8192)) if device == "cuda" else ()
    for path, b, T in (("step", 1, 1), ("parallel", 1, 256), *large):
        tensors = inputs(b, T, device)
        run = partial(kernels.run, tensors, profile="mamba3", path=path)
        outputs = run()
        bound = kernels.bind(tensors, profile="mamba3", path=path)
        ways = run, partial(run, outputs=outputs), bound
        print(f"| {path}, b {b}, T {T} |", *(f"{microseconds(w, device):.0f} |" for w in ways))

    waiting = [inputs(1, T + 2, device) for T in range(CALLS * ROUNDS)]
    each = microseconds(lambda: kernels.run(waiting.pop(), profile="mamba3"), device)
    print(f"| parallel, b 1, a new T up to {CALLS * ROUNDS + 1} each time | {each:.0f} | | |")


if __name__ == "__main__":
    main(sys.argv[1])
