import ml_dtypes
import model
import numpy as np
import pytest
from conftest import mambacheck


@pytest.mark.parametrize("rank", [None, 1, 3])
@pytest.mark.parametrize("lengths", [None, [5, 0, 1, 17, 0]])
@pytest.mark.parametrize("resumed", [False, True])
def test_passes_an_independent_model_in_f64(save, rank, lengths, resumed):
    inputs = model.scan_inputs(rank, lengths, resumed, np.float64)
    file = save(inputs | model.scan(inputs), model.SCAN | {"precision": "f64"})
    printed = mambacheck("verify", file)
    assert all(name in printed for name in model.STATES)
    assert "1 passed, 0 failed" in printed


@pytest.mark.parametrize("rank", [1, 2])
def test_passes_a_layer_with_an_output_norm(save, rank):
    inputs = model.layer_inputs(rank)
    file = save(inputs | {"out": model.layer(inputs)}, {"profile": "mamba3", "precision": "f64"})
    mambacheck("verify", file)
    mambacheck("verify", file, "--profile", "mamba3-2.3.2", status=1)
    mambacheck("verify", file, "--eps", "1e-6", status=1)


@pytest.mark.parametrize("flags", [[], ["--bits", "200"], ["--form", "parallel"]])
def test_names_the_one_wrong_element(save, flags):
    tensors = model.recording()
    tensors["out"][1, 13, 2, 4] *= 1.01
    printed = mambacheck("verify", save(tensors, model.SCAN), *flags, status=1)
    assert "at out[b=1, T=13, H=2, P=4]" in printed
    assert "1 of 840 elements are over" in printed


def test_a_wrong_state_fails_although_the_output_is_right(save):
    tensors = model.recording()
    tensors["Final_K_State"] *= 1.001
    mambacheck("verify", save(tensors, model.SCAN), status=1)


def test_the_declared_precision_sets_the_budget(save):
    tensors = model.recording()
    tensors["out"] = tensors["out"].astype(ml_dtypes.bfloat16).astype(np.float32)
    file = save(tensors, model.SCAN)
    mambacheck("verify", file, status=1)
    mambacheck("verify", file, "--precision", "bf16")


@pytest.mark.parametrize("steady_tokens", [0, 60, 600])
def test_a_16_bit_kernel_may_cast_wide_inputs(save, steady_tokens):
    """Angles that hardly change are all rounded the same way, and that error adds up."""
    wide = model.scan_inputs(lengths=[600])
    wide["ADT"] /= 100
    steady = wide["Angles"][:, :steady_tokens]
    steady[:] = wide["Angles"][:, :1] + 1e-4 * steady
    cast = {n: wide[n].astype(np.float16) for n in ("Q", "K", "V", "Z", "Trap", "Angles")}
    out = model.scan(wide | cast)["out"].astype(np.float16)
    mambacheck("verify", save(wide | {"out": out}, model.SCAN | {"precision": "f16"}))


def test_a_contract_is_applied_and_shown(save):
    inputs = model.scan_inputs()
    off = inputs | {"Angles": np.arctanh(np.tanh(inputs["Angles"].astype(float)) * (1 - 2.0**-12))}
    file = save(inputs | {"out": model.scan(off)["out"].astype(np.float32)}, model.SCAN)
    mambacheck("verify", file, status=1)
    assert "angle_error=2^-11" in mambacheck("verify", file, "--contract", "angle_error=2^-11")


def test_flags_stand_in_for_metadata(save):
    file = save(model.recording(), None)
    mambacheck("verify", file, "--profile", "mamba3", "--precision", "f32")


def test_takes_tensors_as_the_authors_layer_keeps_them(save):
    inputs = model.scan_inputs(resumed=True)
    inputs["Angles"][:] = inputs["Angles"][:, :, :1]
    tensors = inputs | model.scan(inputs) | {"mask": np.ones(3, bool)}
    tensors["Angles"] = tensors["Angles"][:, :, :1]
    for name in ("Input_K_State", "Final_K_State"):
        tensors[name] = tensors[name][:, None]
    assert "not judged: mask" in mambacheck("verify", save(tensors, model.SCAN))


def test_no_result_is_not_a_pass(save):
    printed = mambacheck("verify", save(model.scan_inputs(), model.SCAN), status=3)
    assert "0 passed, 0 failed, 0 inconclusive, 1 skipped" in printed


def test_a_swamped_case_is_not_a_pass(save):
    inputs = model.scan_inputs()
    inputs["ADT"][:, :, 1] = -1e9
    printed = mambacheck("verify", save(inputs | model.scan(inputs), model.SCAN), status=3)
    assert "0 passed, 0 failed, 1 inconclusive" in printed


@pytest.mark.parametrize("blind", [np.s_[0, 2, 0], np.s_[0, :, 250]], ids=["head", "tail"])
def test_a_part_that_could_be_anything_is_not_a_pass(save, blind):
    inputs = model.scan_inputs(lengths=[320])
    inputs["ADT"][blind] = -1e9
    file = save(inputs | {"out": model.scan(inputs)["out"].astype(np.float32)}, model.SCAN)
    assert "whole stretches" in mambacheck("verify", file, status=3)
    mambacheck("verify", file, "--contract", "sum_window=0")


def test_a_state_that_could_be_anything_is_not_a_pass(save):
    inputs = model.scan_inputs(lengths=[320])
    inputs["ADT"][0, :, -1] = -1e9
    printed = mambacheck("verify", save(inputs | model.scan(inputs), model.SCAN), status=3)
    assert "Final_SSM_State: rounding alone" in printed


def test_noise_is_found_although_an_input_is_constant(save):
    inputs = model.scan_inputs(lengths=[200])
    inputs["Trap"][:] = 0
    out = model.scan(inputs)["out"]
    noise = 1 + 0.006 * np.random.default_rng(0).choice([-1, 1], out.shape)
    metadata = model.SCAN | {"precision": "f16"}
    file = save(inputs | {"out": (out * noise).astype(np.float16)}, metadata)
    assert "rms is" in mambacheck("verify", file, status=1)


def test_a_folder_is_judged_to_the_end(save, tmp_path):
    good = model.recording()
    save(good | {"out": -good["out"]}, model.SCAN, "b.safetensors")
    save(good, model.SCAN, "c.safetensors")
    assert "1 passed, 1 failed" in mambacheck("verify", tmp_path, status=1)
    (tmp_path / "a.safetensors").write_text("this is no tensor file")
    assert "1 passed, 1 failed" in mambacheck("verify", tmp_path, status=2)
