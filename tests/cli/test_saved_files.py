"""Files as users really save them give the verdict of a clean one, or say why not."""

import io
import pickle
import re
import shlex
import subprocess
import sys
import zipfile

import ml_dtypes
import model
import numpy as np
import ports
import pytest
from conftest import mambacheck

FLAGS = ["--profile", "mamba3", "--precision", "f32"]


def verdict(*arguments):
    """All that verify says, but for the title."""
    return mambacheck("verify", *arguments).partition("\n")[2]


@pytest.fixture
def recording():
    return model.recording(rank=2, lengths=[4, 0, 9], resumed=True)


@pytest.mark.parametrize(
    "change",
    [
        lambda value: value,
        np.asfortranarray,
        lambda value: np.asfortranarray(value.astype(value.dtype.newbyteorder(">"))),
        lambda value: value.astype(np.int32) if value.dtype == np.int64 else value,
    ],
    ids=["plain", "fortran", "big-endian", "int32"],
)
def test_numpy_files(save, tmp_path, recording, change):
    clean = verdict(save(recording, model.SCAN))
    changed = {name: change(value) for name, value in recording.items()}
    np.savez(tmp_path / "plain.npz", **changed)
    np.savez_compressed(tmp_path / "small.npz", **changed, **model.SCAN, eps=1e-5)
    (tmp_path / "arrays").mkdir()
    for number, (name, value) in enumerate(changed.items()):
        with (tmp_path / f"arrays/{name}.npy").open("wb") as file:
            np.lib.format.write_array(file, value, version=(1 + number % 3, 0))
    assert verdict(tmp_path / "plain.npz", *FLAGS) == clean
    assert verdict(tmp_path / "small.npz") == clean
    assert verdict(tmp_path / "arrays", *FLAGS) == clean
    assert "4 passed" in mambacheck("verify", tmp_path, *FLAGS)


def test_bf16_as_it_is_and_widened(save, tmp_path):
    narrow = ports.Port({}, "bf16").record(ports.inputs(np.random.default_rng(0), "scan", 2))
    metadata = model.SCAN | {"precision": "bf16"}
    clean = verdict(save(narrow, metadata))
    np.savez(tmp_path / "narrow.npz", **narrow, **metadata)
    assert np.load(tmp_path / "narrow.npz")["V"].dtype != ml_dtypes.bfloat16
    assert verdict(tmp_path / "narrow.npz") == clean
    assert verdict(save({n: v.astype(np.float32) for n, v in narrow.items()}, metadata)) == clean


@pytest.mark.parametrize("framework", ["torch", "flax"])
def test_what_a_framework_saves_with_no_metadata(save, tmp_path, framework):
    saver = pytest.importorskip(f"safetensors.{framework}")
    narrow = ports.Port({}, "bf16").record(ports.inputs(np.random.default_rng(0), "scan", 2))
    flags = ["--profile", "mamba3", "--precision", "bf16"]
    file = save(narrow, None)
    extras = {"mask": np.ones(3, bool), "steps": np.array(3, np.int16), "empty": np.ones((0, 2))}
    tensors = saver.load_file(save(narrow | extras, None, "all.safetensors"))
    saver.save_file(tensors, tmp_path / "theirs.safetensors")
    lines = verdict(tmp_path / "theirs.safetensors", *flags).splitlines()
    lines.remove(next(line for line in lines if "not judged: empty, mask, steps" in line))
    assert lines == verdict(file, *flags).splitlines()


def test_extra_arrays_are_named_and_left_alone(tmp_path, recording):
    extras = {"mask": np.ones(3, bool), "config": {"d": 3}, "names": np.array(["a", "b"])}
    extras["table"] = np.zeros(2, [("shape", "f4"), ("descr", "i4")])
    np.savez(tmp_path / "case.npz", **recording, **extras, note="naïve")
    assert "not judged: config, mask, names, note, table" in verdict(tmp_path / "case.npz", *FLAGS)


