import hashlib

import ml_dtypes
import model
import mpmath
import numpy as np
import pytest
from conftest import ROOT, load, mambacheck

SMALL = ["--profile", "mamba3", "-T", "9", "-H", "2", "-N", "8", "-P", "3"]


@pytest.mark.parametrize("flags", [[], ["--bits", "256", "--form", "parallel"], ["--bits", "53"]])
def test_compute_agrees_with_an_independent_model(save, tmp_path, flags):
    inputs = model.scan_inputs(rank=2, lengths=[3, 0, 9], resumed=True)
    golden = tmp_path / "golden.safetensors"
    file = save(inputs, {"profile": "mamba3", "note": "mine"})
    mambacheck("golden", "compute", file, "-o", golden, *flags)
    tensors, metadata = load(golden)
    assert metadata["format_version"] == "1" and metadata["note"] == "mine"
    assert metadata["precision"] == "f32"
    for name, value in inputs.items():
        np.testing.assert_array_equal(tensors[name], value, strict=True)
    for name, value in model.scan(inputs).items():
        assert tensors[name].dtype == np.float64
        error = tensors[name] - value
        if name == "Final_Angle_State":
            error = np.angle(np.exp(1j * error))
        assert abs(error).max() < 1e-12
        assert tensors[name + ".allowed_error"].shape == value.shape
    mambacheck("verify", golden)


def test_compute_rounds_correctly_where_doubles_cancel(save, tmp_path):
    """The second token all but cancels the first, after a turn of 1e9 radians."""
    mpmath.mp.prec = 300
    turned = mpmath.exp(mpmath.mpf(-0.25)) * mpmath.cos(mpmath.mpf(1e9))
    x = [1.0, -float(turned)]
    values = {"x": x, "B": [1, 0, 1, 0], "C": [1, 0, 1, 0], "dt": [1, 1], "lam": [1, 1]}
    values |= {"adt": [0, -0.25], "theta": [0, 1e9]}
    axes = {"x": (1, 1), "B": (1, 2), "C": (1, 2), "theta": (1,)}
    inputs = {n: np.array(v, float).reshape(1, 2, 1, *axes.get(n, ())) for n, v in values.items()}
    golden = tmp_path / "golden.safetensors"
    mambacheck("golden", "compute", save(inputs, {"profile": "mamba3-dense"}), "-o", golden)
    assert load(golden)[0]["out"].flat[1] == float(turned + x[1])


def test_a_golden_set_judges_a_port_without_mambacheck(tmp_path):
    mambacheck("golden", "write", tmp_path, *SMALL, "--op", "scan", "--precision", "bf16")
    judged = 0
    for file in tmp_path.glob("*.safetensors"):
        tensors, _ = load(file)
        assert tensors["V"].shape[1:] == (9, 2, 3) and tensors["V"].dtype == ml_dtypes.bfloat16
        if "Z" not in tensors or "D" not in tensors:
            continue
        with np.errstate(over="ignore"):
            out = model.scan(tensors)["out"].astype(ml_dtypes.bfloat16).astype(np.float64)
        assert (abs(out - tensors["out"]) <= tensors["out.allowed_error"]).all()
        assert (abs(1.2 * out - tensors["out"]) > tensors["out.allowed_error"]).any()
        judged += 1
    assert judged > 3


def test_the_default_set_verifies_and_covers_every_profile(tmp_path):
    mambacheck("golden", "write", tmp_path, "--bits", "106")
    kinds = {tuple(file.name.split("_")[:2]) for file in tmp_path.glob("*.safetensors")}
    assert len(kinds) == 9 and ("mamba3-2.3.2", "layer") in kinds
    assert "0 failed, 0 inconclusive, 0 skipped" in mambacheck("verify", tmp_path)


@pytest.mark.parametrize("name", ["mamba3_scan", "mamba3-2.3.2_layer", "mamba3-dense_layer"])
def test_files_of_format_1_open_and_their_results_recompute(tmp_path, name):
    file = ROOT / f"golden/format_v1/{name}.safetensors"
    assert "not used" not in mambacheck("verify", file)
    mambacheck("golden", "compute", file, "-o", tmp_path / "again")
    stored, again = load(file)[0], load(tmp_path / "again")[0]
    assert stored.keys() == again.keys()
    for key in stored:
        if not key.endswith(".allowed_error"):
            assert stored[key].tobytes() == again[key].tobytes(), key


def test_golden_files_do_not_depend_on_the_thread_count(tmp_path):
    digests = []
    for threads in "13":
        mambacheck("golden", "write", tmp_path / threads, *SMALL, OMP_NUM_THREADS=threads)
        files = sorted((tmp_path / threads).iterdir())
        digests.append([hashlib.sha256(file.read_bytes()).digest() for file in files])
    assert digests[0] == digests[1] and digests[0]


@pytest.mark.parametrize("path", ["recurrent", "parallel", "step"])
@pytest.mark.parametrize("precision", ["f64", "f32", "bf16"])
def test_run_is_ready_for_verify(save, tmp_path, path, precision):
    tensors = model.recording(rank=2, lengths=[70, 0, 9], resumed=True)
    tensors["out"][:] = np.nan
    out = tmp_path / "out.safetensors"
    flags = ["--path", path, "--precision", precision]
    mambacheck("run", "cpu", save(tensors, model.SCAN), "-o", out, *flags)
    assert "Final_SSM_State" in mambacheck("verify", out)
    results, metadata = load(out)
    assert (metadata["path"], metadata["precision"]) == (path, precision)
    expected = model.scan(tensors)["out"]
    assert abs(results["out"].astype(float) - expected).max() < 2**-7 * abs(expected).max()


@pytest.mark.parametrize("command", [["run", "cpu"], ["golden", "compute"]])
def test_nothing_of_the_users_is_overwritten_unasked(save, tmp_path, command):
    file = save(model.recording(), model.SCAN)
    before = file.read_bytes()
    assert "--force" in mambacheck(*command, file, "-o", file, status=2)
    assert file.read_bytes() == before

    out = tmp_path / "out.safetensors"
    mambacheck(*command, file, "-o", out)
    mambacheck(*command, file, "-o", out)
    tensors, metadata = load(out)
    save(tensors | {"out": 2 * tensors["out"]}, metadata, out.name)
    mambacheck(*command, file, "-o", out, status=2)
    mambacheck(*command, file, "-o", out, "--force")
    assert "cannot write" in mambacheck(*command, file, "-o", tmp_path / "no/folder", status=2)
    assert sorted(tmp_path.iterdir()) == [file, out]


@pytest.mark.parametrize("command", [["run", "cpu"], ["golden", "compute"]])
def test_a_misspelt_tensor_is_named(save, tmp_path, command):
    tensors = model.scan_inputs()
    tensors["z"] = tensors.pop("Z")
    printed = mambacheck(*command, save(tensors, model.SCAN), "-o", tmp_path / "out")
    assert "not used, and not copied: z" in printed
