"""What is past a limit is refused with its cause, at once, and under a cap on memory."""

import json
import resource
import struct
import subprocess
import zipfile

import model
import numpy as np
import pytest
from conftest import BUILD, ROOT, mambacheck

CAP = 500_000_000
SANITIZED = b"__asan_init" in (BUILD / "bin/mambacheck").read_bytes()


def refusal(*arguments):
    def limit():
        # The sanitizers' shadow memory fits no cap that the kernel enforces.
        resource.setrlimit(resource.RLIMIT_RSS if SANITIZED else resource.RLIMIT_AS, (CAP, CAP))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    command = [BUILD / "bin/mambacheck", *map(str, arguments)]
    done = subprocess.run(command, preexec_fn=limit, capture_output=True, text=True, check=False)
    assert done.returncode == 2, done.stdout + done.stderr
    return done.stdout + done.stderr


def sparse(path, start, size):
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        file.write(start)
        file.truncate(len(start) + size)
    return path


def of_zeros(path, shapes, /, **metadata):
    header, end = {"__metadata__": metadata}, 0
    for name, shape in shapes.items():
        size = 4 * int(np.prod(shape, dtype=object))
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [end, end + size]}
        end += size
    return with_header(path, json.dumps(header).encode(), end)


def with_header(path, text, size=0):
    return sparse(path, struct.pack("<Q", len(text)) + text, size)


def npy_start(*shape):
    text = f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}".encode()
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(text)) + text


def test_headers(tmp_path):
    file = tmp_path / "case.safetensors"
    sparse(file, struct.pack("<Q", 10**8 + 1), 10**9)
    assert "the limit is 100000000" in refusal("verify", file)
    assert "nested more than 32" in refusal("verify", with_header(file, b'{"a":' + b"[" * 10**6))
    assert "its JSON needs" in refusal("verify", with_header(file, b'{"a":[' + b"0," * 6 * 10**6))
    sparse(tmp_path / "arrays/V.npy", b"\x93NUMPY\2\0" + struct.pack("<I", 10**8), 10**8)
    assert "the limit is 1048576" in refusal("verify", tmp_path / "arrays")
    assert "the limit is 100000000" in refusal("verify", sparse(tmp_path / "m.json", b"{", 10**9))
    assert "the limit is 16 MiB" in refusal("replay", "cpu", tmp_path / "m.json")
    assert "larger than 1 MiB" in refusal("check", "--known-failures", tmp_path / "m.json")


def test_tensors_that_fit_only_one_by_one(tmp_path):
    count = CAP // 12
    file = of_zeros(tmp_path / "case.safetensors", {name: [count] for name in "QKVZ"})
    assert "needs about 0.7 GB of memory, and this process may use 0.5" in refusal("verify", file)
    for name in "QKVZ":
        sparse(tmp_path / f"arrays/{name}.npy", npy_start(count), 4 * count)
    assert "reading it needs about 0.7 GB" in refusal("verify", tmp_path / "arrays")


def test_a_zip_bomb_is_refused_and_the_other_files_are_judged(save, tmp_path):
    count = CAP // 12
    with zipfile.ZipFile(tmp_path / "bomb.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as bomb:
        for name in "QKVZ":
            bomb.writestr(f"{name}.npy", npy_start(count) + bytes(4 * count))
    save(model.recording(), model.SCAN)
    printed = refusal("verify", tmp_path)
    assert "bomb.npz: unpacking it needs about 0.7 GB" in printed and "1 passed" in printed


def test_an_npz_with_the_fields_of_a_large_one_is_read_or_says_why_not(tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    np.savez(tmp_path / "case.npz", **model.recording(), **model.SCAN)
    command = [BUILD / "bin/mambacheck", "verify", tmp_path / "case.npz"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert "1 passed" in done.stdout or "over 2 GiB; save a safetensors file" in done.stderr


def test_an_empty_tensor_may_not_have_sizes_that_overflow(tmp_path):
    shapes = {"input": [1, 1, 1], "conv1d.weight": [1, 1, 4], "initial_conv": [2**62, 0, 4]}
    file = of_zeros(tmp_path / "case.safetensors", shapes, profile="mamba2", precision="f32")
    assert "tensor 'initial_conv': its shape [" in refusal("verify", file)


def test_a_small_file_may_not_imply_a_huge_state(tmp_path):
    n = 2**15
    shapes = {"V": [1, 0, 1, n], "Q": [1, 0, 1, n], "Angles": [1, 0, 1, 0]}
    shapes["grad_Final_V_State"] = [1, 1, n]
    file = of_zeros(tmp_path / "case.safetensors", shapes, **model.SCAN)
    assert "'grad_Final_SSM_State' [1, 1, 32768, 32768] needs" in refusal("verify", file)


@pytest.mark.parametrize("profile", ["mamba3", "mamba3-dense", "mamba2", "mamba1"])
@pytest.mark.parametrize("sizes", [f"H{2**62},P{2**62}", f"T{2**63 - 1}", f"d{-(2**63)}"])
def test_sizes_of_a_case_do_not_overflow(profile, sizes):
    if profile == "mamba3-dense" and sizes.startswith("d"):
        sizes = f"P{-(2**63)},H2"
    printed = refusal("check", "--case", f"reference/{profile}/layer/step/f32/{sizes}/typical/1")
    assert "expected 1 to 1048576" in printed or "too large" in printed


def test_references(tmp_path):
    def write(sizes, *flags):
        case = f"mamba3/scan/parallel/f32/{sizes}/typical/1"
        return refusal("golden", "write", tmp_path, "--case", case, *flags)

    assert "at most 16384 tokens" in write("T16385,H1,N2,P1", "--form", "parallel")
    assert "53 to 16384" in write("T1", "--bits", 16385)
    assert "the reference needs about" in write("T4096,H2,N16,P16", "--bits", 16384)
    assert "GB of memory" in write("T1000000,H2,N16,P16")
    assert not list(tmp_path.iterdir())


def test_a_key_that_is_there_twice_is_refused(tmp_path):
    entry = b'"V": {"dtype": "F32", "shape": [0], "data_offsets": [0, 0]}'
    file = with_header(tmp_path / "case.safetensors", b"{%s, %s}" % (entry, entry))
    assert "the key 'V' is there twice" in mambacheck("verify", file, status=2)
    corpus = (ROOT / "fuzz/corpus.json").read_text().rstrip().removesuffix("}")
    (tmp_path / "corpus.json").write_text(corpus + ', "cases": []}')
    assert "'cases' is there twice" in mambacheck("replay", "cpu", tmp_path, status=2)
