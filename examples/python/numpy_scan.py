"""Mamba-3's SISO scan in NumPy, and its verdict.

python examples/python/numpy_scan.py
mambacheck check examples/python/numpy_scan.py:scan --profile mamba3
"""

from typing import Any

import numpy as np

import mambacheck

Array = np.ndarray[Any, Any]


def sigmoid(x: Array) -> Any:
    return np.exp(-np.logaddexp(0, -x))


def turned(x: Array, angle: Array) -> Array:
    """Turns the first pairs of the last axis."""
    end, cos, sin = 2 * angle.shape[-1], np.cos(angle), np.sin(angle)
    a, b, result = x[..., 0:end:2], x[..., 1:end:2], x.copy()
    result[..., 0:end:2], result[..., 1:end:2] = a * cos - b * sin, a * sin + b * cos
    return result


def scan(
    Q: Array,
    K: Array,
    V: Array,
    ADT: Array,
    DT: Array,
    Trap: Array,
    Angles: Array,
    Q_bias: Array,
    K_bias: Array,
    D: Array | None = None,
    Z: Array | None = None,
    state: Any = None,
) -> tuple[Array, Any]:
    Q = np.repeat(Q, V.shape[2] // Q.shape[2], axis=2) + Q_bias
    K = np.repeat(K, V.shape[2] // K.shape[2], axis=2) + K_bias
    h, write = state or (0, 0)  # the state is of our own design
    out = np.empty_like(V)
    for t in range(V.shape[1]):
        alpha, dt, logit = (each[:, :, t, None, None] for each in (ADT, DT, Trap))
        angle = -np.pi * np.tanh(Angles[:, t, :, None]) * dt
        new = V[:, t, :, :, None] * K[:, t, :, None]
        old = np.exp(alpha) * (h + sigmoid(-logit) * dt * write) + np.zeros_like(new)
        h, write = turned(old, angle) + sigmoid(logit) * dt * new, new
        out[:, t] = (h * Q[:, t, :, None]).sum(-1)
    if D is not None:
        out += D[:, None] * V
    return out if Z is None else out * Z * sigmoid(Z), (h, write)


if __name__ == "__main__":
    result = mambacheck.check(scan, step=scan, profile="mamba3", precision="f32")
    print(result)
    result.assert_ok()
