"""Mamba-2's scan for any framework with NumPy's functions, and inputs for scans."""

import numpy as np


def mamba2(xp, x, dt, A, B, C, dt_bias, h, decay=lambda factor: factor):
    heads = np.arange(x.shape[2]) // (x.shape[2] // B.shape[2])
    B, C, out = B[:, :, heads], C[:, :, heads], []
    dt = xp.logaddexp(dt + dt_bias, xp.zeros_like(dt))[..., None, None]
    for t in range(x.shape[1]):
        write = dt[:, t] * x[:, t, :, :, None] * B[:, t, :, None]
        h = decay(xp.exp(dt[:, t] * A[:, None, None])) * h + write
        out.append((h * C[:, t, :, None]).sum(-1))
    return xp.stack(out, 1), h


def scan(x, dt, A, B, C, dt_bias, initial_states):
    return mamba2(np, x, dt, A, B, C, dt_bias, initial_states)


def inputs(dtype=np.float32):
    random = np.random.default_rng(0)
    b, T, H, G, N, P = 2, 9, 4, 2, 6, 3
    shapes = {
        "x": (b, T, H, P),
        "dt": (b, T, H),
        "A": (H,),
        "B": (b, T, G, N),
        "C": (b, T, G, N),
        "dt_bias": (H,),
        "initial_states": (b, H, P, N),
    }
    tensors = {name: random.normal(size=shape).astype(dtype) for name, shape in shapes.items()}
    return tensors | {"A": -abs(tensors["A"])}


def mamba3_inputs(T=70):
    random = np.random.default_rng(0)
    b, H, N, P, S = 2, 2, 128, 64, 32
    shapes = {
        **dict.fromkeys(("Q", "K"), (b, T, 1, N)),
        **dict.fromkeys(("V", "Z"), (b, T, H, P)),
        **dict.fromkeys(("ADT", "DT", "Trap"), (b, H, T)),
        **dict.fromkeys(("Q_bias", "K_bias"), (H, N)),
        "Angles": (b, T, H, S),
        "D": (H,),
        "Input_Angle_State": (b, H, S),
        "Input_SSM_State": (b, H, P, N),
        "Input_K_State": (b, H, N),
        "Input_V_State": (b, H, P),
    }
    tensors = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    return tensors | {"DT": abs(tensors["DT"]) / 8, "ADT": -abs(tensors["ADT"]) / 8}


def case(name="reference", path="parallel", sizes="b2,T9,H4,G2,N6,P3", precision="f32"):
    return f"{name}/mamba2/scan/{path}/{precision}/{sizes}/slow_decay/1"
