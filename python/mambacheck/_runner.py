"""Makes an implementation's calls: places its inputs, guards them, and carries its own state."""

import itertools
import time
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from mambacheck._call import GRADIENT, OFFSETS, Call, Spec, Unsupported
from mambacheck._frameworks import DTYPES, Array, Tensor, Tensors, to_numpy
from mambacheck._function import Function, WrongResult, named_results, with_shape
from mambacheck._implementation import Implementation

OPAQUE_STATE = "opaque_state"
_KEPT_STATES = 8


@dataclass
class _Input:
    """Kept from call to call, so that steps do not copy the weights to a device again."""

    source: Array
    spec: Spec
    tensor: Tensor
    uses: int = 0

    def require_unchanged(self) -> None:
        self.uses += 1
        if self.uses.bit_count() != 1:  # a change to a weight would last, so look ever more rarely
            return
        before = np.broadcast_to(self.source, self.spec.broadcast_to or self.spec.shape)
        if to_numpy(self.tensor).tobytes() != before.tobytes():
            raise WrongResult(f"it changed the input '{self.spec.name}'")


class Runner:
    def __init__(self, implementation: Implementation) -> None:
        self.implementation = implementation
        self.framework = implementation.load_framework()
        self._inputs: dict[str, _Input] = {}
        self._states: dict[int, object] = {}
        self._tickets = itertools.count()
        self.nanoseconds = 0  # that the implementation took in the last call

    def choose(self, call: Call, arrays: dict[str, Array]) -> Function:
        return self.implementation.choose(call, self.framework, own_state=OPAQUE_STATE in arrays)

    def run(self, function: Function, call: Call, arrays: dict[str, Array]) -> dict[str, Array]:
        by_autodiff = call.is_backward and function.label != "backward"
        kept, self._inputs = self._inputs, {}  # after an error, any of them may have changed
        context = self.implementation.options.get("context", nullcontext)
        with self.framework.session(call.precision, gradients=call.is_backward), context():
            inputs = {
                name: self._place(arrays[name], spec, kept.get(name))
                for name, spec in call.inputs.items()
            }
            tensors = {name: each.tensor for name, each in inputs.items()}
            self.framework.wait_for(tensors)
            start = time.perf_counter_ns()
            if by_autodiff:
                results = self._differentiate(function, call, tensors)
            else:
                results, state = self._call(function, call, tensors, self._redeem(arrays))
                if state is not None:
                    results[OPAQUE_STATE] = self._ticket_for(state)
            self.framework.wait_for(results)
            self.nanoseconds = time.perf_counter_ns() - start
            # Copies, as the implementation may reuse its buffers.
            copies = {name: to_numpy(tensor).copy() for name, tensor in results.items()}
        for name in call.given_states:  # which may be updated in place
            del inputs[name]
        for each in inputs.values():
            each.require_unchanged()
        self._inputs = inputs
        return copies

    def _place(self, array: Array, spec: Spec, kept: _Input | None) -> _Input:
        if kept is not None and kept.source is array and kept.spec == spec:
            return kept
        return _Input(array, spec, self.framework.placed(array, spec))

    def _zeros(self, spec: Spec) -> Tensor:
        return self.framework.placed(np.zeros(spec.shape, DTYPES[spec.dtype]), spec)

    def _call(
        self, function: Function, call: Call, tensors: Tensors, state: object
    ) -> tuple[Tensors, object]:
        if call.path == "step" and not self.implementation.options.get("token_axis", True):
            tensors = {name: _token_of(each, call.inputs[name]) for name, each in tensors.items()}
        returned = function(call, tensors, state, self._zeros)
        state = None
        if self.implementation.has_own_state and isinstance(returned, tuple) and len(returned) > 1:
            returned, state = returned[0], returned[1] if len(returned) == 2 else returned[1:]
        results = named_results(returned, call, backward=function.label == "backward")
        shapes = {name: spec.shape for name, spec in (call.states | call.results).items()}
        return {
            name: with_shape(tensor, shapes[name]) if name in shapes else tensor
            for name, tensor in results.items()
        }, state

    def _differentiate(self, function: Function, call: Call, tensors: Tensors) -> Tensors:
        upstream = {
            name.removeprefix(GRADIENT): tensor
            for name, tensor in tensors.items()
            if name.startswith(GRADIENT)
        }
        fixed = {name: tensors[name] for name in tensors.keys() & {OFFSETS}}
        varied = {name: each for name, each in tensors.items() if GRADIENT + name in call.results}

        state_types = {}

        def forward(inputs: Tensors) -> Tensors:
            results, _ = self._call(function, call, inputs | fixed, None)
            if upstream.keys() - results.keys():
                raise Unsupported("it returns none of the profile's final states")
            for final in call.states.keys() & upstream.keys():
                state_types[call.states[final].name] = results[final].dtype
            return {name: results[name] for name in upstream}

        gradients = {}
        for name, gradient in self.framework.pull_back(forward, varied, upstream).items():
            spec = call.results[GRADIENT + name]
            if tuple(gradient.shape) != spec.shape:  # of a row that the heads share
                gradient = gradient.sum(spec.axes.index("H")).reshape(spec.shape)
            # Autodiff rounds a gradient to its result's type, and an empty member hands that back.
            narrow = state_types.get(name, gradient.dtype) if fixed else gradient.dtype
            if narrow.itemsize < gradient.dtype.itemsize:
                gradient = self.framework.cast(gradient, narrow)
            gradients[spec.name] = gradient
        return gradients

    def _ticket_for(self, state: object) -> Array:
        """The state stays here, whatever it is. The executable carries only its number."""
        ticket = next(self._tickets)
        self._states[ticket] = state
        self._states.pop(ticket - _KEPT_STATES, None)
        return np.array([ticket], np.int64).view(np.uint8)

    def _redeem(self, arrays: dict[str, Array]) -> object:
        if OPAQUE_STATE not in arrays:
            return None
        ticket = int.from_bytes(arrays[OPAQUE_STATE].tobytes(), "little")
        if ticket not in self._states:
            raise Unsupported("a state of its own design is resumed only once, and soon")
        return self._states.pop(ticket)


def _token_of(tensor: Tensor, spec: Spec) -> Tensor:
    return tensor.squeeze(spec.axes.index("T")) if "T" in spec.axes else tensor
