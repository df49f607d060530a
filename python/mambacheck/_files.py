"""The user's own tensors: saving them, their reference results, and a verdict on them."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from mambacheck._command import FilePath, InputError, flags, run
from mambacheck._frameworks import Tensor, framework_of, is_torch, present, to_numpy
from mambacheck._result import Result, judged

_MARK = {"written_by": "mambacheck.save"}
_ALLOWED = ".allowed_error"


def require_replaceable(file: FilePath) -> None:
    from safetensors import SafetensorError, safe_open

    path = Path(file)
    if not path.parent.is_dir():
        raise FileNotFoundError(f"{path.parent} is not a folder")
    if not path.exists() or (path.is_file() and path.stat().st_size == 0):
        return
    try:
        with safe_open(path, "np") as old:
            if _MARK.items() <= (old.metadata() or {}).items():
                return
    except (SafetensorError, OSError):
        pass
    raise FileExistsError(f"{path} is not a recording of mambacheck's, so it is not replaced")


def save(
    file: FilePath,
    tensors: Mapping[str, Tensor | None],
    *,
    profile: str,
    precision: str | None = None,
    path: str | None = None,
    eps: float | None = None,
    groups: int | None = None,
    contract: str | None = None,
) -> None:
    """Writes a call's inputs and results for `verify`, from any framework, device and strides.

    The file appears whole or not at all, and replaces only an earlier one of this function's.
    """
    from safetensors.numpy import save_file

    require_replaceable(file)
    arrays = {name: np.asarray(to_numpy(t), order="C") for name, t in present(tensors).items()}
    given = {
        "profile": profile,
        "precision": precision,
        "path": path,
        "eps": eps,
        "groups": groups,
        "contract": contract,
    }
    metadata = {key: str(value) for key, value in given.items() if value is not None}
    draft = Path(f"{file}.{os.getpid()}.partial")
    try:
        save_file(arrays, draft, metadata | _MARK)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


class Reference(dict[str, Tensor]):
    """The reference's results by name, in f64, and the most by which a correct kernel differs."""

    allowed_error: dict[str, Tensor]


def reference(
    inputs: Mapping[str, Tensor | None],
    *,
    profile: str,
    precision: str | None = None,
    eps: float | None = None,
    groups: int | None = None,
    bits: int = 106,
) -> Reference:
    """Evaluates a scan, or a layer if there is an `input`, with `bits` bits of precision.

    The results are PyTorch tensors if the inputs are, and otherwise NumPy's, as JAX lacks f64 by
    default. `precision` is that of the allowed errors; by default, the activations' type.
    """
    from safetensors.numpy import load_file

    tensors = present(inputs)
    with tempfile.TemporaryDirectory(prefix="mambacheck-") as folder:
        given, golden = Path(folder, "inputs"), Path(folder, "golden.safetensors")
        save(given, tensors, profile=profile, precision=precision, eps=eps, groups=groups)
        try:
            run(["golden", "compute", given, "-o", golden, *flags(bits=bits)])
        except InputError as error:
            raise InputError(str(error).removeprefix(f"{given}: ")) from None
        arrays = load_file(golden)
    # A misspelt optional tensor would change the result unnoticed.
    if unused := tensors.keys() - arrays.keys():
        raise InputError(f"{profile} has no tensor named {', '.join(sorted(unused))}")
    example = next(iter(tensors.values()))
    convert = framework_of(example).tensor if is_torch(example) else np.asarray
    names = [name for name in arrays if name + _ALLOWED in arrays]
    results = Reference({name: convert(arrays[name]) for name in names})
    results.allowed_error = {name: convert(arrays[name + _ALLOWED]) for name in names}
    return results


def verify(
    *recordings: FilePath | Mapping[str, Tensor | None],
    profile: str | None = None,
    precision: str | None = None,
    eps: float | None = None,
    groups: int | None = None,
    contract: str | None = None,
) -> Result:
    """Judges files, folders of files, or dicts that hold a call's inputs and its results."""
    if not recordings:
        raise InputError("there is nothing to verify")
    overrides = flags(
        profile=profile, precision=precision, eps=eps, groups=groups, contract=contract
    )
    with tempfile.TemporaryDirectory(prefix="mambacheck-") as folder:
        files: list[FilePath] = []
        for index, recording in enumerate(recordings):
            if not isinstance(recording, Mapping):
                files.append(recording)
                continue
            if profile is None or precision is None:
                raise InputError("tensors need a profile and a precision, such as 'mamba3', 'bf16'")
            files.append(Path(folder, f"tensors-{index}.safetensors"))
            save(files[-1], recording, profile=profile)
        return judged("verify", [*overrides, "--", *files])
