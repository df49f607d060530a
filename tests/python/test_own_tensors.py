import numpy as np
import pytest
from scans import inputs, scan

import mambacheck
from mambacheck import InputError, kernels

F32 = {"profile": "mamba2", "precision": "f32"}


def test_the_reference_agrees_with_plain_f64():
    expected = mambacheck.reference(inputs(np.float64) | {"z": None}, profile="mamba2")
    out, state = scan(**inputs(np.float64))
    assert expected.keys() == expected.allowed_error.keys() == {"out", "final_states"}
    np.testing.assert_allclose(expected["out"], out, rtol=0, atol=1e-12)
    np.testing.assert_allclose(expected["final_states"], state, rtol=0, atol=1e-12)


@pytest.mark.parametrize("compute", [mambacheck.reference, kernels.run])
def test_a_misspelt_or_misshapen_tensor_is_named(compute):
    with pytest.raises(InputError, match="named Z"):
        compute(inputs() | {"Z": inputs()["x"]}, profile="mamba2")
    with pytest.raises(InputError, match="'?dt'? "):
        compute(inputs() | {"dt": inputs()["dt"][:, 1:]}, profile="mamba2")


def test_verify_takes_tensors():
    out, _ = scan(**inputs())
    assert mambacheck.verify(inputs() | {"out": out}, **F32).ok
    assert mambacheck.verify(inputs() | {"out": out * np.float32(1.001)}, **F32).failed
    assert not mambacheck.verify(inputs(), **F32).ok


def test_recorded_calls_have_the_state_from_before_they_overwrote_it(tmp_path):
    def in_place(u, dt, A, B, C, dt_bias, cache, verbose=False):
        out, cache[...] = scan(u, dt, A, B, C, dt_bias, cache)
        return out, cache

    names = {"u": "x", "cache": "initial_states"}
    recording = mambacheck.record(
        in_place, tmp_path / "{}.safetensors", names=names, calls=2, **F32
    )
    arguments = inputs().values()
    for _ in range(3):
        recording(*arguments, verbose=True)
    result = mambacheck.verify(tmp_path)
    assert len(result.passed) == len(result.records) == 2
    assert len(result.passed[0].fields["findings"]) == 2


def test_a_recording_replaces_only_a_recording(tmp_path):
    for _ in range(2):
        mambacheck.record(scan, tmp_path / "call", **F32)(**inputs())
    (tmp_path / "weights").write_text("precious")
    with pytest.raises(FileExistsError):
        mambacheck.record(scan, tmp_path / "weights", **F32)


def test_kernels_use_strided_views_and_update_a_state_in_place():
    tensors = inputs()
    expected = mambacheck.reference(tensors, profile="mamba2")
    state, out = tensors["initial_states"], np.full_like(tensors["x"], np.nan)
    for t in range(out.shape[1]):
        token = {name: tensors[name][:, t : t + 1] for name in ("x", "dt", "B", "C")}
        outputs = {"out": out[:, t : t + 1], "final_states": state}
        kernels.run(tensors | token, profile="mamba2", path="step", outputs=outputs)
    for name, got in (("out", out), ("final_states", state)):
        assert (abs(got - expected[name]) <= expected.allowed_error[name]).all()

    with pytest.raises(InputError, match="no result is named final_state;"):
        kernels.run(tensors, profile="mamba2", outputs={"out": out, "final_state": state})
    out.flags.writeable = False
    with pytest.raises(InputError, match="read-only"):
        kernels.run(tensors, profile="mamba2", outputs={"out": out})


def test_kernels_start_no_process_for_a_new_length_or_batch(monkeypatch):
    def cut(rows, tokens, members):
        tensors = inputs()
        part = {name: tensors[name][:rows, :tokens] for name in ("x", "dt", "B", "C")}
        del tensors["initial_states"]
        offsets = np.linspace(0, tokens, members + 1).astype(np.int32) if members else None
        return tensors | part | {"cu_seqlens": offsets}

    for sizes in ((2, 9, 0), (1, 9, 2)):
        kernels.run(cut(*sizes), profile="mamba2")
    with monkeypatch.context() as patch:
        patch.delattr("subprocess.Popen")
        later = [cut(1, 7, 0), cut(1, 8, 3)]
        later = [each | kernels.run(each, profile="mamba2") for each in later]
    assert len(mambacheck.verify(*later, **F32).passed) == 2


def test_a_layer_without_its_optional_tensors_runs_at_a_second_length():
    shapes = {"in_proj.weight": (26, 4), "conv1d.weight": (16, 1, 3), "A_log": (2,)}
    shapes |= {"norm.weight": (8,), "out_proj.weight": (4, 8)}
    for tokens in (1, 5):
        ones = {n: np.ones(s, np.float32) for n, s in (shapes | {"input": (1, tokens, 4)}).items()}
        assert kernels.run(ones, profile="mamba2")["out"].shape == (1, tokens, 4)


def test_our_kernels_pass_as_a_python_implementation():
    """Which takes every tensor of a profile through the worker's protocol and through DLPack."""

    def ours(call, initial=None, cu_seqlens=None, **tensors):
        given = tensors | (initial or {}) | {"cu_seqlens": cu_seqlens}
        return kernels.run(given, profile=call.profile, path=call.path, precision=call.precision)

    result = mambacheck.check(
        ours,
        step=ours,
        backward=ours,
        framework="numpy",
        profile="mamba3",
        op=["scan", "layer"],
        precision="bf16",
        properties=["layout", "gradients"],
    )
    result.assert_ok()
    assert {record.fields["property"] for record in result.passed} == {"layout", "gradients"}