def test_weights_with_the_names_of_a_whole_model(save):
    inputs = model.layer_inputs(2)
    call = {"input": inputs["input"], "out": model.layer(inputs)}
    flags = ["--profile", "mamba3", "--precision", "f64"]

    def layer(number, factor=1):
        weights = inputs.keys() - call.keys()
        return {f"backbone.layers.{number}.mixer.{n}": factor * inputs[n] for n in weights}

    clean = verdict(save(inputs | call, None), *flags)
    assert verdict(save(call | layer(7), {"format": "pt"}), *flags) == clean
    file = save(
        call | layer(1) | layer(10, 2) | {"backbone.layers.1.norm.weight": np.ones(10)}, None
    )
    assert "--prefix backbone.layers.1.mixer." in mambacheck("verify", file, *flags, status=2)
    assert "and 2 more" in verdict(file, *flags, "--prefix", "backbone.layers.1.mixer")
    mambacheck("verify", file, *flags, "--prefix", "backbone.layers.10.mixer.", status=1)
    both = save(call | layer(0) | {"D": inputs["D"]}, None)
    assert "it has both 'D' and" in mambacheck("verify", both, *flags, status=2)


def torch_save(file, tensors):
    torch = pytest.importorskip("torch")
    torch.save({name: torch.tensor(value) for name, value in tensors.items()} | {"step": 3}, file)


@pytest.mark.parametrize(
    "write",
    [lambda file, t: pickle.dump(t, file), np.save, np.savez, torch_save],
    ids=["pickle", "npy of a dict", "npz of a dict", "torch"],
)
def test_a_pickle_is_refused_with_a_line_that_converts_it(tmp_path, recording, write):
    with (tmp_path / "saved").open("wb") as file:
        write(file, recording)
    printed = mambacheck("verify", tmp_path / "saved", *FLAGS, status=2)
    line = re.search(r"convert it with: python (.*) FILE (\S+)", printed)
    subprocess.run(
        [sys.executable, *shlex.split(line[1]), "saved", line[2]], cwd=tmp_path, check=True
    )
    assert "1 passed" in verdict(tmp_path / line[2], *FLAGS)


def test_a_safetensors_file_that_starts_like_a_pickle_is_read(save):
    recording = model.recording()
    for padding in range(0, 256, 8):
        file = save(recording, model.SCAN | {"note": " " * padding})
        if file.read_bytes()[0] == 0x80:
            break
    assert file.read_bytes()[:2] in (b"\x80\x04", b"\x80\x05")
    mambacheck("verify", file)


def npy(header, data=b""):
    return b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header.encode() + data


def described(shape):
    return f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", "not a .npy file"),
        (b"\x93NUMPY\7\0", "version is 7"),
        (npy(described("(2,)"))[:20], "damaged"),
        (npy("{'descr': '<f4'}"), "has no 'shape'"),
        (npy(described("(-1,)")), "a bad size"),
        (npy(described("(2,)"), b"1234"), "it has 4 bytes of data; expected 8"),
        (npy(described((2**40, 2**40)), b"1234"), "the limit is 2^33 elements"),
    ],
)
def test_a_broken_array(tmp_path, content, expected):
    with zipfile.ZipFile(tmp_path / "case.npz", "w") as archive:
        archive.writestr("V.npy", content)
    printed = mambacheck("verify", tmp_path / "case.npz", status=2)
    assert "tensor 'V'" in printed and expected in printed


def test_a_damaged_archive(tmp_path, recording):
    buffer = io.BytesIO()
    np.savez(buffer, **recording)
    data = bytearray(buffer.getvalue())
    (tmp_path / "case.npz").write_bytes(data[:-100])
    assert "cut short" in mambacheck("verify", tmp_path / "case.npz", status=2)
    data[400] ^= 1
    (tmp_path / "case.npz").write_bytes(data)
    assert "damaged" in mambacheck("verify", tmp_path / "case.npz", status=2)


def test_run_and_compute_read_npz(tmp_path, recording):
    np.savez(tmp_path / "case.npz", **recording, profile="mamba3")
    for command in (["run", "cpu"], ["golden", "compute"]):
        mambacheck(*command, tmp_path / "case.npz", "-o", tmp_path / "out.safetensors")
        mambacheck("verify", tmp_path / "out.safetensors")
        printed = mambacheck(*command, tmp_path / "case.npz", "-o", tmp_path / "out.npz", status=2)
        assert "writes safetensors" in printed
