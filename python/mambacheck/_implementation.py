"""Python code as an implementation: its functions, and what it declares about itself."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any, TypedDict, Unpack

from mambacheck._call import GRADIENT, NO_BACKWARD, Call, Unsupported
from mambacheck._command import Choice, InputError, choices
from mambacheck._frameworks import FRAMEWORKS, Framework, is_torch_module
from mambacheck._function import STATE, Function
from mambacheck._guess import guess_framework

_METHODS = ("forward", "resume", "step", "recurrent", "backward")


class Options(TypedDict, total=False):
    """docs/python.md explains each."""

    profile: Choice
    precision: Choice
    op: Choice
    framework: str
    device: str
    sizes: Mapping[str, int]
    supports: Callable[[Call], bool | str]
    contract: str | Callable[[Call], str]
    context: Callable[[], AbstractContextManager[object]]
    token_axis: bool
    gradients: bool
    name: str
    forward: Callable[..., Any]
    resume: Callable[..., Any]
    step: Callable[..., Any]
    recurrent: Callable[..., Any]
    backward: Callable[..., Any]


class Implementation:
    """A function, an object with any of forward, resume, step, recurrent and backward, or a
    PyTorch layer, with the options under which it is checked."""

    def __init__(self, target: object = None, **options: Unpack[Options]) -> None:
        if unknown := options.keys() - Options.__annotations__.keys():
            raise TypeError(
                f"unknown option '{min(unknown)}'; expected {', '.join(Options.__annotations__)}"
            )
        self.options: Options = {**_options_of(target, options), **options}
        given: Mapping[str, Any] = self.options
        self.functions = {name: Function(name, given[name]) for name in _METHODS if name in given}
        if not self.functions:
            raise InputError(
                f"{target!r} is no implementation; expected a function, or an object with any of "
                + ", ".join(_METHODS)
            )
        self.name = self.options.get("name", "python")
        self.profiles = choices(self.options.get("profile"))
        self.precisions = choices(self.options.get("precision"))
        names = {name for function in self.functions.values() for name in function.names}
        self.ops = choices(self.options.get("op", "layer" if "input" in names else "scan"))
        self.has_own_state = STATE in names

    def load_framework(self) -> Framework:
        """Raises Unsupported if this machine lacks the device."""
        name = self.options.get("framework") or guess_framework(
            [each.function for each in self.functions.values()]
        )
        if name not in FRAMEWORKS:
            raise InputError(f"unknown framework '{name}'; expected {', '.join(FRAMEWORKS)}")
        return FRAMEWORKS[name](str(self.options.get("device", "cpu")))

    def scope(self) -> dict[str, tuple[str, ...]]:
        """The cases that a check selects unless it is told otherwise."""
        return {"profile": self.profiles, "op": self.ops, "precision": self.precisions or ("f32",)}

    def usual_sizes(self) -> str:
        """As in a case id."""
        sizes = self.options.get("sizes", {})
        return ",".join(name if size is True else f"{name}{size}" for name, size in sizes.items())

    def contract(self, call: Call) -> str:
        contract = self.options.get("contract", "")
        return contract(call) if callable(contract) else contract

    def choose(self, call: Call, framework: Framework, *, own_state: bool) -> Function:
        """The function that serves this call. Raises Unsupported if there is none."""
        differentiable = "backward" in self.functions or framework.has_autodiff
        if call.is_backward and not (differentiable and self.options.get("gradients", True)):
            raise Unsupported(NO_BACKWARD)
        self._require_declared(call)
        if call.placement == "other" or (call.placement != "compact" and not framework.has_strides):
            raise Unsupported(f"{framework.name} tensors are not placed this way")
        tensors = list(call.inputs)
        function = self._on_path(call.path, resumed=own_state or bool(call.given_states))
        if call.is_backward:
            if "backward" in self.functions:
                function = self.functions["backward"]
            else:
                tensors = [name for name in tensors if not name.startswith(GRADIENT)]
        function.require(call, tensors, own_state=own_state)
        answer = self.options.get("supports", lambda _: True)(call)
        if isinstance(answer, str) or not answer:
            raise Unsupported(answer or "supports() declined")
        return function

    def _require_declared(self, call: Call) -> None:
        for value, declared in (
            (call.profile, self.profiles),
            (call.op, self.ops),
            (call.precision, self.precisions),
        ):
            if declared and value not in declared:
                raise Unsupported(f"it is declared for {', '.join(declared)} only")
        for name, size in self.options.get("sizes", {}).items():
            if getattr(call.sizes, name) != size and not (name == "T" and call.path == "step"):
                raise Unsupported(f"it is built for {self.usual_sizes()}")

    def _on_path(self, path: str, *, resumed: bool) -> Function:
        prefill = ("resume", "forward") if resumed else ("forward", "resume")
        candidates = prefill if path == "parallel" else (path,)
        for name in candidates:
            if name in self.functions:
                return self.functions[name]
        raise Unsupported(f"it has no {'forward' if path == 'parallel' else path}()")


def _options_of(target: Any, given: Options) -> Options:
    """What the target itself tells."""
    if target is None:
        return {}
    if isinstance(target, Implementation):
        return target.options
    if isinstance(target, type):
        raise InputError(f"{target.__name__} is a class; expected an instance of it")
    if is_torch_module(target) and next(target.parameters(), None) is not None:
        from mambacheck._torch_layer import layer_options

        return layer_options(target, choices(given.get("profile")))
    methods: Any = {name: getattr(target, name) for name in _METHODS if hasattr(target, name)}
    if "forward" not in methods and callable(target):
        methods["forward"] = target
    options: Options = methods
    options["name"] = getattr(target, "__name__", type(target).__name__)
    return options
