"""What the adapters share."""

import functools
from collections.abc import Callable, Mapping
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from mambacheck._call import Call, Sizes
from mambacheck._frameworks import Tensor
from mambacheck._torch_layer import load_weights


def titled(distribution: str, part: str) -> str:
    try:
        return f"{distribution} {version(distribution)} {part}"
    except PackageNotFoundError:  # used from a checkout
        return f"{distribution} {part}"


def expansion(sizes: Sizes) -> float:
    """A factor for which int(factor * d) is H * P."""
    return (sizes.H * sizes.P + 0.5) / sizes.d


def rope_fraction(sizes: Sizes) -> float:
    return 1.0 if sizes.N // 2 == sizes.S else 0.5


def has_rope_and_skip(call: Call) -> bool | str:
    """What the authors' Mamba-3 layer, and its ports, cannot do without."""
    if call.sizes.N % 2 != 0 or call.sizes.S == 0:
        return "N must be even, and some pairs must turn"
    return bool(call.sizes.skip) or "its layer always has D"


def loading(build: Callable[[Call], Any]) -> Callable[[Call, Mapping[str, Tensor]], Any]:
    """From a function that builds a PyTorch layer, one that also gives it a case's weights."""
    last: dict[str, Any] = {}

    @functools.wraps(build)
    def load(call: Call, weights: Mapping[str, Tensor]) -> Any:
        key = f"{call.sizes} {call.eps}"
        if key not in last:
            last.clear()
            last[key] = build(call).eval()
        return load_weights(last[key], weights)

    return load
