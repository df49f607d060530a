"""include/mambacheck/abi.h in ctypes, and DLPack views of anyone's tensors."""

import ctypes as c
import sys
from typing import Any

import numpy as np

from mambacheck._command import InputError
from mambacheck._frameworks import DTYPES, Tensor, Tensors, is_torch

ABI_VERSION = 1
OK, UNSUPPORTED, INVALID = 0, 1, 2
OPS = ("scan", "layer")
PATHS = ("recurrent", "parallel", "step")
PRECISIONS = ("f64", "f32", "tf32", "f16", "bf16")
MESSAGE_BYTES = 512

CPU, CUDA, _PINNED = 1, 2, 3
_LEGACY_STREAM = 1
FLOAT, BFLOAT = 2, 4
_READ_ONLY, _COPIED = 1, 2


class DLTensor(c.Structure):
    _fields_ = (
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


class _Versioned(c.Structure):
    _fields_ = (
        ("version", c.c_uint32 * 2),
        ("manager", c.c_void_p),
        ("deleter", c.c_void_p),
        ("flags", c.c_uint64),
        ("tensor", DLTensor),
    )


class NamedTensor(c.Structure):
    _fields_ = (("name", c.c_char_p), ("view", DLTensor))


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


class Traits(c.Structure):
    _fields_ = (("terms", c.c_double * 5), ("sum_window", c.c_int64), ("opaque_bytes", c.c_int64))


_Run = c.CFUNCTYPE(c.c_int, c.c_void_p, c.POINTER(Call), c.c_char_p)
_Supports = c.CFUNCTYPE(c.c_int, c.c_void_p, c.POINTER(Call), c.POINTER(Traits), c.c_char_p)


class Backend(c.Structure):
    _fields_ = (
        ("abi_version", c.c_uint32),
        ("name", c.c_char_p),
        ("device_type", c.c_int32),
        ("device_id", c.c_int32),
        ("context", c.c_void_p),
        ("supports", _Supports),
        ("run", _Run),
        ("backward", _Run),
    )


_capsule_name = c.PYFUNCTYPE(c.c_char_p, c.py_object)(("PyCapsule_GetName", c.pythonapi))
_capsule_pointer = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(
    ("PyCapsule_GetPointer", c.pythonapi)
)


def device_of(tensor: Tensor) -> tuple[int, int]:
    """Its type and number. Pinned memory counts as the CPU's."""
    if is_torch(tensor) and (tensor.is_cuda or tensor.is_cpu):
        return (CUDA, tensor.get_device()) if tensor.is_cuda else (CPU, 0)
    kind, number = tensor.__dlpack_device__()
    return (CPU, 0) if kind == _PINNED else (int(kind), int(number))


def export(tensor: Tensor, stream: int | None) -> object:
    """A DLPack capsule. The producer orders its work before that of the stream."""
    options: dict[str, Any] = {} if stream is None else {"stream": stream or _LEGACY_STREAM}
    try:
        return tensor.__dlpack__(max_version=(1, 0), **options)
    except TypeError:
        return tensor.__dlpack__(**options)


class Views:
    """The tensors' own memory, as the ABI lists it. It is valid for as long as this object lives.

    PyTorch's work is not ordered before the stream's here, since once does for all its tensors.
    """

    def __init__(self, tensors: Tensors, device: tuple[int, int], stream: int | None) -> None:
        self.array = (NamedTensor * len(tensors))()
        self.read_only: list[str] = []
        self._capsules: list[object] = []
        for item, (name, tensor) in zip(self.array, tensors.items(), strict=True):
            if device_of(tensor) != device:
                raise InputError(f"'{name}' is not on the same device as the first input")
            item.name = name.encode()
            item.view = self._view(name, tensor, stream)

    def _view(self, name: str, tensor: Tensor, stream: int | None) -> DLTensor:
        if is_torch(tensor):  # __dlpack__ takes several times as long
            if tensor.is_neg():
                raise InputError(f"'{name}' is negated lazily; pass its resolve_neg()")
            self._capsules.append(sys.modules["torch"].utils.dlpack.to_dlpack(tensor))
            return DLTensor.from_address(_capsule_pointer(self._capsules[-1], b"dltensor"))
        # NumPy cannot export bf16, which it does not know.
        disguised = isinstance(tensor, np.ndarray) and tensor.dtype == DTYPES["BF16"]
        capsule = export(tensor.view(np.uint16) if disguised else tensor, stream)
        self._capsules.append(capsule)
        kind = _capsule_name(capsule)
        address = _capsule_pointer(capsule, kind)
        if kind == b"dltensor_versioned":
            header = _Versioned.from_address(address)
            if header.version[0] != 1:
                raise InputError(f"'{name}' comes in DLPack {header.version[0]}; expected 1")
            if header.flags & _COPIED:
                raise InputError(f"'{name}' can be exported only as a copy")
            if header.flags & _READ_ONLY:
                self.read_only.append(name)
            address += _Versioned.tensor.offset
        view = DLTensor.from_address(address)
        if disguised:
            view.code = BFLOAT
        return view
