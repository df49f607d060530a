"""Takes the place of Triton's autotuning, which compiles dozens of variants for each new shape."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import Any

Launch = tuple[int, int, int | None]  # warps, stages and the limit on registers

_PLAIN: Launch = (4, 1, None)


def autotuners(package: str) -> dict[Any, str]:
    """Those of the package's modules that are imported, with their kernels' names."""
    kind = import_module("triton.runtime.autotuner").Autotuner
    return {
        value: name
        for path, module in list(sys.modules.items())
        if path.startswith(package + ".")
        for name, value in vars(module).items()
        if isinstance(value, kind)
    }


def _nearest(configs: list[Any], launch: Launch) -> Any:
    """One of the kernel's own, which may have block sizes and hooks. Small blocks always fit."""
    warps, stages, registers = launch
    return min(
        configs,
        key=lambda config: (
            sum(size for size in config.kwargs.values() if isinstance(size, int)),
            abs(config.num_warps - warps),
            abs(config.num_stages - stages),
            config.maxnreg != registers,
        ),
    )


@contextmanager
def pinned(kernels: Mapping[Any, str], launches: Mapping[str, Launch]) -> Iterator[None]:
    """Each kernel has one configuration meanwhile: the nearest to its launch, or to a plain one."""
    originals = {kernel: kernel.configs for kernel in kernels}
    for kernel, name in kernels.items():
        kernel.configs = [_nearest(kernel.configs, launches.get(name, _PLAIN))]
    try:
        yield
    finally:
        for kernel, configs in originals.items():
            kernel.configs = configs
