"""The little that a call needs of the CUDA driver, whichever framework owns the tensors."""

import ctypes as c
from collections.abc import Callable
from functools import cache


@cache
def _driver() -> c.CDLL:
    return c.CDLL("libcuda.so.1")


def _require(status: int, action: str) -> None:
    if status != 0:
        text = c.c_char_p()
        _driver().cuGetErrorString(status, c.byref(text))
        raise RuntimeError(f"{action}: {(text.value or b'unknown CUDA error').decode()}")


@cache
def _primary_context(ordinal: int) -> c.c_void_p:
    device, context = c.c_int(), c.c_void_p()
    action = f"opening GPU {ordinal}"
    _require(_driver().cuDeviceGet(c.byref(device), ordinal), action)
    _require(_driver().cuDevicePrimaryCtxRetain(c.byref(context), device), action)
    return context


def on_device(ordinal: int, work: Callable[[], None], *, wait: bool) -> Callable[[], None]:
    """Does the work on that GPU, which need not be the current one. It may wait for stream 0."""
    driver, context, popped = _driver(), _primary_context(ordinal), c.byref(c.c_void_p())

    def perform() -> None:
        _require(driver.cuCtxPushCurrent_v2(context), "choosing the GPU")
        try:
            work()
            if wait:
                _require(driver.cuStreamSynchronize(None), "a CUDA kernel failed")
        finally:
            driver.cuCtxPopCurrent_v2(popped)

    return perform
