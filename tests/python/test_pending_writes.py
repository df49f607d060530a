"""Decoding with pending writes, judged as the recurrent path: steps, and then an export."""

import pytest

import mambacheck
from mambacheck import kernels
from mambacheck._command import prefix

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no GPU")

TOKEN_AXES = {"Q": 1, "K": 1, "V": 1, "Z": 1, "Angles": 1, "ADT": 2, "DT": 2, "Trap": 2}


def compact(tensor):
    return tensor.clone(memory_format=torch.contiguous_format)


def finals(states):
    return {name.replace("Input", "Final"): tensor for name, tensor in states.items()}


def decode(call, initial, **tensors):
    sizes, plugin = call.sizes, kernels.Plugin(prefix() / "lib/libmambacheck_cuda.so")

    def tokens(start, count):
        return {
            name: compact(t.narrow(TOKEN_AXES[name], start, count) if name in TOKEN_AXES else t)
            for name, t in tensors.items()
        }

    def run(inputs, outputs, path):
        out = torch.empty_like(inputs["V"])
        options = {"profile": call.profile, "path": path, "precision": call.precision}
        plugin.bind(inputs, outputs | {"out": out}, **options)()
        return out

    states = {name: compact(tensor) for name, tensor in initial.items()}
    exported = finals({name: torch.empty_like(tensor) for name, tensor in states.items()})
    # Or each step would round the phase.
    states["Input_Angle_State"] = states["Input_Angle_State"].double()
    shape = (sizes.b, sizes.H, 8, sizes.N + sizes.P)
    states["Input_Pending_State"] = torch.zeros(shape, device="cuda")
    outs = []
    for t in range(sizes.T):
        # Every other step keeps its small states in place.
        after = states | {
            name: compact(states[name]) for name in initial if t % 2 and "SSM" not in name
        }
        outs.append(run(tokens(t, 1) | states, finals(after), "step"))
        states = after
    run(tokens(0, 0) | states, exported, "recurrent")
    return exported | {"out": torch.cat(outs, 1)}


def fits(call):
    sizes = call.sizes
    return (
        sizes.N % 8 == 0
        and sizes.P % 8 == 0
        and sizes.N <= 128
        and sizes.T <= 300
        and not sizes.mimo
    )


def verdict(precision, **selection):
    return mambacheck.check(
        None,
        recurrent=decode,
        profile="mamba3",
        precision=precision,
        device="cuda",
        framework="torch",
        gradients=False,
        supports=fits,
        contract="phase_error=0,angle_error=2^-21,phase_roundoff=2^-32,sum_window=0",
        **selection,
    )


@pytest.mark.parametrize("precision", ["f32", "f16", "bf16"])
def test_the_state_can_be_exported_after_any_token(precision):
    sizes = "b2,H2,N128,P64,S32,gate,skip,resumed"
    cases = [
        f"reference/mamba3/scan/recurrent/{precision}/T{t},{sizes}/slow_decay/1"
        for t in range(1, 27)
    ]
    result = verdict(precision, case=cases)
    result.assert_ok()
    assert len(result.passed) == len(cases)


def test_it_has_the_properties_of_a_plain_step():
    result = verdict(
        "bf16", path="recurrent", properties="reference,two-tap,streaming,forgetting,finite"
    )
    result.assert_ok()
    assert len(result.passed) > 30
