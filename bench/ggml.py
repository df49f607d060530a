"""ggml's ssm_scan on one thread, from a libggml-cpu.so that is given by path."""

import ctypes as c
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

GGML_TYPES = {torch.float32: 0, torch.int32: 26}


class InitParameters(c.Structure):
    _fields_ = (("bytes", c.c_size_t), ("memory", c.c_void_p), ("no_alloc", c.c_bool))


class Ggml:
    def __init__(self, library: Path) -> None:
        self._library = c.CDLL(str(library.resolve()), os.RTLD_LAZY)

    def _call(self, name: str, *arguments: Any) -> c.c_void_p:
        function = getattr(self._library, f"ggml_{name}")
        function.restype = c.c_void_p
        return c.c_void_p(function(*arguments))

    def _tensor(self, context: c.c_void_p, tensor: torch.Tensor) -> c.c_void_p:
        shape = (c.c_int64 * tensor.ndim)(*reversed(tensor.shape))
        result = self._call("new_tensor", context, GGML_TYPES[tensor.dtype], tensor.ndim, shape)
        compact = tensor.contiguous()
        c.memmove(self._call("get_data", result), compact.data_ptr(), compact.nbytes)
        return result

    def bind(self, *operands: torch.Tensor) -> Callable[[], torch.Tensor]:
        """Takes state [b,H,P,N], x [b,T,H,P], dt [b,T,H], A [H,1] or [H,N], and B, C [b,T,G,N].

        The function that it returns gives y, like x. ggml has neither skip nor gate in this call.
        """
        x = operands[1]
        # The operands, a result no larger than they are, and the graph.
        memory = torch.empty(2 * sum(t.nbytes for t in operands) + (1 << 22), dtype=torch.uint8)
        context = self._call("init", InitParameters(memory.nbytes, memory.data_ptr(), False))
        sequences = torch.arange(len(x), dtype=torch.int32)
        tensors = [self._tensor(context, t) for t in (*operands, sequences)]
        # Later versions take the number of states to keep. Earlier ones never see that argument.
        result = self._call("ssm_scan", context, *tensors, c.c_int64(1))
        graph = self._call("new_graph", context)
        self._call("build_forward_expand", graph, result)
        offset = (self._call("get_data", result).value or 0) - memory.data_ptr()
        y = memory[offset : offset + x.nbytes].view(torch.float32).view(x.shape)

        def run() -> torch.Tensor:
            self._call("graph_compute_with_ctx", context, graph, 1)
            return y

        return run
