"""Stands in for a port that cannot be linked to: python port.py CASES RESULTS.

It reads the inputs of a golden set of mamba3-dense scans in f32, by the manifest alone, and writes
each result as raw f32.
"""

import json
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Tensors = dict[str, NDArray[np.float32]]


def scan(t: Tensors) -> Tensors:
    b, T, H, _, P = t["x"].shape
    zeros = np.zeros((b, H, t["B"].shape[-1], P), np.float32)
    h, write = t.get("initial_h", zeros), t.get("initial_write", zeros)
    out = np.empty_like(t["x"])
    for s in range(T):
        dt, adt, lam = (t[name][:, s, :, None, None] for name in ("dt", "adt", "lam"))
        h = np.exp(adt) * (h + (1 - lam) * dt * write)
        phi = dt * t["theta"][:, s, :, :, None]
        pairs = 2 * phi.shape[2]
        turned = (h[:, :, 0:pairs:2] + 1j * h[:, :, 1:pairs:2]) * np.exp(1j * phi)
        h[:, :, 0:pairs:2], h[:, :, 1:pairs:2] = turned.real, turned.imag
        write = t["B"][:, s].swapaxes(2, 3) @ t["x"][:, s]
        h = h + lam * dt * write
        out[:, s] = t["C"][:, s] @ h
    return {"out": out, "final_h": h, "final_write": write}


cases, results = map(Path, sys.argv[1:])
for case in json.loads((cases / "manifest.json").read_text())["cases"]:
    inputs = {
        name: np.fromfile(
            cases / t["file"], "<f4", np.prod(t["shape"]), offset=t["offset"]
        ).reshape(t["shape"])
        for name, t in case["tensors"].items()
        if t["role"] == "input"
    }
    (results / case["name"]).mkdir(parents=True, exist_ok=True)
    for name, value in scan(inputs).items():
        value.astype("<f4").tofile(results / case["name"] / f"{name}.bin")
