"""Calls a mambacheck plugin on torch tensors, through the C ABI."""

import ctypes as c
from collections.abc import Callable, Mapping
from pathlib import Path

import torch

Tensors = dict[str, torch.Tensor]

ABI_VERSION = 1
OPS = {"scan": 0, "layer": 1}
PATHS = {"recurrent": 0, "parallel": 1, "step": 2}
PRECISIONS = {torch.float64: 0, torch.float32: 1, torch.float16: 3, torch.bfloat16: 4}
DLPACK_DEVICES = {"cpu": 1, "cuda": 2}
DLPACK_CODES = {
    torch.int32: 0,
    torch.int64: 0,
    torch.float16: 2,
    torch.float32: 2,
    torch.float64: 2,
    torch.bfloat16: 4,
}


class NamedTensor(c.Structure):
    """mc_tensor, with its DLTensor spelled out."""

    _fields_ = (
        ("name", c.c_char_p),
        ("data", c.c_void_p),
        ("device_type", c.c_int32),
        ("device_id", c.c_int32),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    )


class Call(c.Structure):
    _fields_ = (
        ("profile", c.c_char_p),
        ("op", c.c_int),
        ("path", c.c_int),
        ("precision", c.c_int),
        ("eps", c.c_double),
        ("inputs", c.POINTER(NamedTensor)),
        ("input_count", c.c_size_t),
        ("outputs", c.POINTER(NamedTensor)),
        ("output_count", c.c_size_t),
        ("stream", c.c_void_p),
        ("groups", c.c_int64),
    )


ENTRY = c.CFUNCTYPE(c.c_int, c.c_void_p, c.POINTER(Call), c.c_char_p)


class Backend(c.Structure):
    _fields_ = (
        ("abi_version", c.c_uint32),
        ("name", c.c_char_p),
        ("device", c.c_int32 * 2),
        ("context", c.c_void_p),
        ("supports", c.c_void_p),
        ("run", ENTRY),
        ("backward", ENTRY),
    )


def describe(tensors: Mapping[str, torch.Tensor]) -> "c.Array[NamedTensor]":
    views = [
        NamedTensor(
            name=name.encode(),
            data=tensor.data_ptr(),
            device_type=DLPACK_DEVICES[tensor.device.type],
            device_id=tensor.device.index or 0,
            ndim=tensor.ndim,
            code=DLPACK_CODES[tensor.dtype],
            bits=8 * tensor.element_size(),
            lanes=1,
            shape=(c.c_int64 * tensor.ndim)(*tensor.shape),
            strides=(c.c_int64 * tensor.ndim)(*tensor.stride()),
        )
        for name, tensor in tensors.items()
    ]
    return (NamedTensor * len(views))(*views)


class Plugin:
    def __init__(self, library: Path) -> None:
        entry = c.CDLL(str(library.resolve())).mambacheck_backend
        entry.restype = c.POINTER(Backend)
        self._message = c.create_string_buffer(512)
        backend = entry(ABI_VERSION, self._message)
        if not backend:
            raise RuntimeError(self._message.value.decode())
        self._backend = backend.contents
        self.name: str = self._backend.name.decode()

    def bind(
        self,
        inputs: Tensors,
        outputs: Tensors,
        *,
        op: str,
        path: str,
        precision: torch.dtype,
        profile: str = "mamba3",
        eps: float = 1e-5,
    ) -> Callable[[], Tensors]:
        """Returns a function that makes the call on this stream, and gives its outputs."""
        call = Call(profile.encode(), OPS[op], PATHS[path], PRECISIONS[precision], eps)
        call.inputs, call.input_count = describe(inputs), len(inputs)
        call.outputs, call.output_count = describe(outputs), len(outputs)

        if self._backend.device[0] == DLPACK_DEVICES["cuda"]:
            call.stream = torch.cuda.current_stream().cuda_stream
        entry = self._backend.backward if "grad_out" in inputs else self._backend.run
        call.kept_alive = inputs

        def run() -> Tensors:
            if entry(self._backend.context, call, self._message) != 0:
                raise RuntimeError(self._message.value.decode())
            return outputs

        return run
