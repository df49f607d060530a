"""Tensor cores truncate an f32 operand that was not rounded to tf32 first, as in Triton's dot."""

import numpy as np
import pytest
from scans import case

from mambacheck import check

CHUNK = 64


def dot(subscripts, *operands):
    chopped = ((each.view(np.uint32) & 0xFFFFE000).view(np.float32) for each in operands)
    return np.einsum(subscripts, *chopped)


def chunked(gain=1):
    def scan(x, dt, A, B, C, dt_bias, initial_states):
        B, C = (np.repeat(each, x.shape[2] // each.shape[2], 2) for each in (B, C))
        step, h, out = np.logaddexp(dt + dt_bias, 0), initial_states, []
        for first in range(0, x.shape[1], CHUNK):
            v, k, q, w = (each[:, first : first + CHUNK] for each in (x, B, C, step))
            sums = np.cumsum(w * A, 1)
            decay = np.exp(np.minimum(sums[:, :, None] - sums[:, None], 0))
            decay *= np.tri(v.shape[1], dtype=np.float32)[..., None] * w[:, None]
            y = dot("btsh,bshp->bthp", dot("bthn,bshn->btsh", q, k) * decay, v)
            out.append(y + dot("bthn,bhpn->bthp", q, h) * np.exp(sums)[..., None])
            write = dot("bshp,bshn->bhpn", v, k * decay[:, -1, ..., None])
            h = np.exp(sums[:, -1])[..., None, None] * h + write
        return np.concatenate(out, 1) * np.float32(gain), h

    return scan


def test_a_kernel_that_truncates_passes_as_tf32():
    sizes = {"typical": "b2,T140,H2,N32,P16", "positive": "T200,N8,P4", "counter": "T600,N2,P4"}
    cases = [
        case(sizes=each, precision="tf32").replace("slow_decay", regime)
        for regime, each in sizes.items()
    ]
    result = check(chunked(), case=cases)
    assert len(result.passed) == len(cases), result


@pytest.mark.parametrize("gain", [0.998, 1.0034])
def test_it_excuses_no_greater_loss_and_no_excess(gain):
    """It loses 0.14% by itself, and rounding explains 0.13% either way."""
    one = case(sizes="b2,T140,H2,N32,P16", precision="tf32")
    (failed,) = check(chunked(gain), case=one).failed
    assert "gain is" in str(failed)
