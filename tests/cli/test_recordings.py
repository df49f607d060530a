"""Results of implementations that this project did not write. They are kept outside it."""

import os
from pathlib import Path

import numpy as np
import pytest
import survey
from conftest import ROOT, load, mambacheck

FOLDER = Path(os.environ.get("MAMBACHECK_RECORDINGS", ROOT.parent / "shared/recordings"))
pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason=f"no recordings in {FOLDER}")


def recordings(*patterns):
    files = [file for pattern in patterns for file in sorted(FOLDER.glob(pattern + ".safetensors"))]
    assert files or not FOLDER.is_dir()
    return pytest.mark.parametrize("file", files, ids=lambda f: f"{f.parent.name}/{f.stem}")


correct = recordings(
    "dense/*", "authors-*/*", "ports/authors_*", "ports/conforming_*", "transformers/*"
)


@correct
def test_a_correct_recording_passes(file):
    assert "1 passed" in mambacheck("verify", file)


@correct
def test_it_fails_with_a_gain(file, save):
    tensors, metadata = load(file)
    out = tensors["out"]
    gain = 1.05 if metadata["precision"] == "bf16" else 1.0001
    tensors["out"] = (out.astype(np.float64) * gain).astype(out.dtype)
    mambacheck("verify", save(tensors, metadata), status=1)


@correct
def test_our_kernels_pass_on_its_inputs(file, tmp_path):
    mambacheck("run", "cpu", file, "-o", tmp_path / "ours.safetensors")
    mambacheck("verify", tmp_path / "ours.safetensors")


@recordings("ports/differs_*")
@pytest.mark.parametrize("precision", ["f32", "bf16"])
def test_a_port_that_differs_fails_whatever_it_claims(file, precision):
    mambacheck("verify", file, "--precision", precision, status=1)


@recordings("ports/differs_a")
def test_the_port_of_the_older_release_passes_as_that(file):
    mambacheck("verify", file, "--profile", "mamba3-2.3.2")


SOFTPLUS, RAW, HALVED = "-softplus(a)", "without pi*tanh", "beta = (lam/2) dt, without alpha"
DIFFERENCES = {
    "differs_a": [SOFTPLUS],
    "differs_b": [SOFTPLUS, RAW, HALVED],
    "differs_c": ["constant +1e-4", RAW, HALVED],
    "differs_d": ["-exp(A_log)", RAW, "the other way", "adjacent", "N*R", "[N,R]", "uses V"],
}


@recordings("ports/differs_[a-d]")
def test_a_port_that_differs_is_explained(file):
    assert survey.grade(mambacheck("verify", file, status=1), DIFFERENCES[file.stem]) == "exact"
