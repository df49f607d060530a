"""Hugging Face's MambaMixer and Mamba2Mixer, with their cache."""

from collections.abc import Callable, Mapping
from typing import Any

from transformers import DynamicCache, Mamba2Config, MambaConfig
from transformers.models.mamba.modeling_mamba import MambaMixer
from transformers.models.mamba2.modeling_mamba2 import Mamba2Mixer

from mambacheck import Call, Implementation
from mambacheck._frameworks import Tensor
from mambacheck.adapters._common import expansion, loading, titled

__all__ = ["mamba1", "mamba2"]

_CHUNK = 32  # so that the cases cross several edges


def _configured(config: Any, call: Call, **settings: object) -> Any:
    sizes = call.sizes
    common = {
        "hidden_size": sizes.d,
        "state_size": sizes.N,
        "conv_kernel": sizes.K,
        "use_bias": bool(sizes.linbias),
        "use_conv_bias": not sizes.nobias,
        "layer_norm_epsilon": call.eps,
    }
    # The constructors would derive the inner width from a whole-numbered expansion.
    vars(config).update(common | settings)
    return config


@loading
def _mamba1(call: Call) -> Any:
    config = MambaConfig(num_hidden_layers=1)
    sizes = call.sizes
    return MambaMixer(
        _configured(config, call, intermediate_size=sizes.H, time_step_rank=sizes.r), layer_idx=0
    )


@loading
def _mamba2(call: Call) -> Any:
    sizes = call.sizes
    config = _configured(
        Mamba2Config(num_hidden_layers=1),
        call,
        expand=expansion(sizes),
        num_heads=sizes.H,
        head_dim=sizes.P,
        n_groups=sizes.G,
        chunk_size=_CHUNK,
    )
    mixer = Mamba2Mixer(config, layer_idx=0)
    mixer.config = config
    return mixer


def _supports(call: Call) -> bool | str:
    return bool(call.sizes.skip and not call.sizes.chanskip) or "it has one D for each head, always"


def _adapter(
    mixer: Callable[[Call, Mapping[str, Tensor]], Any], profile: str, name: str
) -> Implementation:
    def forward(input: Tensor, state: Any, call: Call, **weights: Tensor) -> tuple[Tensor, Any]:
        layer = mixer(call, weights)
        cache = DynamicCache(config=layer.config) if state is None else state
        return layer(input, cache), cache

    return Implementation(
        forward,
        step=forward,
        name=titled("transformers", name),
        profile=profile,
        precision=("f32", "bf16"),
        framework="torch",
        supports=_supports,
    )


mamba1 = _adapter(_mamba1, "mamba1", "MambaMixer")
mamba2 = _adapter(_mamba2, "mamba2", "Mamba2Mixer")
