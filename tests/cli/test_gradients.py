"""Gradients in files: verify, run and golden."""

import re

import numpy as np
import pytest
from conftest import BUILD, load, mambacheck
from test_recordings import FOLDER

RECORDING = FOLDER / "authors-h100/gradients.safetensors"
RECORDED = ["Q", "K", "V", "Z", "ADT", "DT", "Trap", "Angles", "D", "Q_bias", "K_bias"]
FORWARD_ONLY = BUILD / "lib/libdense_plugin.so"
recorded = pytest.mark.skipif(not RECORDING.is_file(), reason=f"no {RECORDING}")


def verdicts(printed):
    return dict(re.findall(r"^ +(\w+) +(PASS|FAIL|INCONCLUSIVE) ", printed, re.MULTILINE))


@recorded
def test_the_authors_gradients_pass():
    names = ["out"] + [f"grad_{name}" for name in RECORDED]
    assert verdicts(mambacheck("verify", RECORDING)) == dict.fromkeys(names, "PASS")


@recorded
@pytest.mark.parametrize("name", RECORDED)
def test_one_of_them_fails_when_scaled(name, save):
    tensors, metadata = load(RECORDING)
    del tensors["out"]
    gradient = tensors[f"grad_{name}"]
    tensors[f"grad_{name}"] = (gradient.astype(np.float64) * 1.05).astype(gradient.dtype)
    found = verdicts(mambacheck("verify", save(tensors, metadata), status=1))
    assert [tensor for tensor, verdict in found.items() if verdict != "PASS"] == [f"grad_{name}"]


@pytest.fixture(scope="module")
def golden(tmp_path_factory):
    """For each profile, a golden case with input states and gradients on the final ones."""
    folder = tmp_path_factory.mktemp("golden")
    mambacheck(
        "golden",
        "write",
        folder,
        "--gradients",
        "--profile",
        "mamba3,mamba3-dense",
        "--bits",
        "53",
        "-T",
        "20",
    )
    return lambda profile: min(folder.glob(f"{profile}_*-H2-*-R3-*gradstate*"))


@pytest.fixture
def case(golden):
    tensors, metadata = load(golden("mamba3"))
    return {k: v for k, v in tensors.items() if "allowed_error" not in k}, metadata


def test_a_golden_case_has_both_passes_and_our_kernels_meet_it(golden, tmp_path):
    mambacheck("run", "cpu", golden("mamba3"), "-o", tmp_path / "ours.safetensors")
    found = verdicts(mambacheck("verify", tmp_path / "ours.safetensors"))
    assert {"out", "Final_SSM_State", "grad_MIMO_V", "grad_Input_K_State"} <= found.keys()
    expected, ours = load(golden("mamba3"))[0], load(tmp_path / "ours.safetensors")[0]
    for name in (name for name in found if name.startswith("grad_")):
        assert np.all(abs(ours[name] - expected[name]) <= expected[name + ".allowed_error"])


def test_golden_gradients_do_not_depend_on_threads(golden, tmp_path):
    for threads in "12":
        output = tmp_path / f"{threads}.safetensors"
        mambacheck("golden", "compute", golden("mamba3"), "-o", output, OMP_NUM_THREADS=threads)
    assert (tmp_path / "1.safetensors").read_bytes() == (tmp_path / "2.safetensors").read_bytes()


def test_run_says_that_an_implementation_has_no_gradients(golden, save, tmp_path):
    tensors, metadata = load(golden("mamba3-dense"))
    wide = {name: tensor.astype(np.float64) for name, tensor in tensors.items()}
    output = tmp_path / "forward.safetensors"
    printed = mambacheck(
        "run",
        FORWARD_ONLY,
        save(wide, metadata),
        "-o",
        output,
        "--precision",
        "f64",
        "--path",
        "recurrent",
    )
    assert "skipped the gradients: it has no backward pass" in printed
    assert "not in the file, and so not judged: grad_x" in mambacheck("verify", output)


def test_check_says_so_once():
    printed = mambacheck("check", FORWARD_ONLY, "--property", "gradients,grad-finite", status=3)
    assert "skipped (1 case): it has no backward pass" in printed


def test_only_the_gradients_in_the_file_are_judged(case, save):
    tensors, metadata = case
    del tensors["grad_Trap"]
    printed = mambacheck("verify", save(tensors, metadata))
    assert "grad_Trap" not in verdicts(printed)
    assert "not in the file, and so not judged: grad_Trap" in printed


def test_an_absent_gradient_on_a_final_state_is_zero(case, save, tmp_path):
    tensors, metadata = case
    tensors["grad_Final_K_State"] = np.zeros_like(tensors["grad_Final_K_State"])
    mambacheck("verify", save(tensors, metadata), status=1)
    mambacheck("run", "cpu", save(tensors, metadata), "-o", tmp_path / "ours.safetensors")
    ours, metadata = load(tmp_path / "ours.safetensors")
    del ours["grad_Final_K_State"]
    mambacheck("verify", save(ours, metadata))


def test_shared_angles_have_a_gradient_for_each_head_or_their_sum(case, save, tmp_path):
    tensors, metadata = case
    tensors["Angles"] = tensors["Angles"][:, :, :1]
    mambacheck("run", "cpu", save(tensors, metadata), "-o", tmp_path / "ours.safetensors")
    ours, metadata = load(tmp_path / "ours.safetensors")
    each = ours["grad_Angles"]
    assert each.shape[2] == 2
    for gradient, status in [(each, 0), (each.sum(2, keepdims=True), 0), (each[:, :, :1], 1)]:
        mambacheck("verify", save(ours | {"grad_Angles": gradient}, metadata), status=status)


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("grad_out", None, "'grad_out' is missing"),
        ("grad_out", lambda t: t * np.nan, "grad_out[b=0, T=0, H=0, P=0] is nan"),
        ("grad_DT", lambda t: t.transpose(0, 2, 1), "'grad_DT' has shape"),
    ],
)
def test_bad_gradients_are_named(name, change, words, case, save):
    tensors, metadata = case
    tensor = tensors.pop(name)
    if change:
        tensors[name] = change(tensor)
    assert words in mambacheck("verify", save(tensors, metadata), status=2)
