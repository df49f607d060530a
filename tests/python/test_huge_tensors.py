"""The CUDA kernels on real tensors of more than 2^32 elements."""

import pytest

from mambacheck import kernels

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(
    not torch.cuda.is_available() or torch.cuda.mem_get_info()[0] < 48 * 2**30,
    reason="PyTorch finds no GPU with 48 GiB free",
)

ROWS, H, N, P, S = 7, 32, 128, 64, 32  # 2^32 is no multiple of a period of 7 rows


def normal(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, device="cuda").to(dtype)


def positive(*shape):
    return torch.rand(shape, device="cuda") * 0.1


def mamba3(T):
    rows = {name: normal(ROWS, T, 1, N) for name in "QK"}
    rows |= {
        "V": normal(ROWS, T, H, P),
        "Angles": normal(ROWS, T, H, S),
        "Trap": normal(ROWS, H, T),
    }
    rows |= {"DT": positive(ROWS, H, T), "ADT": -positive(ROWS, H, T)}
    states = {"Angle": (S,), "SSM": (P, N), "K": (N,)}
    rows |= {f"Input_{name}_State": positive(ROWS, H, *shape) for name, shape in states.items()}
    rows["Input_V_State"] = normal(ROWS, H, P)
    return rows, {"Q_bias": positive(H, N), "K_bias": positive(H, N)}


def mamba2(T):
    rows = {name: normal(ROWS, T, 1, N) for name in "BC"}
    rows |= {"x": normal(ROWS, T, H, P), "dt": normal(ROWS, T, H)}
    return rows | {"initial_states": positive(ROWS, H, P, N)}, {"A": -positive(H)}


def mamba1(T):
    rows = {name: normal(ROWS, 16, T) for name in "BC"}
    rows |= {name: normal(ROWS, H * P, T) for name in ("u", "delta")}
    return rows | {"initial_state": positive(ROWS, H * P, 16)}, {"A": -positive(H * P, 16)}


@pytest.mark.parametrize(("path", "T"), [("parallel", 2048), ("step", 1)])
@pytest.mark.parametrize("make", [mamba3, mamba2, mamba1])
def test_equal_rows_give_equal_results_on_both_sides_of_2_to_the_32(make, path, T):
    torch.cuda.empty_cache()
    rows, parameters = make(T)
    copies = 2**32 // max(tensor.numel() for tensor in rows.values()) + 2
    inputs = {name: t.repeat(copies, *[1] * (t.ndim - 1)) for name, t in rows.items()}
    results = kernels.run(inputs | parameters, profile=make.__name__, path=path)
    small = kernels.run(rows | parameters, profile=make.__name__, path=path)
    assert max(result.numel() for result in results.values()) > 2**32
    for name, result in results.items():
        periods = result.view(copies, *small[name].shape)
        assert all(torch.equal(period, periods[0]) for period in periods[[1, copies // 2, -2, -1]])
        # A small batch is cut up differently, and so rounds differently.
        assert (periods[-1] - small[name]).float().norm() < 2**-7 * small[name].float().norm()
