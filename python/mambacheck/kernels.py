"""Our kernels, or any plugin, on the caller's own tensors. Nothing is copied."""

import ctypes as c
import functools
import os
import sys
from collections.abc import Callable, Mapping

from mambacheck import _abi as abi
from mambacheck._call import GRADIENT, NO_BACKWARD, Unsupported, describe
from mambacheck._command import FilePath, InputError, prefix
from mambacheck._frameworks import Tensor, Tensors, framework_of, is_jax, is_torch, present

__all__ = ["Plugin", "run"]


def _code(kind: str, name: str, names: tuple[str, ...]) -> int:
    if name not in names:
        raise InputError(f"unknown {kind} '{name}'; expected one of {', '.join(names)}")
    return names.index(name)


def _device_type(tensor: Tensor) -> int:
    return abi.CUDA if tensor.__dlpack_device__()[0] == abi.CUDA else abi.CPU


def _narrowest(tensors: Tensors) -> str:
    types = {str(tensor.dtype).removeprefix("torch.") for tensor in tensors.values()}
    order = {"bfloat16": "bf16", "float16": "f16", "float32": "f32"}
    return next((precision for name, precision in order.items() if name in types), "f64")


def _listed(views: Mapping[str, abi.View]) -> "c.Array[abi.NamedTensor]":
    items = [abi.NamedTensor(name.encode(), view.tensor) for name, view in views.items()]
    return (abi.NamedTensor * len(items))(*items)


def _raise_for(status: int, message: "c.Array[c.c_char]") -> None:
    if status != abi.OK:
        kinds = {abi.UNSUPPORTED: Unsupported, abi.INVALID: InputError}
        raise kinds.get(status, RuntimeError)(message.value.decode(errors="replace"))


class Plugin:
    """A shared library with the C ABI. Raises Unsupported if this machine cannot run it."""

    def __init__(self, library: FilePath) -> None:
        entry = c.CDLL(os.path.abspath(library)).mambacheck_backend
        entry.restype = c.POINTER(abi.Backend)
        message = c.create_string_buffer(abi.MESSAGE_BYTES)
        backend = entry(abi.ABI_VERSION, message)
        _raise_for(abi.OK if backend else abi.UNSUPPORTED, message)
        self._backend = backend.contents
        self.name: str = self._backend.name.decode(errors="replace")

    def bind(
        self,
        inputs: Tensors,
        outputs: Tensors,
        *,
        profile: str,
        op: str = "scan",
        path: str = "parallel",
        precision: str | None = None,
        eps: float = 1e-5,
        groups: int = 1,
        stream: int | None = None,
    ) -> Callable[[], Tensors]:
        """A function that makes this call each time, at little cost, and returns `outputs`.

        On CUDA it only enqueues work: on `stream`, or on the one that is now current in PyTorch.
        With neither, it waits for the work.
        """
        example = next(iter(inputs.values()))
        on_cuda = _device_type(example) == abi.CUDA
        if on_cuda and stream is None and is_torch(example):
            stream = sys.modules["torch"].cuda.current_stream(example.device).cuda_stream
        waits = on_cuda and stream is None
        consumer = (stream or 0) if on_cuda else None
        views = [
            {name: abi.View(tensor, consumer) for name, tensor in tensors.items()}
            for tensors in (inputs, outputs)
        ]
        for name, view in views[1].items():
            if view.read_only and not is_jax(outputs[name]):
                raise InputError(f"the output '{name}' is read-only")
        call = abi.Call(
            profile.encode(),
            _code("op", op, abi.OPS),
            _code("path", path, abi.PATHS),
            _code("precision", precision or _narrowest(inputs), abi.PRECISIONS),
            eps,
            _listed(views[0]),
            len(inputs),
            _listed(views[1]),
            len(outputs),
            stream,
            groups,
        )
        call.kept_alive = views
        backend, message = self._backend, c.create_string_buffer(abi.MESSAGE_BYTES)
        entry = backend.backward if GRADIENT + "out" in inputs else backend.run
        if not entry:
            raise Unsupported(NO_BACKWARD)
        _raise_for(backend.supports(backend.context, call, abi.Traits(), message), message)

        def perform() -> Tensors:
            _raise_for(entry(backend.context, call, message), message)
            if waits and c.CDLL("libcuda.so.1").cuStreamSynchronize(None) != 0:
                raise RuntimeError("a CUDA kernel failed")
            return outputs

        return perform


@functools.cache
def _built_in(device_type: int) -> Plugin:
    name = "cuda" if device_type == abi.CUDA else "cpu"
    library = prefix() / f"lib/libmambacheck_{name}.so"
    if not library.exists():
        raise Unsupported(f"the {name} kernels are not part of this build")
    return Plugin(library)


def run(
    inputs: Mapping[str, Tensor | None],
    *,
    profile: str,
    path: str = "parallel",
    precision: str | None = None,
    outputs: Tensors | None = None,
    eps: float | None = None,
    groups: int | None = None,
    stream: int | None = None,
) -> Tensors:
    """Runs a scan, a layer if there is an `input`, or a backward pass if there is a `grad_out`.

    Returns `out` and the final states, or the gradients, in the inputs' framework and on their
    device. With `outputs`, only those are written, in place; a state may be its own input.
    `precision` is by default that of the narrowest input.
    """
    tensors = present(inputs)
    precision = precision or _narrowest(tensors)
    call = describe(
        {name: tuple(t.shape) for name, t in tensors.items()}, profile, precision, groups
    )
    if unused := tensors.keys() - call.inputs.keys():
        raise InputError(f"a {profile} {call.op} has no input named {', '.join(sorted(unused))}")
    example = next(iter(tensors.values()))
    framework = framework_of(example)
    for name, tensor in tensors.items():
        if (shape := call.inputs[name].broadcast_to) is not None:
            tensors[name] = framework.broadcast(tensor, shape)
    if outputs is None:
        outputs = {name: framework.empty(spec) for name, spec in call.results.items()}
    return _built_in(_device_type(example)).bind(
        tensors,
        outputs,
        profile=profile,
        op=call.op,
        path=path,
        precision=precision,
        eps=call.eps if eps is None else eps,
        groups=call.sizes.G,
        stream=stream,
    )()
