"""The profiles mamba1 and mamba2, as files reach them."""

import mixers
import numpy as np
import pytest
from conftest import load, mambacheck

PROFILES = pytest.mark.parametrize("profile", ["mamba1", "mamba2"])
IN_OUT = {"in_proj.weight": "inProj", "x_proj.weight": "xProj", "dt_proj.weight": "dtProj"}
IN_OUT |= {"out_proj.weight": "outProj", "conv1d.weight": "convW", "conv1d.bias": "convB"}
IN_OUT |= {"dt_proj.bias": "dtBias", "A_log": "Alog", "D": "Dskip"}


def recording(profile, tensors):
    results = mixers.results(profile, tensors)
    tensors = tensors | {name: value.astype(np.float32) for name, value in results.items()}
    return tensors, {"profile": profile, "precision": "f32"}


def without(tensors, *names):
    return {name: value for name, value in tensors.items() if name not in names}


@PROFILES
@pytest.mark.parametrize("op", ["scan", "layer"])
@pytest.mark.parametrize("lengths", [None, [2, 0, 7, 1]], ids=["batch", "packed"])
@pytest.mark.parametrize("form", ["complex", "parallel"])
def test_the_references_agree_with_an_independent_model(save, tmp_path, profile, op, lengths, form):
    inputs = mixers.inputs(profile, op, lengths)
    golden = tmp_path / "golden.safetensors"
    file = save(inputs, {"profile": profile})
    mambacheck("golden", "compute", file, "-o", golden, "--form", form)
    tensors, _ = load(golden)
    for name, value in mixers.results(profile, inputs).items():
        np.testing.assert_allclose(tensors[name], value, rtol=0, atol=1e-12, err_msg=name)


@PROFILES
@pytest.mark.parametrize("op", ["scan", "layer"])
def test_a_fault_in_any_result_fails(save, profile, op):
    inputs = mixers.inputs(profile, op)
    tensors, metadata = recording(profile, inputs)
    assert "1 passed" in mambacheck("verify", save(tensors, metadata))
    for name in without(tensors, *inputs):
        wrong = tensors[name].copy()
        wrong.flat[abs(wrong).argmax()] *= 1.001
        assert f"at {name}[" in mambacheck(
            "verify", save(tensors | {name: wrong}, metadata), status=1
        )


@PROFILES
def test_either_input_state_may_be_left_out(save, profile):
    for name in ("initial_conv", mixers.STATE[profile][0]):
        inputs = without(mixers.inputs(profile, "layer"), name)
        mambacheck("verify", save(*recording(profile, inputs)))


def test_tensors_as_the_authors_layer_keeps_them(save):
    tensors, metadata = recording("mamba2", mixers.inputs("mamba2", "layer"))
    for name in ("initial_conv", "final_conv"):
        tensors[name] = np.pad(tensors[name], [(0, 0), (0, 0), (1, 0)], constant_values=9)
    tensors["D"] = tensors["D"].ravel()
    tensors["conv1d.weight"] = tensors["conv1d.weight"][:, 0]
    assert "final_conv" in mambacheck("verify", save(tensors, metadata))


def test_groups_are_one_unless_stated_or_shown_by_a_state(save):
    inputs = without(mixers.inputs("mamba2", "layer"), "initial_states", "initial_conv")
    tensors, metadata = recording("mamba2", inputs)
    assert "G2,N5" in mambacheck("verify", save(tensors, metadata))
    file = save(without(tensors, "final_states"), metadata)
    assert "G1,N10" in mambacheck("verify", file, status=1)
    mambacheck("verify", file, "--groups", "2")
    assert "divisor of both H = 4" in mambacheck("verify", file, "--groups", "5", status=2)


