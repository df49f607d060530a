"""Judges raw f32 results without mambacheck: python compare.py CASES RESULTS."""

import json
import sys
from pathlib import Path

import numpy as np

cases, results = map(Path, sys.argv[1:])
for case in json.loads((cases / "manifest.json").read_text())["cases"]:
    for name in (name for name, t in case["tensors"].items() if t["role"] == "result"):
        truth, allowed = (
            np.fromfile(cases / t["file"], "<f8", np.prod(t["shape"]), offset=t["offset"])
            for t in (case["tensors"][name], case["tensors"][name + ".allowed_error"])
        )
        error = (
            np.fromfile(results / case["name"] / f"{name}.bin", "<f4").reshape(truth.shape) - truth
        )
        if case["tensors"][name].get("modulo_2pi"):
            error -= 2 * np.pi * np.round(error / (2 * np.pi))
        if not (abs(error) <= allowed).all():  # written so that a NaN fails
            sys.exit(f"{case['name']}: {name} is over its allowed error")
print("every element is within its allowed error")
