"""Times the CPU kernels beside their peers on the same f32 tensors, and prints a Markdown table.

Everything runs on one thread. The calls take turns, and each one's least CPU time counts. The
difference is the largest over all outputs, relative to the output's largest element.
"""

import argparse
import os
import time
from collections.abc import Iterator
from pathlib import Path

import cpu_contests as contests
import torch
from ggml import Ggml
from plugin import Plugin

LEAST_SECONDS = 0.03  # of one turn


def least_ms(call: contests.Call) -> float:
    spans: list[float] = []
    while sum(spans) < LEAST_SECONDS:
        start = time.thread_time()
        call()
        spans.append(time.thread_time() - start)
    return min(spans) * 1e3


def measure(contest: contests.Contest, turns: int) -> str:
    ours, theirs = contest.ours(), contest.peers[0]()
    difference = max(float((ours[n] - t).abs().max() / t.abs().max()) for n, t in theirs.items())
    rounds = [[least_ms(call) for call in (contest.ours, *contest.peers)] for _ in range(turns)]
    our_ms, peer_ms = min(r[0] for r in rounds), min(min(r[1:]) for r in rounds)
    figures = f"{peer_ms:.4g} | {our_ms:.3g} | {peer_ms / our_ms:.1f} | {difference:.0e}"
    return f"| {contest.name} | {contest.peer_name} | {figures} |"


def contests_of(group: str, plugin: Plugin, ggmls: dict[str, Ggml]) -> Iterator[contests.Contest]:
    if group == "mamba1":
        for first in ((1, 2048, 1536, 16), (3, 333, 777, 11), (1, 1, 1536, 16)):
            yield from contests.mamba1_scans(plugin, ggmls, *first)
    elif group == "mamba2":
        for second in ((1, 2048, 24, 128, 64, 1), (3, 333, 14, 70, 45, 2), (1, 1, 24, 128, 64, 1)):
            yield from contests.mamba2_scans(plugin, ggmls, *second)
    elif group == "backward":
        for third in ((2048, 24, 128, 64, 1), (512, 24, 128, 64, 4), (999, 7, 70, 45, 3)):
            yield from contests.backward(plugin, *third)
    else:
        yield from contests.layers(plugin, 256, 768)


def main() -> None:
    groups = ["mamba1", "mamba2", "layers", "backward"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="the path of libmambacheck_cpu.so")
    parser.add_argument("--ggml", type=Path, nargs="+", default=[], help="paths of libggml-cpu.so")
    parser.add_argument("--groups", nargs="+", choices=groups, default=groups)
    parser.add_argument("--turns", type=int, default=5)
    arguments = parser.parse_args()
    if os.environ.get("OMP_NUM_THREADS") != "1":
        parser.error("set OMP_NUM_THREADS=1: only the calling thread's time is counted")

    torch.manual_seed(0)
    plugin = Plugin(arguments.library)
    ggmls = {str(path): Ggml(path) for path in arguments.ggml}
    print(f"{plugin.name}, PyTorch {torch.__version__}\n")
    print("| call | peer | peer, ms | ours, ms | ratio | difference |\n" + "|---" * 6 + "|")
    for group in arguments.groups:
        for contest in contests_of(group, plugin, ggmls):
            print(measure(contest, arguments.turns), flush=True)


if __name__ == "__main__":
    main()
