"""Ports of the authors' Mamba-3 that differ from it in chosen ways, as their writers would have
them: in NumPy, in the turned frame, with a cumulative angle. It shares nothing with the C++."""

import ml_dtypes
import numpy as np

# For each point, its options and the words by which a diagnosis names them.
BOTH = {
    "taps": {
        "undecayed": "beta = (1 - lam) dt, without alpha",
        "halved": "beta = (lam/2) dt alpha",
        "halved undecayed": "beta = (lam/2) dt, without alpha",
        "swapped": "beta = lam dt alpha",
        "euler": "Euler's taps",
        "one": "no second tap",
    },
    "beta": {"old dt": "beta takes dt from", "old both": "beta takes dt and lam"},
    "angle": {"raw": "without pi*tanh", "tanh": "without pi", "pi": "without tanh"},
    "angle scale": {"none": "angle not multiplied by dt"},
    "sign": {"reversed": "rotation the other way"},
    "cumsum": {"exclusive": "leaves out the token's own", "none": "not summed over tokens"},
    "pairs": {"other": " pairs (", "within": "(k, k + S)"},
    "share": {"half": "first S/2 pairs", "last": "last S pairs", "tiled": "k mod S"},
    "bias": {"none": "have no bias", "after rotation": "after the rotation"},
    "groups": {"cyclic": "h mod G", "first": "group 0"},
    "skip": {"none": "no skip", "after gate": "after the gate"},
    "gate": {"sigmoid": "sigmoid(z)", "none": "no gate"},
}
LAYER = {
    "A": {"softplus": "-softplus(a)", "clamp": "+1e-4", "log": "-exp(A_log)", "exp": "-exp(a)"},
    "dt": {"bias outside": "softplus(dt) + bias", "no bias": "dt has no bias"},
    "norm": {"layer": "subtracts the mean", "l2": "L2 norm", "none": "no BCNorm"},
    "eps": {1e-6: "eps is 1e-06", 1e-3: "eps is 0.001"},
    "norm axes": {"groups": "G*N together"},
    "bias": BOTH["bias"] | {"before norm": "before BCNorm"},
}
MIMO = {
    "rank order": {"last": "N,R]", "middle": "[G,R,N]"},
    "skip": BOTH["skip"] | {"V": "uses V in place", "once": "added once"},
    "gate rank": {"none": "gate has no rank factor"},
    "rank sum": {"mean": "averaged"},
}
MIMO_LAYER = {"norm axes": {"groups": "G*N together", "ranks": "N*R together"}}


def catalogue(op, mimo):
    layer = op == "layer"
    return (
        BOTH
        | (LAYER if layer else {})
        | (MIMO if mimo else {})
        | (MIMO_LAYER if mimo and layer else {})
    )


def draw(random, op, mimo, count):
    known = catalogue(op, mimo)
    points = random.choice(list(known), count, replace=False)
    return {str(p): list(known[p])[random.integers(len(known[p]))] for p in points}


def inputs(random, op, R, b=2, T=32, H=4, G=2, N=16, P=8, d=16):
    """R is None for SISO."""
    normal, S, rank = random.standard_normal, N // 4, R or 1
    ranks = {name: normal((H, rank, P)) for name in ("x", "z", "o") if R}
    if op == "layer":
        rows = 2 * H * P + 2 * rank * G * N + 3 * H + S
        t = {"input": normal((b, T, d)), "in_proj.weight": normal((rows, d)) / d**0.5}
        t |= {"out_proj.weight": normal((d, H * P)) / (H * P) ** 0.5, "A_log": normal(H) - 1}
        t |= {"dt_bias": random.uniform(0, 0.5, H) - 1, "D": normal(H)}
        t |= {name + "_norm.weight": random.uniform(0.5, 1.5, N) for name in "BC"}
        t |= {name + "_bias": normal((H, rank, N)) / 2 for name in "BC"}
        return t | {"mimo_" + name: value for name, value in ranks.items()}
    axis = (R,) if R else ()
    t = {name: normal((b, T, *axis, G, N)) for name in "QK"}
    t |= {name + "_bias": normal((H, *axis, N)) / 2 for name in "QK"}
    t |= {"V": normal((b, T, H, P)), "Z": normal((b, T, H, P)), "D": normal(H)}
    t |= {"Trap": normal((b, H, T)), "Angles": normal((b, T, H, S))}
    t["DT"] = random.uniform(0.02, 0.8, (b, H, T))
    t["ADT"] = -t["DT"] * random.uniform(0.1, 1.5, (b, H, T))
    names = {"x": "MIMO_V", "z": "MIMO_Z", "o": "MIMO_Out"}
    return t | {names[name]: value for name, value in ranks.items()}


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def earlier(values):
    return np.concatenate([np.zeros_like(values[:, :1]), values[:, :-1]], axis=1)


