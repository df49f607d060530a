"""What docs/conformance.md says of other packages. These skip without them."""

import re
from contextlib import nullcontext
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

from mambacheck import check

PAGE = (Path(__file__).parents[2] / "docs/conformance.md").read_text()
REPRODUCERS = re.findall(r"### (\S+):.*?```python\n(.*?)```", PAGE, re.DOTALL)


def require(package):
    if find_spec(package) is None:
        pytest.skip(f"{package} is not installed")


def adapter(package, name):
    require(package)
    return getattr(import_module(f"mambacheck.adapters.{package}"), name)


@pytest.mark.parametrize(("package", "code"), REPRODUCERS, ids=[each for each, _ in REPRODUCERS])
def test_a_reproducer_still_shows_its_fault(package, code, monkeypatch):
    require(package.replace("-", "_"))
    torch = import_module("torch")
    if '"cuda"' in code and not torch.cuda.is_available():
        pytest.skip("no GPU")
    # They change these.
    monkeypatch.setattr(torch.jit, "script", getattr(torch.jit, "script", lambda f: f), False)
    context = nullcontext
    if package == "mamba_ssm":
        context = adapter(package, "siso").options["context"]  # or they take minutes
        module = import_module("mamba_ssm.modules.mamba3")
        monkeypatch.setattr(module, "mamba3_step_fn", module.mamba3_step_fn)
    torch.manual_seed(0)
    try:
        with context():
            exec(code, {})
    finally:
        torch.set_default_device(None)


def layer(name, profile, path, sizes):
    return f"{name}/{profile}/layer/{path}/f32/{sizes},skip/slow_decay/1"


def test_the_mamba2_mixer_passes_with_groups_and_a_cache():
    case = layer("streaming", "mamba2", "parallel", "b2,T70,H4,G2,N8,P3,d8")
    check(adapter("transformers", "mamba2"), case=case).assert_ok()


def test_the_mamba1_mixer_steps_rightly_but_cannot_resume():
    sizes = "b2,T20,H12,N8,d8"
    cases = [
        layer("reference", "mamba1", "step", sizes),
        layer("streaming", "mamba1", "parallel", sizes),
    ]
    result = check(adapter("transformers", "mamba1"), case=cases)
    assert [record.verdict for record in result.records] == ["pass", "fail"]


def test_mamba3_ssm_fails_and_is_explained():
    case = layer("reference", "mamba3-2.3.2", "step", "T20,H2,N8,P8,S2,d8")
    result = check(adapter("mamba3_ssm", "layer"), case=case)
    assert result.failed and "Matches if: A is the constant" in str(result)


def test_mamba3_jax_passes():
    case = layer("reference", "mamba3", "parallel", "T40,H4,G2,N8,P4,S2,R2,d8,outnorm,resumed")
    check(adapter("mamba3_jax", "layer"), case=case).assert_ok()


def test_the_authors_mamba1_reference_passes():
    case = "gradients/mamba1/scan/parallel/f32/b2,T20,H4,G2,N8,gate,skip/typical/1"
    check(adapter("mamba_ssm", "mamba1_reference"), case=case).assert_ok()
