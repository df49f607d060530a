"""PyTorch and JAX with CUDA tensors. These skip without a GPU."""

import os
from functools import partial

import numpy as np
import pytest
from scans import case, inputs, mamba2, mamba3_inputs

import mambacheck
from mambacheck import InputError, check, kernels

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX shares the GPU with PyTorch

BF16 = {"profile": "mamba3", "precision": "bf16"}
NARROW = ("Q", "K", "V", "Z", "Trap", "Angles", "Input_V_State")
HALF_A_SECOND = 10**9  # in clock cycles


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("PyTorch finds no GPU")
    return torch


@pytest.fixture
def jax():
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("JAX finds no GPU")
    return jax


@pytest.fixture(params=["torch", "jax"])
def xp(request):
    framework = request.getfixturevalue(request.param)
    return getattr(framework, "numpy", framework)


def is_on_gpu(tensor):
    return tensor.__dlpack_device__()[0] == 2


def on_gpu(xp, arrays):
    where = {"device": "cuda"} if xp.__name__ == "torch" else {}
    return {
        name: xp.asarray(array, dtype=xp.bfloat16 if name in NARROW else None, **where)
        for name, array in arrays.items()
    }


def test_each_path_is_checked_on_the_device(xp):
    calls = set()

    def method(label):
        def scan(x, dt, A, B, C, dt_bias, initial_states):
            calls.add((label, all(map(is_on_gpu, (x, dt, A, B, C, dt_bias, initial_states)))))
            return mamba2(xp, x, dt, A, B, C, dt_bias, initial_states)

        return scan

    methods = {label: method(label) for label in ("forward", "resume", "step")}
    cases = [case(), case(path="step"), case("streaming"), case(precision="f64")]
    result = check(**methods, device="cuda", case=cases)
    assert len(result.passed) == len(cases), result
    assert calls == {(label, True) for label in methods}


def test_a_fault_on_the_device_is_found(xp):
    def forgetful(x, dt, A, B, C, dt_bias, initial_states):
        return mamba2(xp, x, dt, A, B, C, dt_bias, 0 * initial_states)

    result = check(forgetful, device="cuda", case=[case(), case("streaming")])
    assert [record.verdict for record in result.records] == ["pass", "fail"], result


def test_autodiff_is_checked_on_the_device(xp):
    def with_decay(decay):
        def scan(x, dt, A, B, C, dt_bias, initial_states):
            return mamba2(xp, x, dt, A, B, C, dt_bias, initial_states, decay)

        sizes = "b2,T5,H4,G2,N6,P3,resumed,grad,gradstate"
        return check(scan, device="cuda", case=case("gradients", sizes=sizes))

    def detached(tensor):
        if xp.__name__ == "torch":
            return tensor.detach()
        return pytest.importorskip("jax.lax").stop_gradient(tensor)

    with_decay(lambda factor: factor).assert_ok()
    assert with_decay(detached).failed


def test_tensor_cores_pass_as_tf32_and_are_named_when_they_claim_f32(jax):
    jnp = jax.numpy

    @jax.jit
    def quadratic(x, dt, A, B, C, dt_bias):
        dt = jax.nn.softplus(dt + dt_bias)
        sums, causal = jnp.cumsum(dt * A, 1), jnp.tri(x.shape[1], dtype=bool)[:, :, None]
        decay = jnp.exp(jnp.where(causal, sums[:, :, None] - sums[:, None], -jnp.inf))
        scores = jnp.einsum("btgn,bsgn->bts", C, B)[..., None] * decay * dt[:, None]
        return jnp.einsum("btsh,bshp->bthp", scores, x)

    def judged(precision, **options):
        one = case(sizes="T128,H2,N64,P64", precision=precision)
        return check(quadratic, device="cuda", case=one, **options)

    judged("tf32").assert_ok()
    assert "tf32" in " ".join(judged("f32").failed[0].fields["diagnosis"]["lines"])
    judged("f32", context=lambda: jax.default_matmul_precision("highest")).assert_ok()


def test_a_write_to_an_input_on_the_device_is_found(torch):
    def spoiling(x, dt, A, B, C, dt_bias, initial_states):
        return mamba2(torch, x, dt.add_(dt_bias), A, B, C, 0, initial_states)

    assert "changed the input 'dt'" in str(check(spoiling, device="cuda", case=case()))


