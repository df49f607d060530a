"""Mamba-2's scan in PyTorch, with a pytest test for each property. Autograd gives its gradients.

pytest examples/python/test_torch_scan.py
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from mambacheck.testing import property_tests


def scan(
    x: Tensor, dt: Tensor, A: Tensor, B: Tensor, C: Tensor, dt_bias: Tensor, initial_states: Tensor
) -> tuple[Tensor, Tensor]:
    B, C = (each.repeat_interleave(x.shape[2] // each.shape[2], dim=2) for each in (B, C))
    dt, h, out = F.softplus(dt + dt_bias)[..., None, None], initial_states, []
    for t in range(x.shape[1]):
        h = (dt[:, t] * A[:, None, None]).exp() * h + dt[:, t] * x[:, t, ..., None] * B[
            :, t, :, None
        ]
        out.append((h * C[:, t, :, None]).sum(-1))
    return torch.stack(out, dim=1), h


test_scan = property_tests(scan, profile="mamba2", precision="f32")
