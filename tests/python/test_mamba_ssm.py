"""The authors' kernels through their adapters. These skip without mamba_ssm and a GPU."""

from importlib import import_module

import pytest

from mambacheck import Implementation, check, record, verify

pytest.importorskip("mamba_ssm")
torch = pytest.importorskip("torch")
if not torch.cuda.is_available():
    pytest.skip("PyTorch finds no GPU", allow_module_level=True)

adapters = import_module("mambacheck.adapters.mamba_ssm")


def without_empty_members(adapter):
    """Packed rows reach the kernel without them, and they hand their input states back."""
    prefill = adapter.functions["forward"]

    def forward(call, initial=None, cu_seqlens=None, **tensors):
        if cu_seqlens is None:
            return prefill(call, tensors | (initial or {}), None, None)
        full = cu_seqlens.diff().nonzero()[:, 0]
        tensors |= {name: state[full] for name, state in (initial or {}).items()}
        returned = prefill(call, tensors | {"cu_seqlens": cu_seqlens.unique()}, None, None)
        if not isinstance(returned, tuple):
            return returned
        out, *finals = returned
        states = [
            initial[spec.name].float() if initial else torch.zeros(spec.shape, device=out.device)
            for spec in call.states.values()
        ]
        return out, *(
            state.to(final.dtype).index_copy(0, full, final)
            for state, final in zip(states, finals, strict=True)
        )

    return Implementation(adapter, forward=forward)


def siso_step_in_pytorch(state, last_k, last_v, A, k, q, D, v, dt, lam, _, *, out, z, **__):
    """In place of the kernel that needs the CuTe DSL."""
    last_k, k, q = (each.float().transpose(1, 2) for each in (last_k, k, q))  # [b,H,1,N]
    alpha, dt, lam = (each.float()[..., None, None] for each in ((A * dt).exp(), dt, lam))
    state.add_((1 - lam) * dt * last_v[..., None] * last_k).mul_(alpha)
    state.add_(lam * dt * v[..., None] * k)
    y = (state * q).sum(-1) + D[:, None] * v
    out.copy_((y if z is None else y * torch.nn.functional.silu(z.float())).view(out.shape))


def siso(name, path="parallel", sizes="T135,H2,N16,P16,S4,gate,skip"):
    return f"{name}/mamba3/scan/{path}/bf16/{sizes}/slow_decay/1"


def test_the_siso_kernels_pass_in_a_worker_within_its_timeout():
    sizes = "b2,T135,H4,G2,N16,P16,S4,gate,skip"
    cases = [siso("reference", "step", sizes), siso("gradients", sizes=sizes + ",resumed,grad")]
    result = check("mambacheck.adapters.mamba_ssm:siso", case=cases)
    assert len(result.passed) == 2, result


def test_their_autotuner_is_left_as_it_was():
    kernel = import_module("mamba_ssm.ops.triton.mamba3.mamba3_siso_fwd").mamba3_siso_fwd_kernel
    configs = list(kernel.configs)
    check(adapters.siso, case=siso("reference")).assert_ok()
    assert len(configs) > 1 and kernel.configs == configs and not kernel.cache


def test_a_packed_row_fails_only_for_its_empty_members():
    packed = siso("packing", sizes="T135,H2,N16,P16,S4,n8,gate,skip,resumed")
    assert check(adapters.siso, case=packed).failed
    check(without_empty_members(adapters.siso), case=packed).assert_ok()


def test_the_layer_steps_with_one_group_or_one_for_each_head(monkeypatch):
    monkeypatch.setattr("mamba_ssm.modules.mamba3.mamba3_step_fn", siso_step_in_pytorch)
    cases = [
        f"streaming/mamba3/layer/parallel/bf16/b2,T12,H4,G{G},N16,P16,S4,d32,skip/slow_decay/1"
        for G in (1, 2, 4)
    ]
    result = check(adapters.layer, case=cases)
    assert [record.verdict for record in result.records] == ["pass", "fail", "pass"], result
    assert "expanded size" in str(result.failed[0])


def test_a_users_own_module_is_checked_and_recorded_on_its_device(tmp_path):
    kind = import_module("mamba_ssm.modules.mamba3").Mamba3
    module = kind(32, d_state=16, headdim=16, device="cuda", dtype=torch.bfloat16)
    options = {"profile": adapters.layer.profiles[0], "precision": "bf16"}
    context = adapters.layer.options["context"]
    check(module, properties="bcnorm", context=context, **options).assert_ok()

    record(module, tmp_path / "live.safetensors", **options)
    with context():
        module(torch.randn(2, 70, 32, device="cuda", dtype=torch.bfloat16))
    verify(tmp_path / "live.safetensors").assert_ok()


@pytest.mark.parametrize(("profile", "path"), [("mamba2", "parallel"), ("mamba1", "step")])
def test_the_older_kernels_pass(profile, path):
    name = "streaming" if path == "parallel" else "reference"
    one = f"{name}/{profile}/scan/{path}/bf16/b2,T70,H4,G2,N16,P16,gate,skip/slow_decay/1"
    check(getattr(adapters, profile), case=one).assert_ok()
