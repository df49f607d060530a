"""Valid inputs for each reader, from which libFuzzer starts."""

import io
import json
import struct
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy bf16)
import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

ROOT = Path(__file__).resolve().parents[2]
RECIPES = [
    "mamba3/scan/step/bf16/T3,H2,G1,N2,P2,S1,n2,gate,skip,resumed",
    "mamba3/scan/parallel/f32/T2,H2,G1,N2,P1,R2,S1,shared,grad,gradstate",
    "mamba3/layer/step/f32/T2,H2,G1,N4,P1,R2,S1,d2,outnorm,resumed",
    "mamba3-dense/scan/step/f64/T2,H2,G1,N2,P1,S1",
    "mamba3-dense/layer/step/f32/T2,H2,G1,N2,P1,S1,d2",
    "mamba2/scan/step/f16/T2,H2,G2,N2,P2,skip,chanskip",
    "mamba2/layer/step/f32/T2,H2,G1,N2,P1,d2,K2,n2,resumed",
    "mamba1/scan/step/f32/T2,H2,G2,N2,gate",
    "mamba1/layer/step/f32/T2,H2,N2,d2,K2,r1",
]

Seeds = Iterator[tuple[str, bytes]]


def numpy_file(write: Any, *arguments: Any, **keywords: Any) -> bytes:
    file = io.BytesIO()
    write(file, *arguments, **keywords)
    return file.getvalue()


def cases(folder: Path) -> Seeds:
    manifest = json.loads((folder / "manifest.json").read_text())
    yield "manifest", json.dumps(manifest | {"cases": manifest["cases"][:1]}).encode()
    for case in manifest["cases"]:
        kept = {
            name: {key: tensor[key] for key in ("dtype", "shape", "file", "offset")}
            for name, tensor in case["tensors"].items()
            if tensor["role"] != "allowed_error"
        }
        metadata = case["metadata"] | {"contract": "sum_window=0"}
        own = {"name": "a", "metadata": metadata, "tensors": kept}
        yield "manifest", json.dumps({"format_version": 1, "cases": [own]}).encode()
        with safe_open(folder / f"{case['name']}.safetensors", "np") as file:
            tensors = {name: file.get_tensor(name) for name in kept}
        yield "safetensors", save(tensors, metadata)
        prefixed = {f"a.0.{name}": tensor for name, tensor in tensors.items()}
        yield "safetensors", save(prefixed, metadata)
        for write in (np.savez, np.savez_compressed):
            yield "npz", numpy_file(write, **tensors, profile=metadata["profile"], eps=1e-5)


def arrays() -> Seeds:
    values = np.arange(12).reshape(2, 3, 2)
    plain = [values.astype(code) for code in ("<f8", ">f4", "f2", "bfloat16", "i4", "?", "f4,i2")]
    single = [np.array(value) for value in ("mamba3", b"scan", 1e-5, 2, {})]
    for number, array in enumerate([*plain, *single, values.T, values[:0]]):
        version = (1 + number % 3, 0)
        yield "npy", numpy_file(np.lib.format.write_array, array, version=version)
        yield "npz", numpy_file(np.savez, a=array)


def message(*parts: int | bytes) -> bytes:
    return b"".join(
        struct.pack("<q", part) if isinstance(part, int) else struct.pack("<q", len(part)) + part
        for part in parts
    )


def replies() -> Seeds:
    def tensor(name: bytes, dtype: bytes, width: int, *shape: int) -> bytes:
        return message(name, dtype, len(shape), *shape, bytes(width * int(np.prod(shape))))

    greeting = message(0, 1, b"a name", b"N2,P2", b"mamba3", b"scan", b"bf16")
    out = tensor(b"out", b"BF16", 2, 1, 1, 2, 2)
    states = [
        tensor(b"Final_Angle_State", b"F16", 2, 1, 2, 1),
        tensor(b"Final_SSM_State", b"F32", 4, 1, 2, 2, 2),
        tensor(b"Final_K_State", b"F64", 8, 1, 2, 2),
        tensor(b"Final_V_State", b"BF16", 2, 1, 2, 2),
    ]
    contract = message(0, b"phase_error=2^-7,sum_window=0")
    for state in (states, [tensor(b"opaque_state", b"U8", 1, 5)]):
        results = message(0, 1000, 1 + len(state)) + b"".join([out, *state])
        yield "worker", b"<next>".join([greeting, contract, results, contract, results, results])
    for status in range(1, 5):
        yield "worker", b"<next>".join([greeting, message(status, b"a reason")])
    yield "worker", message(0x6B6361626D616D, greeting)


def all_seeds(mambacheck: Path, folder: Path) -> Seeds:
    """Leaves in the folder the files that the manifests name."""

    def run(*arguments: str | Path) -> None:
        done = subprocess.run([mambacheck, *arguments], stdout=subprocess.DEVNULL, check=False)
        if done.returncode not in (0, 1):
            raise SystemExit(f"mambacheck {arguments[0]} failed")

    ids = [f"{recipe}/typical/1" for recipe in RECIPES]
    write = ["golden", "write", str(folder), "--bits", "106"]
    run(*write, *(f"--case={each}" for each in ids[:-1]))
    run(*write, "--case", ids[-1], "--layout", "in-out")
    yield from cases(folder)
    yield from arrays()
    yield from replies()

    known = b"# ours\nreference/*/step/*  # a reason\r\n*/f[36]?/* # another\n"
    yield "known", known
    yield "corpus", (ROOT / "fuzz/corpus.json").read_bytes()
    for each in ids:
        saved = {"format_version": 1, "cases": [{"id": f"streaming/{each}/parallel1,padded"}]}
        yield "corpus", json.dumps(saved).encode()

    # Results of f32 fail as f64, with a diagnosis and a map.
    listed, report = folder / "known.txt", folder / "report.json"
    listed.write_bytes(known)
    ran = folder / "ran.safetensors"
    run("run", "cpu", next(folder.glob("mamba3_layer*")), "-o", ran)
    for command in (
        ["verify", str(ran), "--precision", "f64"],
        ["check", "cpu", "--case", f"reference/{ids[0]}", "--shard", "1/1"],
    ):
        run(*command, "--known-failures", listed, "--json", report)
        yield "report", report.read_bytes()
    run("mutants", "taps_swapped", "--precision", "f32", "--json", report)
    yield "report", report.read_bytes()
    yield "report", (ROOT / "tests/cli/report_v1.json").read_bytes()
