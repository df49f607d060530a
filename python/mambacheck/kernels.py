"""Our kernels, or any plugin, on the caller's own tensors. Nothing is copied."""

import ctypes as c
import functools
import os
import sys
from collections.abc import Callable, Mapping

from mambacheck import _abi as abi
from mambacheck._call import GRADIENT, NO_BACKWARD, Unsupported
from mambacheck._command import FilePath, InputError, prefix
from mambacheck._cuda import on_device
from mambacheck._frameworks import Tensor, Tensors, framework_of, is_jax, is_torch, present
from mambacheck._outline import outline

__all__ = ["Plugin", "run"]


def _code(kind: str, name: str, names: tuple[str, ...]) -> int:
    if name not in names:
        raise InputError(f"unknown {kind} '{name}'; expected one of {', '.join(names)}")
    return names.index(name)


def _narrowest(tensors: Tensors) -> str:
    types = {str(each).removeprefix("torch.") for each in {t.dtype for t in tensors.values()}}
    order = {"bfloat16": "bf16", "float16": "f16", "float32": "f32"}
    return next((precision for name, precision in order.items() if name in types), "f64")


def _first(tensors: Tensors) -> Tensor:
    if not tensors:
        raise InputError("there are no inputs")
    return next(iter(tensors.values()))


def _after_pytorch(device: int, stream: int | None) -> int:
    """The stream to use. PyTorch's work so far comes before its own."""
    cuda = sys.modules["torch"].cuda
    current = cuda.current_stream(device)
    if stream is None or stream == current.cuda_stream:
        return int(current.cuda_stream)
    named = cuda.ExternalStream(stream, device) if stream else cuda.default_stream(device)
    named.wait_stream(current)
    return stream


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
        example = _first(inputs)
        kind, ordinal = device = abi.device_of(example)
        if kind != self._backend.device_type:
            raise InputError(f"the tensors are on a device for which {self.name} has no kernels")
        if kind == abi.CUDA and is_torch(example):
            stream = _after_pytorch(ordinal, stream)
        consumer = (stream or 0) if kind == abi.CUDA else None
        views = [abi.Views(tensors, device, consumer) for tensors in (inputs, outputs)]
        for name in views[1].read_only:
            if not is_jax(outputs[name]):
                raise InputError(f"the output '{name}' is read-only")
        call = abi.Call(
            profile.encode(),
            _code("op", op, abi.OPS),
            _code("path", path, abi.PATHS),
            _code("precision", precision or _narrowest(inputs), abi.PRECISIONS),
            eps,
            views[0].array,
            len(inputs),
            views[1].array,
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

        context = backend.context

        def enqueue() -> None:
            _raise_for(entry(context, call, message), message)

        work = on_device(ordinal, enqueue, wait=stream is None) if kind == abi.CUDA else enqueue

        def perform() -> Tensors:
            work()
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
    example = _first(tensors)
    precision = precision or _narrowest(tensors)
    shapes = tuple(tensor.shape for tensor in tensors.values())
    known = outline(tuple(tensors), shapes, profile, precision, groups)
    call, framework = known.call, framework_of(example)
    for name, shape in known.broadcasts.items():
        tensors[name] = framework.broadcast(tensors[name], shape)
    if outputs is None:
        outputs = {
            name: framework.empty(shape, call.results[name].dtype)
            for name, shape in known.results.items()
        }
    return _built_in(abi.device_of(example)[0]).bind(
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
