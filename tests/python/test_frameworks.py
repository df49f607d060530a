"""PyTorch and JAX. These skip without them; .ci/run installs both."""

import itertools

import numpy as np
import pytest
from scans import case, inputs, mamba2, scan

import mambacheck
from mambacheck import check

BACKWARD = case("gradients", sizes="b2,T5,H4,G2,N6,P3,resumed,grad,gradstate")


@pytest.fixture(params=["torch", "jax.numpy"])
def xp(request):
    return pytest.importorskip(request.param)


def test_the_framework_is_recognised_and_gets_each_precision(xp):
    seen = set()

    def wide(x, dt, A, B, C, dt_bias, initial_states):
        seen.add(str(x.dtype).removeprefix("torch."))
        x, dt, B, C = (xp.asarray(each, dtype=A.dtype) for each in (x, dt, B, C))
        return mamba2(xp, x, dt, A, B, C, dt_bias, initial_states)

    result = check(wide, case=[case(precision=each) for each in ("f64", "f32", "f16", "bf16")])
    assert len(result.passed) == 4, result
    assert seen == {"float64", "float32", "float16", "bfloat16"}


def test_autodiff_gives_the_gradients_and_shows_a_detached_input(xp):
    def right(x, dt, A, B, C, dt_bias, initial_states):
        return mamba2(xp, x, dt, A, B, C, dt_bias, initial_states)

    def detach(tensor):
        return tensor.detach() if hasattr(tensor, "detach") else jax_stop_gradient(tensor)

    def wrong(x, dt, A, B, C, dt_bias, initial_states):
        return mamba2(xp, x, dt, A, B, C, dt_bias, initial_states, detach)

    check(right, case=BACKWARD).assert_ok()
    (failed,) = check(wrong, case=BACKWARD).failed
    faults = {each["tensor"] for each in failed.fields["findings"] if each["verdict"] == "fail"}
    assert faults == {"grad_A", "grad_dt", "grad_dt_bias"}


def test_an_empty_member_may_hand_back_the_gradient_of_a_narrow_state_rounded():
    torch = pytest.importorskip("torch")

    def packed(x, dt, A, B, C, dt_bias, initial_states, cu_seqlens=None):
        edges = [0, x.shape[1]] if cu_seqlens is None else cu_seqlens.tolist()
        assert cu_seqlens is None or not cu_seqlens.diff().all()
        outs, states = [], list(initial_states[:, None])
        for member, (first, end) in enumerate(itertools.pairwise(edges)):
            if first < end:
                x_, dt_, B_, C_ = (each[:, first:end].float() for each in (x, dt, B, C))
                out, states[member] = mamba2(torch, x_, dt_, A, B_, C_, dt_bias, states[member])
                outs.append(out)
        return torch.cat(outs, 1), torch.cat(states).bfloat16()

    sizes = "T8,H2,N4,P2,n6,resumed,grad,gradstate"
    check(packed, case=case("grad-packing", sizes=sizes, precision="bf16")).assert_ok()


def jax_stop_gradient(tensor):
    return pytest.importorskip("jax.lax").stop_gradient(tensor)


def test_code_for_inference_alone_has_its_gradients_skipped():
    torch = pytest.importorskip("torch")

    @torch.no_grad()
    def inference(x, dt, A, B, C, dt_bias, initial_states):
        return mamba2(torch, x, dt, A, B, C, dt_bias, initial_states)

    assert check(inference, case=BACKWARD).skipped
    assert check(scan, case=BACKWARD).skipped


def test_a_missing_gpu_is_a_skip():
    if pytest.importorskip("torch").cuda.is_available():
        pytest.skip("this machine has a GPU")
    result = check(scan, framework="torch", device="cuda", profile="mamba2")
    assert not result.ok and not result.failed and "no CUDA device" in str(result)


def test_kernels_and_references_answer_in_the_callers_framework(xp):
    tensors = {name: xp.asarray(array) for name, array in inputs().items()}
    tensors["x"] = xp.asarray(tensors["x"], dtype=xp.bfloat16)
    results = mambacheck.kernels.run(tensors, profile="mamba2")
    assert type(results["out"]) is type(tensors["x"]) and results["out"].dtype == xp.bfloat16
    mambacheck.verify(tensors | results, profile="mamba2", precision="bf16").assert_ok()
    expected = mambacheck.reference(tensors, profile="mamba2")
    error = np.abs(np.asarray(results["final_states"]) - np.asarray(expected["final_states"]))
    assert (error <= np.asarray(expected.allowed_error["final_states"])).all()


def test_kernels_refuse_a_tensor_whose_memory_has_the_other_sign():
    x = pytest.importorskip("torch").asarray(inputs()["x"])
    with pytest.raises(mambacheck.InputError, match="'x' is negated"):
        mambacheck.kernels.run(inputs() | {"x": (1j * x).conj().imag}, profile="mamba2")


def test_kernels_run_under_jit():
    jax = pytest.importorskip("jax")
    tensors = {name: jax.numpy.asarray(array) for name, array in inputs().items()}
    tensors["x"] = tensors["x"].astype("bfloat16")
    results = jax.jit(lambda x: mambacheck.kernels.run(tensors | {"x": -x}, profile="mamba2"))(
        -tensors["x"]
    )
    mambacheck.verify(tensors | results, profile="mamba2", precision="bf16").assert_ok()


def test_a_pytorch_layer_is_checked_at_its_own_sizes_and_can_be_recorded(tmp_path):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    sizes = {"hidden_size": 12, "num_heads": 4, "head_dim": 6, "state_size": 5, "n_groups": 2}
    model = transformers.Mamba2Model(transformers.Mamba2Config(num_hidden_layers=1, **sizes)).eval()
    mixer = model.layers[0].mixer
    before = {name: weight.clone() for name, weight in mixer.state_dict().items()}
    check(mixer, profile="mamba2", properties="causality").assert_ok()
    assert all(torch.equal(before[name], weight) for name, weight in mixer.state_dict().items())

    mambacheck.record(mixer, tmp_path / "live.safetensors", profile="mamba2", precision="f32")
    model(torch.arange(20)[None])
    mambacheck.verify(tmp_path / "live.safetensors").assert_ok()
