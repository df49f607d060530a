"""Golden sets: their manifests, and the results that users write for them."""

import hashlib
import json
import shutil
import signal
import subprocess
import sys
import time

import jsonschema
import ml_dtypes
import model
import numpy as np
import pytest
from conftest import BUILD, ROOT, load, mambacheck
from safetensors.numpy import save_file

SCAN = "mamba3/scan/parallel/{}/b2,T9,H4,G2,N8,P3,S2,gate,skip,resumed/typical/1"
PACKED = "reference/mamba3/scan/step/{}/T12,H2,N8,P3,S2,R2,gate,skip,n3/typical/2"
TYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": ml_dtypes.bfloat16, "I32": "<i4"}
SCHEMA = json.loads((ROOT / "golden/manifest.schema.json").read_text())


def write(folder, *flags, precision="f32", status=0):
    ids = ["--case", SCAN.format(precision), "--case", PACKED.format(precision)]
    return mambacheck("golden", "write", folder, *ids, *flags, status=status)


def manifest(folder):
    return json.loads((folder / "manifest.json").read_text())


def tensors(folder, case, role):
    def read(t):
        flat = np.fromfile(
            folder / t["file"], TYPES[t["dtype"]], np.prod(t["shape"]), offset=t["offset"]
        )
        return flat.reshape(t["shape"])

    return {name: read(t) for name, t in case["tensors"].items() if t["role"] == role}


def contents(folder):
    return {str(f.relative_to(folder)): f.read_bytes() for f in folder.rglob("*") if f.is_file()}


def save_results(path, results, container="npz", dtype=np.float32):
    results = {name: np.ascontiguousarray(value).astype(dtype) for name, value in results.items()}
    path.parent.mkdir(exist_ok=True)
    if container == "safetensors":
        save_file(results, f"{path}.safetensors")
    elif container == "npz":
        np.savez(f"{path}.npz", **results)
    else:
        path.mkdir()
        for name, value in results.items():
            np.save(path / name, value) if container == "npy" else value.tofile(
                path / f"{name}.bin"
            )


def run_port(cases, results, **how):
    for case in manifest(cases)["cases"]:
        save_results(results / case["name"], model.scan(tensors(cases, case, "input")), **how)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    write(folder, "--format", "raw")
    return folder


@pytest.fixture
def cases(original, tmp_path):
    return shutil.copytree(original, tmp_path / "cases")


def test_every_container_holds_the_same_numbers_where_the_manifest_says(tmp_path):
    for container in ("safetensors", "npy", "raw"):
        write(tmp_path / container, "--format", container, "--intermediates", precision="bf16")
    for container in ("safetensors", "npy", "raw"):
        folder = tmp_path / container
        jsonschema.validate(manifest(folder), SCHEMA)
        assert "not used" not in mambacheck("verify", folder)
        hashes = {}
        for case in manifest(folder)["cases"]:
            hashes |= case["sha256"]
            expected, metadata = load(tmp_path / f"safetensors/{case['name']}.safetensors")
            assert case["metadata"].items() <= metadata.items()
            found = {}
            for role in ("input", "result", "allowed_error", "intermediate"):
                found |= tensors(folder, case, role)
            assert found.keys() == expected.keys()
            for name, value in found.items():
                np.testing.assert_array_equal(value.astype(float), expected[name].astype(float))
                if container == "npy":
                    stored = np.load(folder / case["tensors"][name]["file"])
                    np.testing.assert_array_equal(stored, value, strict=True)
        files = contents(folder)
        del files["manifest.json"]
        assert hashes == {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}


def test_the_committed_set_regenerates(tmp_path):
    """After a change to a generator or a budget, write these cases to golden/sample again."""
    sample = ROOT / "golden/sample"
    committed = manifest(sample)
    ids = [word for case in committed["cases"] for word in ("--case", case["metadata"]["case"])]
    mambacheck("golden", "write", tmp_path, *ids)
    again = manifest(tmp_path)
    for old, new in zip(committed["cases"], again["cases"], strict=True):
        assert set(old.pop("catches")) <= set(new.pop("catches"))  # a new mutant is no change
    assert committed == again
    assert " 0 failed, 0 inconclusive" in mambacheck("verify", sample)


