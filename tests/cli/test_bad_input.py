"""Each gets exit status 2, and a message with the file, the tensor and what was expected."""

import json
import struct

import model
import numpy as np
import pytest
from conftest import ROOT, mambacheck


def with_element(tensor, value):
    tensor.flat[7] = value
    return tensor


@pytest.mark.parametrize(
    ("name", "change", "expected"),
    [
        ("K", None, "is missing; expected [b=1, T=23, G=2, N=12]"),
        ("V", None, "is missing; expected [b, T, H, P]"),
        ("Input_V_State", None, "input states come together"),
        ("K", lambda k: k[..., :6], "has shape [1, 23, 2, 6]; expected [b=1, T=23, G=2, N=12]"),
        ("DT", lambda dt: dt.mT, "expected [b=1, H=4, T=23]"),
        ("out", lambda out: out[:, 1:], "expected [b=1, T=23, H=4, P=5]"),
        ("V", lambda v: v[0], "expected [b, T, H, P]"),
        ("Q", lambda q: q[:, :, [0, 1, 1]], "expected a divisor of the 4 heads"),
        ("Angles", lambda a: np.tile(a, 2), "at most N/2 = 6"),
        ("Z", lambda z: z.astype(np.int32), "is of I32; expected F64, F32, F16 or BF16"),
        ("Z", lambda z: z > 0, "unsupported type"),
        ("Z", lambda z: with_element(z, np.nan), "Z[b=0, T=0, H=1, P=2] is nan"),
        ("ADT", lambda adt: with_element(adt, 0.5), "at most 0"),
        ("DT", lambda dt: with_element(dt, -0.5), "at least 0"),
        ("cu_seqlens", lambda _: np.array([0, 9, 5, 23]), "never fall"),
        ("cu_seqlens", lambda _: np.array([0, 5, 9, 24]), "end at T = 23"),
        ("cu_seqlens", lambda c: c.astype(np.float32), "expected I32 or I64"),
    ],
)
def test_a_bad_tensor(save, name, change, expected):
    tensors = model.recording(lengths=[5, 1, 17], resumed=True)
    old = tensors.pop(name)
    file = save(tensors | ({name: change(old)} if change else {}), model.SCAN)
    printed = mambacheck("verify", file, status=2)
    assert str(file) in printed and name in printed and expected in printed


def test_a_projection_with_a_row_missing(save):
    tensors = model.layer_inputs(1)
    tensors["in_proj.weight"] = tensors["in_proj.weight"][1:]
    file = save(tensors, {"profile": "mamba3", "precision": "f64"})
    assert "'in_proj.weight' has 69 rows; expected" in mambacheck("verify", file, status=2)


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("profile", None, "--profile"),
        ("precision", None, "--precision"),
        ("profile", "mamba9", "expected one of mamba3-dense, mamba3"),
        ("profile", "mamba3-dense", "as a mamba3-dense scan: tensor 'x' is missing"),
        ("precision", "f8\033[2J", "unknown precision 'f8?[2J'"),
        ("path", "sideways", "expected one of recurrent, parallel, step"),
        ("eps", "-1", "expected a positive number"),
        ("contract", "phase_error=1", "must lie between"),
        ("format_version", "2", "reads up to 1"),
    ],
)
def test_bad_metadata(save, key, value, expected):
    metadata = {k: v for k, v in (model.SCAN | {key: value}).items() if v is not None}
    file = save(model.recording(), metadata)
    printed = mambacheck("verify", file, status=2)
    assert str(file) in printed and expected in printed


def container(header, data=b""):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def entry(shape, offsets):
    return {"dtype": "F32", "shape": shape, "data_offsets": offsets}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", "only 0 bytes"),
        (b"PK\x03\x04 a zip archive, cut short", "not a whole zip archive"),
        (b"Q,K,V\n1,2,3\n", "not a safetensors file"),
        (container([1, 2]), "no JSON object"),
        (container({"V": 3}), "tensor 'V': 'dtype' must be a string"),
        (container({"V": entry([-1], [0, 4])}, b"1234"), "non-negative integers"),
        (container({"V": entry([2], [0, 8])}, b"1234"), "cut short"),
        (container({"V": entry([2**40, 2**40], [0, 4])}, b"1234"), "the limit is 2^33 elements"),
        (container({"V": entry([1], [0, 4]), "K": entry([1], [0, 4])}, b"1234"), "overlaps"),
        (container({"__metadata__": {"op": 3}}), "metadata 'op' must be a string"),
    ],
)
def test_a_broken_file(tmp_path, content, expected):
    file = tmp_path / "broken.safetensors"
    file.write_bytes(content)
    printed = mambacheck("verify", file, status=2)
    assert str(file) in printed and expected in printed


CASE = "reference/mamba3/scan/step/f32/{}/typical/1"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([], "Usage"),
        (["frobnicate"], "frobnicate"),
        (["verify"], "FILE is required"),
        (["verify", "absent.safetensors"], "absent.safetensors: No such file"),
        (["verify", "."], "no .safetensors, .npz or .npy file"),
        (["verify", "x", "--bits", "7"], "--bits"),
        (["check", "--precision", "f8"], "--precision: unknown precision 'f8'"),
        (["check", "--property", "bcnorm", "--op", "scan"], "no case matches"),
        (["check", "absent.so"], "absent.so: no such file"),
        (["check", ROOT / "LICENSE"], "not a plugin"),
        (["fuzz", "--time", "nan"], "expected seconds"),
        (["fuzz", "--corpus", ROOT / "LICENSE"], "expected a folder"),
        (["check", "--case", "reference/mamba3"], "expected profile/op/path"),
        (["check", "--case", CASE.format("H4,G3")], "a divisor of H = 4"),
        (["check", "--case", CASE.format("Q7")], "unknown size 'Q7'"),
        (["check", "--case", CASE.format("T99999999999")], "too large"),
        (["check", "--case", CASE.format("T8000000,H1000,N1000")], "GB of memory"),
        (["golden", "write", "out", "-H", "4", "-G", "3"], "a divisor of H = 4"),
        (["golden", "write", "out", "-T", "0"], "--length"),
    ],
)
def test_bad_usage(tmp_path, monkeypatch, arguments, expected):
    monkeypatch.chdir(tmp_path)
    assert expected in mambacheck(*arguments, status=2)
    assert not list(tmp_path.iterdir())
