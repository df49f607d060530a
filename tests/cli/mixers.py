"""mamba1 and mamba2 in plain NumPy, written from docs/model.md. It shares nothing with the C++."""

import itertools

import numpy as np

STATE = {"mamba1": ("initial_state", "last_state"), "mamba2": ("initial_states", "final_states")}
H, P, G, N, E, K, RANK, WIDTH = 4, 3, 2, 5, 12, 4, 2, 7


def inputs(profile, op, lengths=None):
    """Every optional tensor is there, and B and C have groups wherever the profile allows."""
    b, T = (1, sum(lengths)) if lengths else (2, 11)
    n = len(lengths) if lengths else b
    if profile == "mamba2":
        shapes = {"dt_bias": (H,), "D": (H, P), "initial_states": (n, H, P, N)}
        scan = {"x": (b, T, H, P), "z": (b, T, H, P), "dt": (b, T, H), "A": (H,)}
        scan |= dict.fromkeys("BC", (b, T, G, N))
        channels, rows = E + 2 * G * N, 2 * E + 2 * G * N + H
        layer = {"A_log": (H,), "norm.weight": (E,)}
    else:
        shapes = {"D": (E,), "initial_state": (n, E, N)}
        scan = dict.fromkeys(("u", "delta", "z"), (b, E, T)) | dict.fromkeys("BC", (b, G, N, T))
        scan |= {"A": (E, N), "delta_bias": (E,)}
        channels, rows = E, 2 * E
        layer = {"A_log": (E, N), "x_proj.weight": (RANK + 2 * N, E)}
        layer |= {"dt_proj.weight": (E, RANK), "dt_proj.bias": (E,)}
    layer |= {"input": (b, T, WIDTH), "initial_conv": (n, channels, K - 1)}
    layer |= {"in_proj.weight": (rows, WIDTH), "in_proj.bias": (rows,)}
    layer |= {"conv1d.weight": (channels, 1, K), "conv1d.bias": (channels,)}
    layer |= {"out_proj.weight": (WIDTH, E), "out_proj.bias": (WIDTH,)}
    random = np.random.default_rng(2)
    shapes |= scan if op == "scan" else layer
    tensors = {name: 0.5 * random.standard_normal(shape) for name, shape in shapes.items()}
    if "A" in tensors:
        tensors["A"] = -abs(tensors["A"])
    tensors = {name: value.astype(np.float32) for name, value in tensors.items()}
    return tensors | ({"cu_seqlens": np.cumsum([0, *lengths])} if lengths else {})


def silu(x):
    return x / (1 + np.exp(-x))


def for_each_channel(groups):
    return np.repeat(groups, E // len(groups), axis=0)


def write_weight(dt, A):
    return dt


def step(h, x, logit, A, B, C, D):
    """One token. h is [E,N], A is [E,N] or [E,1], B and C are [G,N], and the rest are [E]."""
    dt = np.logaddexp(0, logit)[:, None]
    h = np.exp(dt * A) * h + write_weight(dt, A) * x[:, None] * for_each_channel(B)
    return h, (h * for_each_channel(C)).sum(1) + D * x


def mamba2_step(t, h, x, dt, A, B, C):
    logit, A = np.repeat(dt + t["dt_bias"], P), np.repeat(A, P)[:, None]
    return step(h, x.ravel(), logit, A, B, C, t["D"].ravel())


def scan_token(profile, t, h, row, i):
    if profile == "mamba2":
        x, dt, B, C, z = (t[name][row, i] for name in ("x", "dt", "B", "C", "z"))
        h, y = mamba2_step(t, h, x, dt, t["A"], B, C)
    else:
        u, delta, B, C, z = (t[name][row, ..., i] for name in ("u", "delta", "B", "C", "z"))
        h, y = step(h, u, delta + t["delta_bias"], t["A"], B, C, t["D"])
    return h, y * silu(z.ravel())


def gated_norm(y, z, weight):
    y = (y * silu(z)).reshape(G, -1)
    return (y / np.sqrt((y * y).mean(1, keepdims=True) + 1e-5)).ravel() * weight


def layer_token(profile, t, h, past, token):
    projected = t["in_proj.weight"] @ token + t.get("in_proj.bias", 0)
    if profile == "mamba2":
        z, fresh, dt = np.split(projected, [E, -H])
    else:
        fresh, z = np.split(projected, 2)
    window = np.column_stack([past, fresh])
    x = silu((window * t["conv1d.weight"][:, 0]).sum(1) + t["conv1d.bias"])
    A = -np.exp(t["A_log"])
    if profile == "mamba2":
        h, y = mamba2_step(t, h, x[:E], dt, A, *x[E:].reshape(2, G, N))
        y = gated_norm(y, z, t["norm.weight"])
    else:
        dt, B, C = np.split(t["x_proj.weight"] @ x, [RANK, RANK + N])
        logit = t["dt_proj.weight"] @ dt + t["dt_proj.bias"]
        h, y = step(h, x, logit, A, B[None], C[None], t["D"])
        y = y * silu(z)
    return h, window[:, 1:], t["out_proj.weight"] @ y + t.get("out_proj.bias", 0)


def results(profile, tensors):
    t = {name: value.astype(np.float64) for name, value in tensors.items()}
    like = next(t[name] for name in ("input", "x", "u") if name in t)
    out = np.zeros_like(like)
    by_token = out.swapaxes(1, 2) if "u" in t else out
    if "cu_seqlens" in t:
        sequences = [(0, range(*ends)) for ends in itertools.pairwise(tensors["cu_seqlens"])]
    else:
        sequences = [(row, range(by_token.shape[1])) for row in range(len(out))]
    initial, final = STATE[profile]
    shape = (len(sequences), E, N) if profile == "mamba1" else (len(sequences), H, P, N)
    found = {"out": out, final: t.get(initial, np.zeros(shape))}
    if "input" in t:
        empty = np.zeros((len(sequences), len(t["conv1d.weight"]), K - 1))
        found["final_conv"] = t.get("initial_conv", empty)
    for n, (row, tokens) in enumerate(sequences):
        h = found[final][n].reshape(E, N)
        for i in tokens:
            if "input" in t:
                past = found["final_conv"]
                h, past[n], y = layer_token(profile, t, h, past[n], t["input"][row, i])
            else:
                h, y = scan_token(profile, t, h, row, i)
            by_token[row, i] = y.reshape(by_token.shape[2:])
        found[final][n] = h.reshape(shape[1:])
    return found
