"""The mamba3 profile in plain NumPy, written from docs/model.md. It shares nothing with the C++."""

import numpy as np

SCAN = {"profile": "mamba3", "op": "scan", "precision": "f32", "path": "recurrent"}
STATES = ("Angle_State", "SSM_State", "K_State", "V_State")


def scan_inputs(rank=None, lengths=None, resumed=False, dtype=np.float32):
    random = np.random.default_rng(1)
    b, T = (1, sum(lengths)) if lengths else (2, 21)
    H, G, N, P, S = 4, 2, 12, 5, 4
    R = (rank,) if rank else ()
    shapes = {"Q": (b, T, *R, G, N), "K": (b, T, *R, G, N), "V": (b, T, H, P), "Z": (b, T, H, P)}
    shapes |= {"Q_bias": (H, *R, N), "K_bias": (H, *R, N), "D": (H,)}
    shapes |= {"Trap": (b, H, T), "Angles": (b, T, H, S)}
    if rank:
        shapes |= dict.fromkeys(("MIMO_V", "MIMO_Z", "MIMO_Out"), (H, rank, P))
    if resumed:
        n = len(lengths) if lengths else b
        sizes = ((n, H, S), (n, H, P, N), (n, *R, H, N), (n, H, P))
        shapes |= {"Input_" + name: size for name, size in zip(STATES, sizes, strict=True)}
    tensors = {name: random.standard_normal(shape) for name, shape in shapes.items()}
    tensors["DT"] = random.uniform(0.01, 1, (b, H, T))
    tensors["ADT"] = -random.uniform(0.01, 0.5, (b, H, T)) * tensors["DT"]
    tensors = {name: value.astype(dtype) for name, value in tensors.items()}
    if lengths:
        tensors["cu_seqlens"] = np.cumsum([0, *lengths])
    return tensors


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def turned(values, angles, mimo):
    """Turns the first pairs along the last axis."""
    k = np.arange(len(angles))
    first, second = (k, k + values.shape[-1] // 2) if mimo else (2 * k, 2 * k + 1)
    pairs = (values[..., first] + 1j * values[..., second]) * np.exp(1j * angles)
    result = values.copy()
    result[..., first], result[..., second] = pairs.real, pairs.imag
    return result


def scan(given):
    """Works in the turned frame, as the authors' step kernel does."""
    t = {name: value.astype(np.float64) for name, value in given.items()}
    mimo = t["Q"].ndim == 5
    b, T, H, P = t["V"].shape
    G, N = t["Q"].shape[-2:]
    Q, K = (t[name].reshape(b, T, -1, G, N) for name in "QK")
    R, S = Q.shape[2], t["Angles"].shape[-1]
    to_x, to_z, to_out = (t.get("MIMO_" + name, np.ones((H, 1, P))) for name in ("V", "Z", "Out"))
    offsets = given.get("cu_seqlens")
    rows = [(row, range(T)) for row in range(b)]
    if offsets is not None:
        rows = [(0, range(*offsets[i : i + 2])) for i in range(len(offsets) - 1)]
    shapes = ((H, S), (H, P, N), (R, H, N), (H, P))
    angle, state, key, value = (
        t.get("Input_" + name, np.zeros((len(rows), *shape))).reshape(len(rows), *shape)
        for name, shape in zip(STATES, shapes, strict=True)
    )

    out = np.zeros_like(t["V"])
    for i, (row, tokens) in enumerate(rows):
        for h in range(H):
            for s in tokens:
                dt, lam = t["DT"][row, h, s], sigmoid(t["Trap"][row, h, s])
                state[i, h] += (1 - lam) * dt * (value[i, h] * to_x[h]).T @ key[i, :, h]
                state[i, h] *= np.exp(t["ADT"][row, h, s])
                angle[i, h] += np.pi * np.tanh(t["Angles"][row, s, h]) * dt
                group = h // (H // G)
                key[i, :, h] = turned(K[row, s, :, group] + t["K_bias"][h], angle[i, h], mimo)
                query = turned(Q[row, s, :, group] + t["Q_bias"][h], angle[i, h], mimo)
                value[i, h] = t["V"][row, s, h]
                x, z = value[i, h] * to_x[h], t["Z"][row, s, h] * to_z[h]
                state[i, h] += lam * dt * x.T @ key[i, :, h]
                y = query @ state[i, h].T + t["D"][h] * x
                out[row, s, h] = (to_out[h] * y * z * sigmoid(z)).sum(0)
    finals = (angle % (2 * np.pi), state, key if mimo else key[:, 0], value)
    return {"out": out} | {"Final_" + name: v for name, v in zip(STATES, finals, strict=True)}


def recording(**options):
    inputs = scan_inputs(**options)
    return inputs | {name: value.astype(np.float32) for name, value in scan(inputs).items()}


def layer_inputs(rank):
    random = np.random.default_rng(2)
    H, G, N, P, S, d = 4, 2, 8, 3, 2, 10
    shapes = {"input": (2, 9, d), "in_proj.weight": (2 * H * P + 2 * rank * G * N + 3 * H + S, d)}
    shapes |= {"out_proj.weight": (d, H * P), "dt_bias": (H,), "D": (H,), "norm.weight": (H * P,)}
    shapes |= dict.fromkeys(("B_norm.weight", "C_norm.weight"), (N,))
    shapes |= dict.fromkeys(("B_bias", "C_bias"), (H, rank, N))
    if rank > 1:
        shapes |= dict.fromkeys(("mimo_x", "mimo_z", "mimo_o"), (H, rank, P))
    return {name: random.standard_normal(shape) / 2 for name, shape in shapes.items()}


def rms(values, weight):
    return values * weight / np.sqrt((values**2).mean(-1, keepdims=True) + 1e-5)


def layer(t):
    """With the norm before the gate, which no recording has."""
    b, T, _ = t["input"].shape
    H, R, N = t["B_bias"].shape
    inner = t["out_proj.weight"].shape[1]
    G = (len(t["in_proj.weight"]) - 2 * inner - 3 * H) // (2 * R * N)
    edges = np.cumsum([inner, inner, R * G * N, R * G * N, H, H, H])
    z, x, B, C, dt, a, trap, angle = np.split(t["input"] @ t["in_proj.weight"].T, edges, axis=-1)
    dt = np.logaddexp(0, dt + t["dt_bias"])
    rate = np.maximum(np.where(a >= 0, 1 + a, 1 / (1 + abs(a))), 1e-4)
    keys = (b, T, R, G, N) if R > 1 else (b, T, G, N)
    operands = {"K": rms(B.reshape(keys), t["B_norm.weight"]), "K_bias": t["B_bias"]}
    operands |= {"Q": rms(C.reshape(keys), t["C_norm.weight"]), "Q_bias": t["C_bias"]}
    operands |= {"DT": dt.mT, "ADT": -(rate * dt).mT, "Trap": trap.mT, "D": t["D"]}
    operands |= {"V": x.reshape(b, T, H, -1), "Angles": angle[:, :, None].repeat(H, 2)}

    # A gate of silu(64) = 64 and a MIMO_Out that picks one rank lay y[r] + D x[r] bare.
    ones = np.ones((H, R, inner // H))
    operands |= {"Z": np.full_like(operands["V"], 64), "MIMO_V": t.get("mimo_x", ones)}
    total = 0
    for r in range(R):
        y = scan(operands | {"MIMO_Out": ones * np.eye(R)[r, :, None]})["out"] / 64
        gate = z.reshape(y.shape) * t.get("mimo_z", ones)[:, r]
        y = rms(y, t["norm.weight"].reshape(H, -1)) * gate * sigmoid(gate)
        total = total + t.get("mimo_o", ones)[:, r] * y
    return total.reshape(b, T, inner) @ t["out_proj.weight"].T
