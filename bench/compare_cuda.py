"""Times the CUDA kernels beside the authors' on the same tensors, and prints Markdown tables.

The floor is the time to move each input and output once, or in Mamba-1 that of its exponentials if
it is longer. Errors are relative L2 distances from an f64 result, over the last sequence. Without
mamba_ssm, the authors' columns stay empty.
"""

import argparse
from pathlib import Path

import peer
import timing
import torch
import truth
from plugin import Plugin
from workloads import GROUPS, Workload, least_bytes, make_tensors

COLUMNS = (
    "call",
    "ours, ms",
    "authors, ms",
    "ratio",
    "floor / ours",
    "our error",
    "their error",
    "host, us",
)


def exponentials_ms(w: Workload) -> float:
    """The least time for Mamba-1's decays: one for each token and entry of the state."""
    gpu = torch.cuda.get_device_properties()
    per_ms = 16 * gpu.multi_processor_count * gpu.clock_rate  # which is the highest, in kHz
    return w.b * w.T * w.H * w.P * w.N / per_ms if w.profile == "mamba1" else 0


def measure(plugin: Plugin, w: Workload, bytes_per_ms: float) -> dict[str, str]:
    inputs, outputs = make_tensors(w)
    ours = plugin.bind(inputs, outputs, profile=w.profile, op=w.op, path=w.path, precision=w.dtype)
    theirs = peer.bind(w, inputs) if peer.installed() and peer.serves(w) else None
    row = {"call": str(w)}
    # Errors come first, because deferred steps change their inputs.
    if w.op == "scan":
        expected = truth.OUTPUTS[w.profile](inputs)
        for column, call in (("their error", theirs), ("our error", ours)):
            if call is not None:
                row[column] = f"{truth.relative_error(call()['out'], expected, inputs):.2e}"

    ours_ms = timing.device_ms(ours)
    row |= {"ours, ms": f"{ours_ms:.4g}", "host, us": f"{timing.host_us(ours):.0f}"}
    if w.op == "scan" and not w.deferred:
        floor_ms = max(least_bytes(inputs, outputs) / bytes_per_ms, exponentials_ms(w))
        row["floor / ours"] = f"{floor_ms / ours_ms:.0%}"
    if theirs is not None:
        theirs_ms = timing.device_ms(theirs)
        row |= {"authors, ms": f"{theirs_ms:.4g}", "ratio": f"{theirs_ms / ours_ms:.2f}"}
    return row


def print_row(cells: list[str]) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="the path of libmambacheck_cuda.so")
    parser.add_argument("--groups", nargs="+", choices=list(GROUPS), default=list(GROUPS))
    parser.add_argument("--bandwidth", type=float, default=3.0, help="in TB/s, for the floor")
    parser.add_argument("--autotune", action="store_true", help="let the authors' kernels tune")
    arguments = parser.parse_args()

    plugin = Plugin(arguments.library)
    timing.use_capturable_stream()
    if peer.installed() and not arguments.autotune:
        peer.pin_configurations()
    print(torch.cuda.get_device_name())
    for group in arguments.groups:
        print(f"\n{group}\n")
        print_row(list(COLUMNS))
        print_row(["---"] * len(COLUMNS))
        for workload in GROUPS[group]:
            row = measure(plugin, workload, arguments.bandwidth * 1e9)
            print_row([row.get(column, "") for column in COLUMNS])


if __name__ == "__main__":
    main()
