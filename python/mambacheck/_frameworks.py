"""Moves tensors between NumPy, in which they reach us, and an implementation's own framework."""

import functools
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from mambacheck._call import NO_BACKWARD, Shape, Spec, Unsupported
from mambacheck._command import InputError

Array = np.ndarray[Any, np.dtype[Any]]
Tensor = Any  # of NumPy, PyTorch or JAX
Tensors = dict[str, Tensor]

# A checkout runs under the user's own interpreter. PyTorch code can do without ml_dtypes, as its
# bf16 only passes through NumPy as bytes.
_HAS_BF16 = find_spec("ml_dtypes") is not None

DTYPES: dict[str, np.dtype[Any]] = {
    "F64": np.dtype(np.float64),
    "F32": np.dtype(np.float32),
    "F16": np.dtype(np.float16),
    "BF16": np.dtype(import_module("ml_dtypes").bfloat16 if _HAS_BF16 else "V2"),
    "I32": np.dtype(np.int32),
    "I64": np.dtype(np.int64),
    "U8": np.dtype(np.uint8),
}
_NAMES = {dtype: name for name, dtype in DTYPES.items()}

# What autodiff says of code that was written for inference alone.
_NOT_DIFFERENTIABLE = (
    "modified by an inplace operation",
    "is being used in an in-place operation",
    "does not require grad and does not have a grad_fn",
    "Can't call numpy() on Tensor that requires grad",
    "don't support automatic differentiation",
    "Reverse-mode differentiation does not work",
    "cannot be differentiated",
    "do not support JVP",
    "was called on traced array",
)


def dtype_name(dtype: np.dtype[Any]) -> str:
    if dtype not in _NAMES:
        raise TypeError(f"a tensor is of {dtype}; expected float64, float32, float16 or bfloat16")
    return _NAMES[dtype]


def _spread(array: Array, spec: Spec) -> Array:
    """The memory of a strided view. Its gaps are all ones, which is NaN in every float type."""
    assert spec.strides is not None
    memory = np.full(spec.extent * array.itemsize, 0xFF, np.uint8).view(array.dtype)
    _strided(memory, spec)[...] = array
    return memory


def _strided(memory: Array, spec: Spec) -> Array:
    strides = [stride * memory.itemsize for stride in spec.strides or ()]
    return np.ndarray(
        spec.shape, memory.dtype, memory.view(np.uint8), spec.offset * memory.itemsize, strides
    )


class Framework:
    """NumPy, and the interface of the others."""

    name = "numpy"
    has_strides = True
    has_autodiff = False

    def __init__(self, device: str = "cpu") -> None:
        if device != "cpu":
            raise InputError(f"NumPy has no device '{device}'; say framework='torch' or 'jax'")

    def tensor(self, array: Array) -> Tensor:
        """A compact copy, on the device."""
        return array.copy()

    def placed(self, array: Array, spec: Spec) -> Tensor:
        """A copy that lies in memory as the spec says."""
        tensor = self.tensor(array) if spec.strides is None else self._view(array, spec)
        return tensor if spec.broadcast_to is None else self.broadcast(tensor, spec.broadcast_to)

    def _view(self, array: Array, spec: Spec) -> Tensor:
        return _strided(_spread(array, spec), spec)

    def broadcast(self, tensor: Tensor, shape: tuple[int, ...]) -> Tensor:
        return np.broadcast_to(tensor, shape)

    def cast(self, tensor: Tensor, dtype: Any) -> Tensor:
        return tensor.astype(dtype)

    def empty(self, shape: Shape, dtype: str) -> Tensor:
        return np.empty(shape, DTYPES[dtype])

    def session(self, precision: str, *, gradients: bool = False) -> AbstractContextManager[object]:
        """The settings under which a call is made."""
        if precision == "bf16" and not _HAS_BF16:
            raise Unsupported("NumPy needs the package ml_dtypes for bf16")
        return nullcontext()

    def pull_back(
        self, function: Callable[[Tensors], Tensors], inputs: Tensors, upstream: Tensors
    ) -> Tensors:
        """The gradients of the inputs, given those on the function's results."""
        try:
            return self._pull_back(function, inputs, upstream)
        except (RuntimeError, TypeError, ValueError) as error:
            for phrase in _NOT_DIFFERENTIABLE:
                if phrase in str(error):
                    raise Unsupported(f"autodiff cannot go through it: ... {phrase}") from error
            raise

    def _pull_back(
        self, function: Callable[[Tensors], Tensors], inputs: Tensors, upstream: Tensors
    ) -> Tensors:
        raise Unsupported(NO_BACKWARD)

    def wait_for(self, tensors: Tensors) -> None:
        """Returns once the device has computed them."""

    def is_sound(self) -> bool:
        """False once an error has made the device unusable."""
        return True


