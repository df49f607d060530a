import functools
import os
import subprocess
from pathlib import Path

import ml_dtypes  # noqa: F401  (teaches NumPy bf16)
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("MAMBACHECK_BUILD", ROOT / "build"))


def mambacheck(*arguments, status=0, **environment):
    """Runs the command, checks its exit status, and returns what it printed."""
    done = subprocess.run(
        [BUILD / "bin/mambacheck", *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | environment,
        check=False,
    )
    printed = done.stdout + done.stderr
    assert done.returncode == status, printed
    return printed


@functools.cache
def has_gpu():
    case = "reference/mamba3/scan/step/f32/T1/typical/1"
    command = [BUILD / "bin/mambacheck", "check", "cuda", "--case", case]
    return subprocess.run(command, capture_output=True, check=False).returncode != 3


def require_gpu():
    if not has_gpu():
        pytest.skip("the CUDA kernels cannot run here")


def load(path):
    with safe_open(path, "np") as file:
        names = file.keys()
        return {name: file.get_tensor(name) for name in names}, file.metadata()


@pytest.fixture
def save(tmp_path):
    def write(tensors, metadata, name="case.safetensors"):
        save_file({key: value.copy() for key, value in tensors.items()}, tmp_path / name, metadata)
        return tmp_path / name

    return write