def test_a_device_that_is_not_there_is_a_skip(xp):
    def scan(x, dt, A, B, C, dt_bias, initial_states):
        return mamba2(xp, x, dt, A, B, C, dt_bias, initial_states)

    result = check(scan, device="cuda:99", case=case())
    assert result.skipped and not result.failed, result


def test_a_worker_is_replaced_after_an_error_that_spoils_the_device(torch, tmp_path):
    (tmp_path / "kernel.py").write_text(f"""
import sys
import torch, mambacheck
sys.path.append({os.path.dirname(__file__)!r})
from scans import mamba2

def scan(x, dt, A, B, C, dt_bias, initial_states):
    if x.shape[1] == 3:
        A[torch.tensor([1000], device="cuda")].item()
    return mamba2(torch, x, dt, A, B, C, dt_bias, initial_states)

scan = mambacheck.Implementation(scan, device="cuda")
""")
    result = check(f"{tmp_path}/kernel.py:scan", case=[case(sizes="T3,H2,N4,P2"), case()])
    assert [record.verdict for record in result.records] == ["fail", "pass"], result
    assert "device-side assert" in str(result.failed[0])


def test_a_live_call_is_recorded_and_has_a_reference(xp, tmp_path):
    def scan(x, dt, A, B, C, dt_bias, initial_states):
        return mamba2(xp, x, dt, A, B, C, dt_bias, initial_states)

    tensors, file = on_gpu(xp, inputs()), tmp_path / "live.safetensors"
    out, _ = mambacheck.record(scan, file, profile="mamba2", precision="f32")(**tensors)
    assert is_on_gpu(out)
    mambacheck.verify(file).assert_ok()
    expected = mambacheck.reference(tensors, profile="mamba2")
    if xp.__name__ != "torch":
        out = np.asarray(out)
    assert (abs(out - expected["out"]) <= expected.allowed_error["out"]).all()


@pytest.mark.parametrize("path", ["parallel", "recurrent", "step"])
def test_our_kernels_answer_on_the_device(xp, path):
    tensors = on_gpu(xp, mamba3_inputs(T=1 if path == "step" else 70))
    results = kernels.run(tensors, profile="mamba3", path=path)
    assert all(type(each) is type(tensors["V"]) and is_on_gpu(each) for each in results.values())
    mambacheck.verify(tensors | results, **BF16).assert_ok()


def test_our_kernels_pass_as_a_python_implementation(torch):
    def ours(call, initial=None, cu_seqlens=None, **tensors):
        given = tensors | (initial or {}) | {"cu_seqlens": cu_seqlens}
        return kernels.run(given, profile=call.profile, path=call.path, precision=call.precision)

    options = {"framework": "torch", "device": "cuda", "op": ["scan", "layer"], **BF16}
    check(ours, step=ours, properties="layout", **options).assert_ok()


def test_a_tensor_on_another_device_is_named(torch):
    tensors = on_gpu(torch, mamba3_inputs())
    with pytest.raises(InputError, match="Q_bias"):
        kernels.run(tensors | {"Q_bias": tensors["Q_bias"].cpu()}, profile="mamba3")


@pytest.mark.parametrize("named", [False, True], ids=["current", "named"])
def test_our_kernels_run_on_pytorchs_stream_and_do_not_wait(torch, named):
    tensors = on_gpu(torch, mamba3_inputs())
    expected = kernels.run(tensors, profile="mamba3")
    late = torch.full_like(tensors["V"], torch.nan)
    outputs = {"out": torch.zeros_like(late)}
    kernels.run(tensors | {"V": late}, profile="mamba3", outputs=outputs)  # loads the kernel
    ours, other = torch.cuda.Stream(), torch.cuda.Stream()
    torch.cuda.synchronize()

    with torch.cuda.stream(ours):
        torch.cuda._sleep(HALF_A_SECOND)
        late.copy_(tensors["V"])  # on any other stream, the kernel would read NaN
    with torch.cuda.stream(other if named else ours):
        stream = ours.cuda_stream if named else None
        kernels.run(tensors | {"V": late}, profile="mamba3", outputs=outputs, stream=stream)
    assert not ours.query()
    ours.synchronize()
    assert torch.equal(outputs["out"], expected["out"])


