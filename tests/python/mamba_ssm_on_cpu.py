"""The authors' Triton kernels in the interpreter of Triton 3.9.0, which needs no GPU.

    mambacheck check tests/python/mamba_ssm_on_cpu.py:siso --path parallel

It patches Triton and PyTorch, so it is only for a worker process.
"""

import contextlib
import os
from importlib import import_module
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import torch

import mambacheck

os.environ["TRITON_INTERPRET"] = "1"
tl = import_module("triton.language")
interpreter = import_module("triton.runtime.interpreter")
Builder, Handle = interpreter.InterpreterBuilder, interpreter.TensorHandle
np.seterr(all="ignore")  # masked lanes overflow


def replaces(owner):
    """The function gets the method of its name, and then that method's arguments."""

    def install(function):
        original = getattr(owner, function.__name__)
        setattr(owner, function.__name__, lambda *args, **kw: function(original, *args, **kw))

    return install


# The interpreter keeps bf16 in uint16, and would compute with the integers.
def is_bf16(handle):
    return handle.dtype.scalar == tl.bfloat16


def widened(handle):
    if not is_bf16(handle):
        return handle
    return Handle(handle.data.view(ml_dtypes.bfloat16).astype(np.float32), tl.float32)


def rounded(values):
    return Handle(np.asarray(values).astype(ml_dtypes.bfloat16).view(np.uint16), tl.bfloat16)


@replaces(Builder)
def cast_impl(original, self, source, to):
    if to.scalar == tl.bfloat16:
        return rounded(widened(source).data)
    return original(self, widened(source), to)


@replaces(Builder)
def create_fp_to_fp(_, self, source, to, _rounding):
    return self.cast_impl(source, to)


@replaces(Builder)
def unary_op(original, self, x, op):
    return rounded(op(widened(x).data)) if is_bf16(x) else original(self, x, op)


@replaces(Builder)
def binary_op(original, self, x, y, op):
    if not is_bf16(x):
        return original(self, x, y, op)
    result = op(widened(x).data, widened(y).data)
    return Handle(result, tl.int1) if result.dtype == bool else rounded(result)


@replaces(Builder)
def create_dot(original, self, a, b, *rest):
    return original(self, widened(a), widened(b), *rest)


@replaces(Builder)
def create_atomic_rmw(original, self, op, pointers, value, mask, *rest):
    if not is_bf16(value):
        return original(self, op, pointers, value, mask, *rest)
    assert op.name == "FADD"
    old = self.create_masked_load(pointers, mask, None, None, False)
    self.create_masked_store(pointers, self.create_fadd(old, value), mask, None)
    return old


@replaces(Builder)
def create_inline_asm(_, self, assembly, _constraints, values, *_rest):
    exact = {"cos": np.cos, "sin": np.sin, "tanh": np.tanh}[assembly.partition(".approx")[0]]
    result = Handle(exact(widened(values[0]).data.astype(np.float32)), tl.float32)
    return SimpleNamespace(get_result=lambda _: result)


@replaces(import_module("triton.runtime.autotuner").Autotuner)
def __init__(original, self, *args, **kwargs):
    original(self, *args, **kwargs)
    self.configs = self.configs[:1]


torch.cuda.device = lambda _: contextlib.nullcontext()
torch.Tensor.is_cuda = property(lambda _: True)

adapters = import_module("mambacheck.adapters.mamba_ssm")
siso, layer, mamba2 = (
    mambacheck.Implementation(each, device="cpu")
    for each in (adapters.siso, adapters.layer, adapters.mamba2)
)
