"""Times a call on the device, and on the host."""

import statistics
import time
from collections.abc import Callable

import torch

CALLS_PER_GRAPH = 12  # a whole cycle of deferred steps
SAMPLES = 9


def use_capturable_stream() -> None:
    """The default stream cannot be captured in a graph."""
    torch.cuda.set_stream(torch.cuda.Stream())


def device_ms(call: Callable[[], object]) -> float:
    """The median time of a call, by graph replay."""
    call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        for _ in range(CALLS_PER_GRAPH):
            call()
    graph.replay()
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(SAMPLES + 1)]
    marks[0].record()
    for mark in marks[1:]:
        graph.replay()
        mark.record()
    torch.cuda.synchronize()
    spans = [float(marks[i].elapsed_time(marks[i + 1])) for i in range(SAMPLES)]
    return statistics.median(spans) / CALLS_PER_GRAPH


def host_us(call: Callable[[], object]) -> float:
    """The median time until a call returns, with its work queued."""
    spans = []
    for _ in range(SAMPLES):
        start = time.perf_counter()
        call()
        spans.append(time.perf_counter() - start)
    torch.cuda.synchronize()
    return statistics.median(spans) * 1e6