class Torch(Framework):
    name = "torch"
    has_autodiff = True

    def __init__(self, device: str = "cpu") -> None:
        import torch

        self._torch = torch
        try:
            self._device = torch.device(device)
        except RuntimeError as error:
            raise InputError(f"PyTorch has no device '{device}'; try 'cuda'") from error
        if self._device.type == "cuda":
            if not torch.cuda.is_available():
                raise Unsupported("PyTorch finds no CUDA device")
            if (self._device.index or 0) >= torch.cuda.device_count():
                raise Unsupported(f"PyTorch finds no device {device}")
        self._dtypes = {
            dtype: getattr(torch, "bfloat16" if name == "BF16" else dtype.name)
            for name, dtype in DTYPES.items()
        }

    def tensor(self, array: Array) -> Tensor:
        tensor = self._torch.empty(array.shape, dtype=self._dtypes[array.dtype])
        to_numpy(tensor)[...] = array
        return tensor.to(self._device)

    def _view(self, array: Array, spec: Spec) -> Tensor:
        return self.tensor(_spread(array, spec)).as_strided(spec.shape, spec.strides, spec.offset)

    def broadcast(self, tensor: Tensor, shape: tuple[int, ...]) -> Tensor:
        return tensor.expand(shape)

    def cast(self, tensor: Tensor, dtype: Any) -> Tensor:
        return tensor.to(dtype)

    def empty(self, shape: Shape, dtype: str) -> Tensor:
        return self._torch.empty(shape, dtype=self._dtypes[DTYPES[dtype]], device=self._device)

    @contextmanager
    def session(self, precision: str, *, gradients: bool = False) -> Iterator[object]:
        with self._torch.set_grad_enabled(gradients), ExitStack() as stack:
            if self._device.type == "cuda":  # Triton and extensions launch on the current one
                stack.enter_context(self._torch.cuda.device(self._device))
            yield None

    def _pull_back(
        self, function: Callable[[Tensors], Tensors], inputs: Tensors, upstream: Tensors
    ) -> Tensors:
        leaves = {name: tensor.detach().requires_grad_() for name, tensor in inputs.items()}
        results = function(leaves)
        # A detached result or input is a fault, which shows as a gradient of zero.
        names = [name for name in upstream if name == "out" or results[name].requires_grad]
        gradients = self._torch.autograd.grad(
            [results[name] for name in names],
            list(leaves.values()),
            [upstream[name].to(results[name].dtype) for name in names],
            allow_unused=True,
        )
        return {
            name: self._torch.zeros_like(leaf) if gradient is None else gradient
            for (name, leaf), gradient in zip(leaves.items(), gradients, strict=True)
        }

    def wait_for(self, tensors: Tensors) -> None:
        if self._device.type == "cuda":
            self._torch.cuda.synchronize(self._device)

    def is_sound(self) -> bool:
        try:
            self.wait_for({})
        except RuntimeError:
            return False
        return True


class Jax(Framework):
    name = "jax"
    has_strides = False
    has_autodiff = True

    def __init__(self, device: str = "cpu") -> None:
        import jax

        self._jax = jax
        platform, _, index = device.partition(":")
        try:
            devices = jax.devices(platform)
        except RuntimeError as error:
            raise Unsupported(f"JAX finds no {platform} device") from error
        if int(index or 0) >= len(devices):
            raise Unsupported(f"JAX finds no device {device}")
        self._device = devices[int(index or 0)]

    def wait_for(self, tensors: Tensors) -> None:
        self._jax.block_until_ready(tensors)

    def tensor(self, array: Array) -> Tensor:
        return self._jax.device_put(array.copy(), self._device)

    def placed(self, array: Array, spec: Spec) -> Tensor:
        return self.tensor(np.broadcast_to(array, spec.broadcast_to or spec.shape))

    def broadcast(self, tensor: Tensor, shape: tuple[int, ...]) -> Tensor:
        return self._jax.numpy.broadcast_to(tensor, shape)

    def empty(self, shape: Shape, dtype: str) -> Tensor:
        return self._jax.numpy.zeros(shape, DTYPES[dtype], device=self._device).block_until_ready()

    def session(self, precision: str, *, gradients: bool = False) -> AbstractContextManager[object]:
        if precision != "f64":
            return nullcontext()
        home = self._jax if hasattr(self._jax, "enable_x64") else self._jax.experimental
        session: AbstractContextManager[object] = home.enable_x64(True)
        return session

    def _pull_back(
        self, function: Callable[[Tensors], Tensors], inputs: Tensors, upstream: Tensors
    ) -> Tensors:
        results, pull = self._jax.vjp(function, inputs)
        (gradients,) = pull({name: upstream[name].astype(results[name].dtype) for name in results})
        return dict(gradients)


FRAMEWORKS = {kind.name: kind for kind in (Framework, Torch, Jax)}


def is_torch(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def is_torch_module(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].nn.Module)


def is_jax(value: object) -> bool:
    return "jax" in sys.modules and isinstance(value, sys.modules["jax"].Array)


def is_tensor(value: object) -> bool:
    return isinstance(value, np.ndarray) or is_torch(value) or is_jax(value)


@functools.cache
def _torch_on(device: object) -> Framework:
    return Torch(str(device))


def framework_of(tensor: Tensor) -> Framework:
    """That of this tensor, on its device."""
    if is_torch(tensor):
        return _torch_on(tensor.device)
    if is_jax(tensor):
        (device,) = tensor.devices()
        return Jax(f"{device.platform}:{sys.modules['jax'].devices(device.platform).index(device)}")
    return Framework()


def to_numpy(tensor: Tensor) -> Array:
    """On the host. It may share the tensor's memory."""
    if not is_torch(tensor):
        return np.asarray(tensor)
    torch, host = sys.modules["torch"], tensor.detach().cpu()
    if host.dtype == torch.bfloat16:
        return np.asarray(host.view(torch.int16).numpy()).view(DTYPES["BF16"])
    return np.asarray(host.numpy())


def present(tensors: Mapping[str, Tensor | None]) -> Tensors:
    """An optional tensor may be given as None."""
    for name, tensor in tensors.items():
        if tensor is not None and not hasattr(tensor, "shape"):
            raise InputError(f"'{name}' is a {type(tensor).__name__}; expected a tensor")
    return {name: tensor for name, tensor in tensors.items() if tensor is not None}