@pytest.mark.parametrize(
    ("profile", "op", "name", "change", "words"),
    [
        ("mamba2", "scan", "A", abs, "a decay rate, at most 0"),
        ("mamba2", "scan", "B", lambda B: B[:, :, [0, 0, 1]], "'B' has 3 groups"),
        ("mamba2", "layer", "conv1d.weight", lambda w: w[1:], "expected H*P + 2*G*N"),
        ("mamba1", "scan", "u", lambda u: u.swapaxes(1, 2), "11 channels of 'u'"),
        ("mamba1", "layer", "in_proj.weight", np.transpose, "expected [rows=24, d=7]"),
        ("mamba1", "layer", "initial_conv", lambda past: past[..., :1], "K-1=3"),
    ],
)
def test_bad_input_is_named(save, profile, op, name, change, words):
    tensors, metadata = recording(profile, mixers.inputs(profile, op))
    tensors[name] = change(tensors[name])
    assert words in mambacheck("verify", save(tensors, metadata), status=2)


def in_out_recording():
    inputs = mixers.inputs("mamba1", "layer", [9])
    inputs = without(inputs, "in_proj.bias", "out_proj.bias", "cu_seqlens")
    tensors, metadata = recording("mamba1", inputs)
    for name, value in tensors.items():
        tensors[name] = value.T if name.endswith("_proj.weight") else value.squeeze()
    return {IN_OUT.get(name, name): value for name, value in tensors.items()}, metadata


def test_the_in_out_layout_is_read_and_written(save, tmp_path):
    tensors, metadata = in_out_recording()
    file, golden = save(tensors, metadata), tmp_path / "golden.safetensors"
    assert "1 passed" in mambacheck("verify", file)
    mambacheck("golden", "compute", file, "-o", golden)
    written, _ = load(golden)
    for name, value in tensors.items():
        np.testing.assert_allclose(written[name], value, rtol=1e-6, err_msg=name)
    assert written["out.allowed_error"].shape == (9, mixers.WIDTH)
    mambacheck("verify", golden)
    mambacheck("golden", "compute", file, "-o", golden, "--layout", "usual")
    np.testing.assert_array_equal(load(golden)[0]["x_proj.weight"], tensors["xProj"].T)

    mambacheck("run", "cpu", file, "-o", golden)
    assert load(golden)[0]["out"].shape == (9, mixers.WIDTH)
    mambacheck("verify", golden)

    wrong = save(tensors | {"xProj": tensors["dtProj"]}, metadata)
    assert "tensor 'xProj' has shape" in mambacheck("verify", wrong, status=2)
    batch = save(
        without(mixers.inputs("mamba1", "layer"), "in_proj.bias", "out_proj.bias"), metadata
    )
    refusal = mambacheck("golden", "compute", batch, "-o", golden, "--layout", "in-out", status=2)
    assert "needs one sequence" in refusal


def test_golden_cases_start_from_the_usual_initial_values(tmp_path):
    mambacheck("golden", "write", tmp_path, "--layout", "in-out", "-d", "20", "-N", "16", "-T", "6")
    assert all("inProj" in load(file)[0] for file in tmp_path.glob("*.safetensors"))
    mambacheck("verify", tmp_path)
    tensors, _ = load(next(tmp_path.glob("*_initial_*")))
    assert tensors["inProj"].shape == (20, 80) and tensors["dtProj"].shape == (2, 40)
    np.testing.assert_allclose(np.exp(tensors["Alog"]), np.tile(np.arange(1, 17), (40, 1)), 1e-6)
    assert (tensors["Dskip"] == 1).all()
    steps = 10 ** (-3 + 2 * (np.arange(40) + 0.5) / 40)
    np.testing.assert_allclose(np.logaddexp(0, tensors["dtBias"]), steps, 1e-5)


def test_results_of_an_in_out_case_have_no_batch_axis(tmp_path):
    case = "mamba1/layer/parallel/f32/T6,H8,N4,d5,skip/initial/1"
    cases = tmp_path / "cases"
    mambacheck("golden", "write", cases, "--case", case, "--layout", "in-out", "--format", "npy")
    assert np.load(next(cases.glob("*/inProj.npy"))).shape == (5, 16)
    names = ("out", "last_state", "final_conv")
    results = {name: np.load(next(cases.glob(f"*/{name}.npy"))) for name in names}
    assert results["out"].shape == (6, 5)
    for gain, status in ((1, 0), (1.001, 1)):
        np.savez(tmp_path / "mine.npz", **results | {"out": gain * results["out"]})
        mambacheck("verify", cases, "--results", tmp_path / "mine.npz", status=status)
