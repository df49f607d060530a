"""Measures the diagnosis on random ports: python survey.py PRECISION PORTS [SEED] [-v]."""

import collections
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import ports
from conftest import BUILD
from safetensors.numpy import save_file


def random_port(seed, precision):
    """Returns a recording, its metadata, and the words for each of its one to seven differences."""
    random = np.random.default_rng(seed)
    op, R = ("layer", "scan")[seed % 2], (None, 2, None, 4)[seed // 2 % 4]
    ways = ports.draw(random, op, R is not None, random.integers(1, 8))
    tensors = ports.Port(ways, precision).record(ports.inputs(random, op, R))
    known = ports.catalogue(op, R is not None)
    words = [known[point][way] for point, way in ways.items()]
    return tensors, {"profile": "mamba3", "op": op, "precision": precision}, words


def grade(printed, words):
    if printed.startswith(("PASS", "INCONCLUSIVE")):
        return "did not fail"
    if "Matches if: " not in printed:
        return "unsolved"
    headline, _, rest = printed.partition("Matches if: ")[2].partition("\n")
    named = headline.split("; ")
    if len(named) == len(words) and all(word in headline for word in words):
        return "exact"
    # Some differences hide others, or are too small for the precision.
    doubts = [line for line in rest.splitlines() if "cannot tell" in line]
    true = [
        any(w in text or any(text in d and w in d for d in doubts) for w in words) for text in named
    ]
    return "true, but fewer or in doubt" if all(true) else "another set that matches"


def main(precision, count, first="0", verbose=None):
    grades, seconds = collections.Counter(), []
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "port.safetensors"
        for seed in range(int(first), int(first) + int(count)):
            tensors, metadata, words = random_port(seed, precision)
            save_file(tensors, file, metadata)
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            command = [BUILD / "bin/mambacheck", "verify", file]
            printed = subprocess.run(command, capture_output=True, text=True, check=False).stdout
            seconds.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
            result = grade(printed, words)
            grades[result] += 1
            if verbose and result != "exact":
                print(seed, result, words, "\n   ", printed.partition("FAIL. ")[2].split("\n\n")[0])
    print(dict(grades), f"CPU seconds: median {np.median(seconds):.2f}, most {max(seconds):.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
