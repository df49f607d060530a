"""The profiles mamba1 and mamba2, as files reach them."""

import mixers
import numpy as np
import pytest
from conftest import load, mambacheck

PROFILES = pytest.mark.parametrize("profile", ["mamba1", "mamba2"])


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