def test_a_case_lists_the_faults_that_it_catches(original):
    packed, resumed = (set(case["catches"]) for case in manifest(original)["cases"])
    assert "taps_swapped" in packed & resumed
    assert "state_leaks_into_next_member" in packed - resumed
    assert "first_group_for_all_heads" in resumed - packed


def test_the_intermediates_of_a_mixer_lead_to_its_output(tmp_path):
    scan = "mamba2/scan/parallel/f64/b2,T5,H2,N4,P3,gate,skip/typical/1"
    mambacheck("golden", "write", tmp_path, "--case", scan, "--intermediates")
    t = load(next(tmp_path.glob("*.safetensors")))[0]
    np.testing.assert_allclose(t["intermediate.dt"], np.logaddexp(0, t["dt"] + t["dt_bias"]))
    y = t["intermediate.y"].reshape(t["x"].shape) + t["D"][:, None] * t["x"]
    np.testing.assert_allclose(y * t["z"] * model.sigmoid(t["z"]), t["out"])


def test_intermediates_are_those_of_the_definition(tmp_path):
    layer = "mamba3/layer/parallel/f64/T11,H4,G2,N8,P3,S2,R2,d10,skip,n3/typical/1"
    mambacheck("golden", "write", tmp_path, "--case", layer, "--intermediates")
    t = load(next(tmp_path.glob("*.safetensors")))[0]
    seen = {name.removeprefix("intermediate."): value for name, value in t.items()}
    projected = t["input"] @ t["in_proj.weight"].T
    _, x, B, C, dt, a, trap, angle = np.split(projected, np.cumsum([12, 12, 32, 32, 4, 4, 4]), -1)
    dt, lam = np.logaddexp(0, dt + t["dt_bias"]), model.sigmoid(trap)
    alpha = np.exp(-dt * np.where(a >= 0, 1 + a, 1 / (1 + abs(a))))
    expected = {"projected": projected, "dt": dt, "alpha": alpha, "gamma": lam * dt}
    expected["beta"] = (1 - lam) * dt * alpha
    expected["phi"] = -np.pi * np.tanh(angle)[:, :, None] * dt[..., None]
    for name, raw in (("B", B), ("C", C)):
        expected[name] = model.rms(raw.reshape(-1, 8), t[name + "_norm.weight"]).reshape(raw.shape)
    for name, value in expected.items():
        np.testing.assert_allclose(seen[name], value, atol=1e-12, strict=True, err_msg=name)
    np.testing.assert_allclose(seen["mixed"] @ t["out_proj.weight"].T, t["out"], atol=1e-12)
    z, x = (v.reshape(1, 11, 4, 1, 3) for v in (projected[..., :12], x))
    z = z * t["mimo_z"]
    mixed = (seen["y"] + t["D"][:, None, None] * x * t["mimo_x"]) * z * model.sigmoid(z)
    np.testing.assert_allclose((mixed * t["mimo_o"]).sum(3).ravel(), seen["mixed"].ravel())


@pytest.mark.parametrize("container", ["safetensors", "npz", "npy", "raw"])
def test_results_are_paired_with_their_cases(cases, tmp_path, container):
    run_port(cases, tmp_path / "mine", container=container)
    printed = mambacheck("verify", cases, "--results", tmp_path / "mine")
    assert "2 passed, 0 failed" in printed and printed.count("Final_SSM_State  ") == 2


def test_raw_results_may_be_of_the_precisions_own_type(tmp_path):
    write(tmp_path / "cases", precision="bf16")
    run_port(tmp_path / "cases", tmp_path / "mine", container="raw", dtype=ml_dtypes.bfloat16)
    mambacheck("verify", tmp_path / "cases", "--results", tmp_path / "mine")
    next((tmp_path / "mine").glob("*/out.bin")).write_bytes(b"123")
    printed = mambacheck("verify", tmp_path / "cases", "--results", tmp_path / "mine", status=2)
    assert "out.bin: it has 3 bytes; expected" in printed