class Port:
    """Computes in f32. In bf16, it rounds what a mixed-precision port stores."""

    def __init__(self, ways, precision="f32"):
        self.way = ways.get
        self.narrow = ml_dtypes.bfloat16 if precision == "bf16" else np.float32

    def stored(self, values):
        return values.astype(self.narrow).astype(np.float32)

    def record(self, given):
        wide = ("DT", "ADT", "D", "dt_bias", "A_log")
        kept = {n: v.astype(np.float32 if n in wide else self.narrow) for n, v in given.items()}
        t = {name: value.astype(np.float32) for name, value in kept.items()}
        out = self.layer(t) if "input" in t else self.scan(t)
        return kept | {"out": np.ascontiguousarray(out).astype(self.narrow)}

    def layer(self, t):
        b, T, _ = t["input"].shape
        H, R, N = t["B_bias"].shape
        inner = t["out_proj.weight"].shape[1]
        G = (len(t["in_proj.weight"]) - 2 * inner - 3 * H) // (2 * R * N)
        edges = np.cumsum([inner, inner, R * G * N, R * G * N, H, H, H])
        projected = self.stored(t["input"] @ t["in_proj.weight"].T)
        z, x, B, C, dt, a, trap, angle = np.split(projected, edges, axis=-1)
        dt = {
            None: np.logaddexp(0, dt + t["dt_bias"]),
            "bias outside": np.logaddexp(0, dt) + t["dt_bias"],
            "no bias": np.logaddexp(0, dt),
        }[self.way("dt")]
        rate = {
            None: np.maximum(np.where(a >= 0, 1 + a, 1 / (1 + abs(a))), 1e-4),
            "softplus": np.maximum(np.logaddexp(0, a), 1e-4),
            "clamp": np.minimum(np.logaddexp(0, a), -1e-4),
            "log": np.exp(t["A_log"]),
            "exp": np.maximum(np.exp(a), 1e-4),
        }[self.way("A")]
        keys = [
            self.keys(raw, t[name + "_bias"], t[name + "_norm.weight"])
            for name, raw in (("B", B), ("C", C))
        ]
        factors = [t.get("mimo_" + name) for name in "xzo"]
        x, z = x.reshape(b, T, H, -1), z.reshape(b, T, H, -1)
        y = self.core(x, z, keys, dt, -rate * dt, trap, angle[:, :, None], t["D"], factors)
        return self.stored(y).reshape(b, T, inner) @ t["out_proj.weight"].T

    def scan(self, t):
        b, T, H, _ = t["V"].shape
        N = t["Q"].shape[-1]
        keys = [self.keys(t[n].reshape(b, T, -1), t[n + "_bias"].reshape(H, -1, N)) for n in "KQ"]
        factors = [t.get("MIMO_" + name) for name in ("V", "Z", "Out")]
        dt, adt, trap = t["DT"].mT, t["ADT"].mT, t["Trap"].mT
        return self.core(t["V"], t["Z"], keys, dt, adt, trap, t["Angles"], t["D"], factors)

    def keys(self, flat, bias, weight=None):
        """Returns [b,T,H,R,N], and what to add after the rotation."""
        (b, T, _), (H, R, N) = flat.shape, bias.shape
        values = {
            None: flat.reshape(b, T, R, -1, N).swapaxes(2, 3),
            "last": flat.reshape(b, T, -1, N, R).swapaxes(3, 4),
            "middle": flat.reshape(b, T, -1, R, N),
        }[self.way("rank order")]
        G, heads = values.shape[2], np.arange(H)
        group = {None: heads // (H // G), "cyclic": heads % G, "first": 0 * heads}
        group, when = group[self.way("groups")], self.way("bias")
        if when == "before norm":
            values, group = values[:, :, group] + bias, heads
        if weight is not None and self.way("norm") != "none":
            axes = {None: -1, "ranks": (-2, -1), "groups": (-3, -1)}[self.way("norm axes")]
            if self.way("norm") == "layer":
                values = values - values.mean(axes, keepdims=True)
            reduce = np.sum if self.way("norm") == "l2" else np.mean
            squares = reduce(values**2, axes, keepdims=True) + self.way("eps", 1e-5)
            values = self.stored(values / np.sqrt(squares) * weight)
        values = values[:, :, group] + (bias if when is None else 0)
        return values, bias if when == "after rotation" else 0

    def rotated(self, values, angles, mimo):
        N, S, share = values.shape[-1], angles.shape[-1], self.way("share")
        if share == "half":
            angles = angles[..., : S // 2]
        if share == "tiled":
            angles = angles[..., np.arange(N // 2) % S]
        count = angles.shape[-1]
        k, offset = np.arange(count), N // 2 - S if share == "last" else 0
        if self.way("pairs") == "within":
            first, second = 2 * offset + k, 2 * offset + k + count
        elif mimo != (self.way("pairs") == "other"):
            first, second = offset + k, offset + k + N // 2
        else:
            first, second = 2 * (offset + k), 2 * (offset + k) + 1
        cos, sin = np.cos(angles)[..., None, :], np.sin(angles)[..., None, :]
        result = values.copy()
        result[..., first] = values[..., first] * cos - values[..., second] * sin
        result[..., second] = values[..., first] * sin + values[..., second] * cos
        return result

    def angles(self, raw, dt):
        turn = {None: np.pi * np.tanh(raw), "raw": raw, "tanh": np.tanh(raw), "pi": np.pi * raw}
        turn = turn[self.way("angle")] * (-1 if self.way("sign") else 1)
        turn = turn * (np.ones_like(dt) if self.way("angle scale") else dt)[..., None]
        total = np.cumsum(turn, axis=1)
        for token in self.way("lost angle", ()):
            total[:, token:] = np.cumsum(turn[:, token:], axis=1)
        return {None: total, "exclusive": earlier(total), "none": turn}[self.way("cumsum")]

    def taps(self, dt, alpha, lam):
        taps = self.way("taps", "")
        own, other = lam, 1 - lam
        if "halved" in taps:
            own, other = 1 - lam / 2, lam / 2
        if taps == "swapped":
            own, other = other, own
        if taps in ("euler", "one"):
            own, other = 1 if taps == "euler" else lam, 0 * lam
        beta = {None: other * dt, "old dt": other * earlier(dt), "old both": earlier(other * dt)}
        return own * dt, beta[self.way("beta")] * (1 if "undecayed" in taps else alpha)

    def core(self, v, z, keys, dt, adt, trap, angle, D, factors):
        mimo = factors[0] is not None
        to_x, to_z, to_out = factors if mimo else (1, 1, 1)
        angles = self.angles(angle, dt)
        B, C = (self.stored(self.rotated(key, angles, mimo) + late) for key, late in keys)
        x, alpha = self.stored(v[..., None, :] * to_x), np.exp(adt)
        gamma, beta = self.taps(dt, alpha, sigmoid(trap))
        alpha, gamma, beta = (each[..., None, None] for each in (alpha, gamma, beta))

        y = np.zeros_like(x)
        state = last = 0
        for s in range(v.shape[1]):
            state = 0 if s in self.way("lost h", ()) else state
            last = 0 if s in self.way("lost tap", ()) else last
            write = B[:, s].mT @ x[:, s]
            state, last = alpha[:, s] * state + beta[:, s] * last + gamma[:, s] * write, write
            state = self.way("round state", lambda same: same)(state)
            y[:, s] = C[:, s] @ state

        def activation(z):
            return {None: z * sigmoid(z), "sigmoid": sigmoid(z), "none": 1}[self.way("gate")]

        skip, D = self.way("skip"), D[:, None, None]
        y = y + {None: D * x, "V": D * v[..., None, :]}.get(skip, 0)
        y = y * activation(z[..., None, :] * (1 if self.way("gate rank") else to_z))
        y = (y + (D * x if skip == "after gate" else 0)) * to_out
        out = y.mean(-2) if self.way("rank sum") else y.sum(-2)
        return out + (D[:, 0] * v * activation(z) if skip == "once" else 0)