def test_a_graph_of_our_step_uses_pytorchs_own_memory(torch):
    """A replay has only the addresses that were captured, and only from the capturing stream."""
    whole = on_gpu(torch, mamba3_inputs(T=5))

    def token(t):
        timed = {name: 1 for name in ("Q", "K", "V", "Z", "Angles")} | {
            "ADT": 2,
            "DT": 2,
            "Trap": 2,
        }
        return {name: whole[name].narrow(axis, t, 1) for name, axis in timed.items()}

    tensors = {name: tensor.clone() for name, tensor in (whole | token(0)).items()}
    states = {n.replace("Input", "Final"): t for n, t in tensors.items() if n.startswith("Input")}
    outputs = {"out": torch.empty_like(tensors["V"]), **states}
    kernels.run(tensors, profile="mamba3", path="step")
    graph, steps = torch.cuda.CUDAGraph(), []
    with torch.cuda.graph(graph):
        kernels.run(tensors, profile="mamba3", path="step", outputs=outputs)
    for t in range(5):
        for name, tensor in token(t).items():
            tensors[name].copy_(tensor)
        graph.replay()
        steps.append(outputs["out"].clone())
    mambacheck.verify(whole | states | {"out": torch.cat(steps, 1)}, **BF16).assert_ok()


def test_a_call_on_views_starts_nothing_but_our_kernels(torch):
    tensors = on_gpu(torch, mamba3_inputs())
    tensors["V"], tensors["Z"] = torch.cat([tensors["V"], tensors["Z"]], -1).chunk(2, -1)
    outputs = kernels.run(tensors, profile="mamba3")
    torch.cuda.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        kernels.run(tensors, profile="mamba3", outputs=outputs)
        torch.cuda.synchronize()
    work = [event.name for event in profile.events() if event.device_type.name == "CUDA"]
    assert work and all("mambacheck" in name or "Memset" in name for name in work), work


def test_our_kernels_use_jaxs_own_memory(jax):
    tensors = on_gpu(jax.numpy, mamba3_inputs())
    out = jax.numpy.zeros_like(tensors["V"])
    address = out.unsafe_buffer_pointer()
    call = kernels.bind(tensors, profile="mamba3", outputs={"out": out})
    # A first result lands in V itself, which the call that is already bound must then read.
    copy = {"V": tensors["V"] + 0}
    first = kernels.run(tensors | copy, profile="mamba3", outputs={"out": tensors["V"]})["out"]
    assert call()["out"].unsafe_buffer_pointer() == address
    assert not (first == copy["V"]).all()
    mambacheck.verify(tensors | {"V": first + 0, "out": out}, **BF16).assert_ok()


def slowly(jax, value):
    """The value, after a chain of large products."""
    matrix = jax.numpy.full((8192, 8192), value.ravel()[0], "float32")
    for _ in range(30):
        matrix = jax.numpy.sin(matrix @ matrix)
    return jax.numpy.where(matrix.max() < 2, value, jax.numpy.nan)


def test_our_kernels_wait_for_what_jax_is_still_computing(jax):
    tensors = on_gpu(jax.numpy, mamba3_inputs())
    expected = kernels.run(tensors, profile="mamba3")["out"]
    outputs, delay = {"out": jax.numpy.zeros_like(expected)}, jax.jit(partial(slowly, jax))
    delay(-tensors["V"]).block_until_ready()
    late = delay(tensors["V"])
    assert not late.is_ready()
    kernels.run(tensors | {"V": late}, profile="mamba3", outputs=outputs)
    assert (outputs["out"] == expected).all()


def test_under_jit_our_kernels_run_on_jaxs_stream_and_do_not_wait(jax):
    @jax.jit
    def program(tensors):
        late = {"V": slowly(jax, tensors["V"])}
        return -kernels.run(tensors | late, profile="mamba3")["out"]

    tensors = on_gpu(jax.numpy, mamba3_inputs())
    expected = kernels.run(tensors, profile="mamba3")["out"]
    program(tensors | {"V": -tensors["V"]}).block_until_ready()
    out = program(tensors)
    assert not out.is_ready()
    assert (out == -expected).all()