def test_a_wrong_result_fails_and_is_explained(cases, tmp_path):
    for case in manifest(cases)["cases"]:
        inputs = tensors(cases, case, "input")
        wrong = model.scan(inputs | {"Trap": -inputs["Trap"]})
        save_results(tmp_path / "mine" / case["name"], wrong)
    printed = mambacheck("verify", cases, "--results", tmp_path / "mine", status=1)
    assert printed.count("Matches if: taps swapped") == 2


def test_a_missing_result_is_never_a_pass(cases, tmp_path):
    command = ["verify", cases, "--results", tmp_path / "mine"]
    (tmp_path / "mine").mkdir()
    assert "0 passed, 2 failed" in mambacheck(*command, status=1)
    assert "2 skipped" in mambacheck(*command, "--allow-missing", status=3)

    case = manifest(cases)["cases"][0]
    results = model.scan(tensors(cases, case, "input"))
    save_results(tmp_path / "mine" / case["name"], results)
    assert "1 passed, 1 failed" in mambacheck(*command, status=1)
    assert "1 passed, 0 failed, 0 inconclusive, 1 skipped" in mambacheck(
        *command, "--allow-missing"
    )

    del results["Final_K_State"]
    save_results(tmp_path / "mine" / case["name"], results)
    printed = mambacheck(*command, status=1)
    assert "0 passed, 2 failed" in printed and "no result for Final_K_State" in printed
    assert "no result for Final_K_State" in mambacheck(*command, "--allow-missing")


def test_results_that_could_be_others_are_refused(cases, tmp_path):
    assert "this is a golden case" in mambacheck("verify", cases, "--results", cases, status=2)
    run_port(cases, tmp_path / "mine", container="npz")
    run_port(cases, tmp_path / "mine", container="npy")
    assert "keep one" in mambacheck("verify", cases, "--results", tmp_path / "mine", status=2)


def test_one_case_pairs_with_one_file(save, tmp_path):
    inputs = model.scan_inputs()
    np.save(tmp_path / "y.npy", model.scan(inputs)["out"].astype(np.float32).ravel())
    assert "1 passed" in mambacheck(
        "verify", save(inputs, model.SCAN), "--results", tmp_path / "y.npy"
    )


def test_the_example_port_passes_both_ways(tmp_path):
    cases, results = tmp_path / "cases", tmp_path / "results"
    flags = ["--profile", "mamba3-dense", "--op", "scan", "--without", "packing", "--format", "raw"]
    mambacheck("golden", "write", cases, *flags, "-T", 12, "-H", 2, "-N", 4, "-P", 3)

    def run(script):
        command = [sys.executable, ROOT / "examples/files" / script, cases, results]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    assert run("port.py").returncode == 0
    assert " 0 failed, 0 inconclusive, 0 skipped" in mambacheck(
        "verify", cases, "--results", results
    )
    assert run("compare.py").returncode == 0
    file = next(results.glob("*typical*/out.bin"))
    (1.001 * np.fromfile(file, "<f4")).astype("<f4").tofile(file)
    assert "out is over its allowed error" in run("compare.py").stderr


def test_a_set_leaves_out_what_a_port_lacks(tmp_path):
    flags = ["--profile", "mamba3", "--op", "layer", "-T", 3, "-H", 2, "-N", 4, "-P", 2, "-d", 5]
    mambacheck("golden", "write", tmp_path, *flags, "--without", "packing,states,mimo,outnorm")
    for case in manifest(tmp_path)["cases"]:
        assert case["tensors"]["out"]["shape"][1:] == [3, 5]
        assert not any("State" in name for name in case["tensors"])
        assert not {"cu_seqlens", "mimo_x", "norm.weight"} & case["tensors"].keys()


def test_a_changed_file_is_noticed_and_not_overwritten(cases):
    file = next(cases.glob("*/V.bin"))
    file.write_bytes(file.read_bytes()[::-1])
    assert "V.bin: its SHA-256 is not the manifest's" in mambacheck("verify", cases, status=2)
    before = contents(cases)
    assert "--force" in write(cases, "--format", "raw", status=2)
    assert contents(cases) == before
    write(cases, "--format", "raw", "--force")
    mambacheck("verify", cases)


