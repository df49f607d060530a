"""The package's way of calling a plugin, in the benchmarks' terms."""

import sys
from collections.abc import Callable
from pathlib import Path

import torch

sys.path.append(str(Path(__file__).resolve().parents[1] / "python"))  # it need not be installed
from mambacheck import kernels

Tensors = dict[str, torch.Tensor]

PRECISIONS = {
    torch.float64: "f64",
    torch.float32: "f32",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
}


class Plugin:
    def __init__(self, library: Path) -> None:
        self._plugin = kernels.Plugin(library)
        self.name = self._plugin.name

    def bind(
        self,
        inputs: Tensors,
        outputs: Tensors,
        *,
        op: str,
        path: str,
        precision: torch.dtype,
        profile: str = "mamba3",
    ) -> Callable[[], Tensors]:
        """Returns a function that makes the call on this stream, and gives its outputs."""
        return self._plugin.bind(
            inputs, outputs, profile=profile, op=op, path=path, precision=PRECISIONS[precision]
        )
