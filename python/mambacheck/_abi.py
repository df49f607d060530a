"""include/mambacheck/abi.h in ctypes, and DLPack views of anyone's tensors."""

import ctypes as c
from typing import Any

import numpy as np

from mambacheck._frameworks import DTYPES, Tensor, is_torch

ABI_VERSION = 1
OK, UNSUPPORTED, INVALID = 0, 1, 2
OPS = ("scan", "layer")
PATHS = ("recurrent", "parallel", "step")
PRECISIONS = ("f64", "f32", "tf32", "f16", "bf16")
MESSAGE_BYTES = 512

CPU, CUDA = 1, 2
FLOAT, BFLOAT = 2, 4
_READ_ONLY = 1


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


class View:
    """A tensor's own memory. It is valid for as long as this object lives."""

    def __init__(self, tensor: Tensor, stream: int | None = None) -> None:
        # NumPy cannot export bf16, which it does not know.
        disguised = isinstance(tensor, np.ndarray) and tensor.dtype == DTYPES["BF16"]
        if disguised:
            tensor = tensor.view(np.uint16)
        elif is_torch(tensor):
            tensor = tensor.detach()
        # The producer orders its work before that of our stream. 1 is CUDA's legacy default one.
        options: dict[str, Any] = {} if stream is None else {"stream": stream or 1}
        try:
            self._capsule = tensor.__dlpack__(max_version=(1, 0), **options)
        except TypeError:
            self._capsule = tensor.__dlpack__(**options)
        name = _capsule_name(self._capsule)
        address = _capsule_pointer(self._capsule, name)
        self.read_only = False
        if name == b"dltensor_versioned":
            self.read_only = bool(_Versioned.from_address(address).flags & _READ_ONLY)
            address += _Versioned.tensor.offset
        self.tensor = DLTensor.from_buffer_copy(DLTensor.from_address(address))
        if disguised:
            self.tensor.code = BFLOAT
