"""What a call consists of. The executable describes it, so no profile is restated here."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from mambacheck._command import flags, run

Shape = tuple[int, ...]

OFFSETS = "cu_seqlens"
GRADIENT = "grad_"
NO_BACKWARD = "it has no backward pass"  # after just these words, the executable asks no more


class Unsupported(NotImplementedError):
    """Raised by an implementation to decline a call. That is a visible skip, not a failure."""


class Sizes(Mapping[str, int]):
    """The sizes of a case id, as `sizes.T` or `sizes["T"]`.

    An option such as `mimo` is 1. As an attribute, what the case does not have is 0.
    """

    def __init__(self, text: str) -> None:
        words = re.findall(r"([A-Za-z]+)(\d*)", text)
        self._text = text
        self._values = {name: int(number or 1) for name, number in words}

    def __getitem__(self, name: str) -> int:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __getattr__(self, name: str) -> int:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._values.get(name, 0)

    def __repr__(self) -> str:
        return self._text


@dataclass(frozen=True)
class Spec:
    """One tensor. Strides, offset and extent are there for a strided view, and count elements."""

    name: str
    role: str
    dtype: str
    shape: Shape
    axes: tuple[str, ...]
    broadcast_to: Shape | None = None
    strides: Shape | None = None
    offset: int = 0
    extent: int = 0

    @classmethod
    def parse(cls, fields: Mapping[str, Any]) -> "Spec":
        values: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()
        }
        return cls(**values)


@dataclass(frozen=True)
class Call:
    """Everything about a call but its tensors' values."""

    profile: str
    op: str
    path: str
    precision: str
    eps: float
    sizes: Sizes
    placement: str
    inputs: dict[str, Spec]
    results: dict[str, Spec]
    # By the name of each final state, the same state as an input, whether or not the call has it.
    states: dict[str, Spec]

    @classmethod
    def parse(cls, text: str) -> "Call":
        fields = json.loads(text)
        specs = [Spec.parse(each) for each in fields.pop("tensors")]
        states = {pair["final"]: Spec.parse(pair["initial"]) for pair in fields.pop("states")}
        return cls(
            sizes=Sizes(fields.pop("sizes")),
            inputs={spec.name: spec for spec in specs if spec.role in ("input", "initial_state")},
            results={spec.name: spec for spec in specs if spec.role in ("output", "final_state")},
            states=states,
            **fields,
        )

    @cached_property
    def given_states(self) -> list[str]:
        return [spec.name for spec in self.states.values() if spec.name in self.inputs]

    @property
    def is_backward(self) -> bool:
        return GRADIENT + "out" in self.inputs


@lru_cache(maxsize=1024)
def _describe(arguments: tuple[str, ...]) -> Call:
    return Call.parse(run(["tensors", "--json", *arguments]))


def describe(
    shapes: Mapping[str, Shape], profile: str, precision: str = "f32", groups: int | None = None
) -> Call:
    """The call that has inputs of these shapes."""
    tensors = [f"{name}={'x'.join(map(str, shape))}" for name, shape in shapes.items()]
    return _describe(
        tuple(flags(profile=profile, precision=precision, groups=groups, shape=tensors))
    )