def test_a_second_set_joins_the_first(cases):
    (cases / "notes.txt").write_text("mine")
    assert "kept 2" in write(cases, precision="f16")
    write(cases, "--format", "npy")
    listed = {file for case in manifest(cases)["cases"] for file in case["sha256"]}
    assert contents(cases).keys() == listed | {"manifest.json", "notes.txt"}
    assert "4 passed" in mambacheck("verify", cases)


def test_someone_elses_manifest_is_not_replaced(tmp_path):
    (tmp_path / "manifest.json").write_text('{"name": "an app"}')
    assert "--force" in write(tmp_path, status=2)
    assert contents(tmp_path) == {"manifest.json": b'{"name": "an app"}'}


def test_a_killed_write_does_not_look_whole(tmp_path):
    command = [BUILD / "bin/mambacheck", "golden", "write", tmp_path, "--bits", "4000"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            while not any(tmp_path.iterdir()) and process.poll() is None:
                time.sleep(0.01)
            assert "another mambacheck is writing" in write(tmp_path, status=2)
        finally:
            process.send_signal(signal.SIGKILL)
    assert [file.name for file in tmp_path.iterdir()] == [".mambacheck-draft"]
    assert "not whole" in mambacheck("verify", tmp_path, status=2)
    write(tmp_path)
    assert "2 passed" in mambacheck("verify", tmp_path)
    assert not (tmp_path / ".mambacheck-draft").exists()


def tensor_v(listed):
    return listed["cases"][0]["tensors"]["V"]


@pytest.mark.parametrize(
    ("change", "expected", "fits_schema"),
    [
        (lambda m: m.update(format_version=2), "reads up to 1", False),
        (lambda m: m.pop("format_version"), "'format_version' is missing", False),
        (lambda m: m.update(cases=[]), "lists no case", False),
        (lambda m: m["cases"].append(m["cases"][0]), "is there twice", True),
        (lambda m: m["cases"][0].update(name="../up"), "below the manifest's folder", False),
        (lambda m: m["cases"][0]["sha256"].popitem(), "'sha256' lacks the file", True),
        (lambda m: m["cases"][0]["metadata"].update(eps=1), "an object of strings", False),
        (lambda m: tensor_v(m).update(file="../V.bin"), "below the manifest's folder", False),
        (lambda m: tensor_v(m).update(file="/V.bin"), "below the manifest's folder", False),
        (lambda m: tensor_v(m).update(dtype="float32"), "expected F64, F32", False),
        (lambda m: tensor_v(m).update(shape=[-1]), "non-negative integers", False),
        (lambda m: tensor_v(m).update(shape=[2**40, 2**40]), "the limit is 2^33 elements", True),
        (lambda m: tensor_v(m).update(offset=2**63 - 1), "needs", True),
    ],
)
def test_a_bad_manifest(cases, change, expected, fits_schema):
    listed = manifest(cases)
    change(listed)
    (cases / "manifest.json").write_text(json.dumps(listed))
    assert expected in mambacheck("verify", cases, status=2)
    assert jsonschema.Draft202012Validator(SCHEMA).is_valid(listed) == fits_schema


def test_a_link_out_of_the_folder_is_refused(cases, tmp_path):
    file = next(cases.glob("*/V.bin"))
    file.symlink_to(file.rename(tmp_path / "V.bin"))
    assert "leads out of the manifest's folder" in mambacheck("verify", cases, status=2)


def test_a_user_may_write_a_manifest_for_a_raw_recording(tmp_path):
    listed = {}
    for name, value in model.recording().items():
        value.tofile(tmp_path / name)
        listed[name] = {"dtype": "F32", "shape": value.shape, "file": name}
    case = {"name": "mine", "metadata": model.SCAN, "tensors": listed}
    text = json.dumps({"format_version": 1.0, "cases": [case]}, indent=1)
    (tmp_path / "manifest.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert "1 passed" in mambacheck("verify", tmp_path / "manifest.json")
    (tmp_path / "manifest.json").write_text(text.replace('"Z"', '"V"', 1))
    assert "the key 'V' is there twice" in mambacheck("verify", tmp_path, status=2)
