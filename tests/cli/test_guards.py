"""The guards, on the host and on a GPU, broken by real kernels that are given wrong addresses."""

import re

import pytest
from conftest import BUILD, mambacheck, require_gpu

CASE = "mamba3/scan/parallel/f32/b2,T9,H2,N8,P8,S2/typical/1"


@pytest.fixture(params=["cpu", "cuda"])
def check(request):
    if request.param == "cuda":
        require_gpu()

    def run(quirk, *properties, status=1):
        cases = [word for name in properties for word in ("--case", f"{name}/{CASE}")]
        kernels = str(BUILD / f"lib/libmambacheck_{request.param}.so")
        plugin = BUILD / "lib/libcareless_plugin.so"
        return mambacheck("check", plugin, *cases, status=status, QUIRK=quirk, WRAPPED=kernels)

    return run


def test_right_addresses_pass_in_every_layout(check):
    assert "not checked" not in check("none", "layout", status=0)


@pytest.mark.parametrize(
    ("quirk", "expected"),
    [
        ("writes_nothing", r"got -?nan"),
        ("overruns", r"wrote outside the tensor 'out' .*, from 1 after its last element"),
        ("scribbles", r"changed the input 'V'"),
    ],
)
def test_a_stray_or_missing_write_is_named(check, quirk, expected):
    assert re.search(expected, check(quirk, "reference"))


@pytest.mark.parametrize(
    ("quirk", "expected"),
    [("overreads", "that end at a protected page"), ("narrow_strides", "rows past 2^31")],
)
def test_a_stray_read_fails_its_case_and_the_run_goes_on(check, quirk, expected):
    printed = check(quirk, "layout", "reference")
    assert expected in printed
    assert "1 passed, 1 failed" in printed
