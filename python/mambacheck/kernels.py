"""Our kernels, or any plugin, on the caller's own tensors. Nothing is copied."""

import ctypes as c
import functools
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any, TypedDict, Unpack

from mambacheck import _abi as abi
from mambacheck._call import GRADIENT, NO_BACKWARD, Unsupported
from mambacheck._command import FilePath, InputError, prefix
from mambacheck._cuda import on_device
from mambacheck._frameworks import DTYPES, Tensor, Tensors, framework_of, is_jax, is_torch, present
from mambacheck._outline import Outline, outline

__all__ = ["Plugin", "Settings", "bind", "run"]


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


def _is_traced(tensors: Tensors) -> bool:
    tracer = sys.modules["jax"].core.Tracer
    return any(issubclass(kind, tracer) for kind in set(map(type, tensors.values())))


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


class Settings(TypedDict, total=False):
    path: str
    precision: str | None  # by default, that of the narrowest input
    eps: float | None
    groups: int | None
    outputs: Tensors | None  # only these are written, in place; a state may be its own input
    stream: int | None


def _outlined(tensors: Tensors, profile: str, settings: Settings) -> tuple[Outline, dict[str, Any]]:
    """And the arguments of Plugin.bind."""
    if unknown := settings.keys() - Settings.__optional_keys__:
        raise TypeError(f"unknown option '{min(unknown)}'")
    precision = settings.get("precision") or _narrowest(tensors)
    shapes = tuple(tensor.shape for tensor in tensors.values())
    known = outline(tuple(tensors), shapes, profile, precision, settings.get("groups"))
    eps = settings.get("eps")
    return known, {
        "profile": profile,
        "op": known.call.op,
        "path": settings.get("path", "parallel"),
        "precision": precision,
        "eps": known.call.eps if eps is None else eps,
        "groups": known.call.sizes.G,
    }


def _bind(tensors: Tensors, profile: str, settings: Settings) -> Callable[[], Tensors]:
    example = _first(tensors)
    known, arguments = _outlined(tensors, profile, settings)
    framework = framework_of(example)
    for name, shape in known.broadcasts.items():
        tensors[name] = framework.broadcast(tensors[name], shape)
    outputs = settings.get("outputs")
    if outputs is None:
        outputs = {
            name: framework.empty(shape, known.call.results[name].dtype)
            for name, shape in known.results.items()
        }
    elif unknown := outputs.keys() - known.results.keys():
        raise InputError(f"no result is named {min(unknown)}; expected {', '.join(known.results)}")
    plugin = _built_in(abi.device_of(example)[0])
    return plugin.bind(tensors, outputs, stream=settings.get("stream"), **arguments)


def _in_jax_program(tensors: Tensors, profile: str, settings: Settings) -> Tensors:
    """XLA calls back with its own buffers and its own stream."""
    import jax
    from jax.experimental.buffer_callback import buffer_callback

    if settings.get("outputs") is not None or settings.get("stream") is not None:
        raise InputError("under jax.jit, JAX chooses the outputs and the stream")
    known, arguments = _outlined(tensors, profile, settings)
    for name, shape in known.broadcasts.items():
        tensors[name] = jax.numpy.broadcast_to(tensors[name], shape)

    def perform(context: Any, outputs: Tensors, inputs: Tensors) -> None:
        kind, _ = abi.device_of(_first(inputs))
        stream = context.stream if kind == abi.CUDA else None
        _built_in(kind).bind(inputs, outputs, stream=stream, **arguments)()

    results = {
        name: jax.ShapeDtypeStruct(shape, DTYPES[known.call.results[name].dtype])
        for name, shape in known.results.items()
    }
    return dict(buffer_callback(perform, results)(tensors))


def bind(
    inputs: Mapping[str, Tensor | None], *, profile: str, **settings: Unpack[Settings]
) -> Callable[[], Tensors]:
    """Prepares what `run` does. Each call of the result reads and writes the same memory."""
    return _bind(present(inputs), profile, settings)


def run(
    inputs: Mapping[str, Tensor | None], *, profile: str, **settings: Unpack[Settings]
) -> Tensors:
    """Runs a scan, a layer if there is an `input`, or a backward pass if there is a `grad_out`.

    Returns `out` and the final states, or the gradients, in the inputs' framework and on their
    device.
    """
    tensors = present(inputs)
    if "jax" in sys.modules and _is_traced(tensors):
        return _in_jax_program(tensors, profile, settings)
    return _bind(tensors, profile, settings)()
