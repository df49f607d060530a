"""Wrong ports of mamba1 and mamba2, made from the NumPy model, are told what they do."""

import mixers
import numpy as np
import pytest
from conftest import mambacheck
from test_mixers import PROFILES, recording, without


def diagnosis(save, profile, inputs, results):
    tensors = inputs | {name: value.astype(np.float32) for name, value in results.items()}
    printed = mambacheck(
        "verify", save(tensors, {"profile": profile, "precision": "f32"}), status=1
    )
    assert "Matches if" in printed, printed
    return " ".join(printed[printed.index("Matches if") :].split())


def rms(y):
    return (y / np.sqrt((y * y).mean(-1, keepdims=True) + 1e-5)).ravel()


def cyclic_heads(groups):
    return np.repeat(np.tile(groups, (mixers.H // mixers.G, 1)), mixers.P, axis=0)


@pytest.mark.parametrize(
    ("profile", "op", "part", "other", "words"),
    [
        (
            "mamba2",
            "layer",
            "gated_norm",
            lambda y, z, w: rms(y * mixers.silu(z)) * w,
            "over all channels",
        ),
        (
            "mamba2",
            "layer",
            "gated_norm",
            lambda y, z, w: rms(y.reshape(mixers.G, -1)) * w * mixers.silu(z),
            "the norm comes before the gate",
        ),
        ("mamba2", "scan", "for_each_channel", cyclic_heads, "head h uses group h % G"),
        ("mamba1", "layer", "write_weight", lambda dt, A: np.expm1(dt * A) / A, "zero-order hold"),
        ("mamba1", "scan", "write_weight", lambda dt, A: 1, "B is not weighted by dt"),
    ],
)
def test_another_formula(save, monkeypatch, profile, op, part, other, words):
    monkeypatch.setattr(mixers, part, other)
    inputs = mixers.inputs(profile, op)
    assert words in diagnosis(save, profile, inputs, mixers.results(profile, inputs))


@PROFILES
def test_three_slips_at_once(save, profile):
    inputs = mixers.inputs(profile, "layer")
    bias = "dt_bias" if profile == "mamba2" else "dt_proj.bias"
    slips = {"conv1d.weight": inputs["conv1d.weight"][..., ::-1], "D": 0 * inputs["D"]}
    results = mixers.results(profile, inputs | slips | {bias: 2 * inputs[bias]})
    said = diagnosis(save, profile, inputs, results)
    for words in ("taps are in reverse order", "no skip term", "bias is added twice"):
        assert words in said


@pytest.mark.parametrize(
    ("kept", "words"),
    [("conv", "the scan's state is lost"), ("state", "the convolution's state is lost")],
)
def test_a_state_lost_between_two_calls(save, kept, words):
    inputs = mixers.inputs("mamba1", "layer")
    first = mixers.results("mamba1", inputs | {"input": inputs["input"][:, :5]})
    rest = without(inputs, "initial_conv", "initial_state") | {"input": inputs["input"][:, 5:]}
    rest["initial_" + kept] = first["final_conv" if kept == "conv" else "last_state"]
    results = mixers.results("mamba1", rest)
    results["out"] = np.concatenate([first["out"], results["out"]], axis=1)
    said = diagnosis(save, "mamba1", inputs, results)
    assert words in said and "token 5" in said


def test_groups_that_the_file_does_not_state(save):
    inputs = without(mixers.inputs("mamba2", "layer"), "initial_states", "initial_conv")
    out = recording("mamba2", inputs)[0]["out"]
    assert "--groups 2" in diagnosis(save, "mamba2", inputs, {"out": out})
