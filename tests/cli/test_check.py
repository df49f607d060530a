import re

import model
import pytest
from conftest import BUILD, mambacheck

EXAMPLE = BUILD / "lib/libdense_plugin.so"
QUIRKY = BUILD / "lib/libquirky_plugin.so"
DENSE_F64 = ["--profile", "mamba3-dense", "--op", "scan", "--precision", "f64"]
PROPERTIES = ["reference", "causality", "streaming", "orthogonality", "two-tap", "bcnorm", "layout"]


def test_the_built_in_kernels_pass_everything():
    printed = mambacheck("check")
    for name in PROPERTIES:
        for path in ("recurrent", "parallel", "step"):
            assert re.search(rf"^  {name} +{path} +\d+ +\. ", printed, re.MULTILINE)
    assert "cuda: skipped: " in printed or "cuda: the worst error" in printed


@pytest.mark.parametrize("isa", ["portable", "avx2"])
def test_each_instruction_set_passes(isa):
    with open("/proc/cpuinfo") as processor:
        if isa != "portable" and isa not in processor.read():
            pytest.skip(f"this CPU has no {isa}")
    flags = ["--property", "reference,layout", "--precision", "f64,f32,f16,bf16"]
    assert f"cpu ({isa})" in mambacheck("check", "cpu", *flags, MAMBACHECK_CPU_ISA=isa)


def test_without_a_gpu_cuda_is_skipped_and_not_passed():
    assert "cuda: skipped: " in mambacheck("check", "cuda", status=3, CUDA_VISIBLE_DEVICES="")


def test_the_example_plugin_passes_what_it_takes():
    printed = mambacheck("check", EXAMPLE)
    assert re.search(r"skipped \(\d+ cases\): f64 only", printed)
    assert re.search(r"streaming +step +[1-9]", printed)


def test_a_failure_can_be_run_again_by_its_id():
    printed = mambacheck("check", QUIRKY, *DENSE_F64, status=1, QUIRK="ignores_strides")
    failed = re.findall(r"FAIL  (\S+)", printed)
    assert failed and all(case.startswith("layout/") for case in failed)
    mambacheck("check", QUIRKY, "--case", failed[0], status=1, QUIRK="ignores_strides")
    mambacheck("check", "cpu", "--case", failed[0])


@pytest.mark.parametrize(
    ("quirk", "status", "expected"),
    [
        ("opaque", 0, r"streaming +step +[1-9]"),
        ("stateless", 0, r"skipped \(\d+ cases\): keeps no state"),
        ("writes_nothing", 1, r"got -?nan"),
        ("overruns", 1, r"wrote outside the tensor 'out' .*, from 1 after its last element"),
        ("scribbles", 1, r"changed the input 'x'"),
        ("overreads", 0, r"streaming +step +[1-9]"),
        ("errs", 1, r"the implementation reported: out of \?\[31mluck"),
        ("absurd_contract", 1, r"operand_roundoff is 2\^-1"),
        ("future_abi", 2, r"ABI version 99"),
        ("declines", 3, r"0 passed, 0 failed"),
        ("unavailable", 3, r"skipped: needs an abacus"),
    ],
)
def test_an_odd_plugin(quirk, status, expected):
    flags = [*DENSE_F64, "--property", "streaming,two-tap"]
    assert re.search(expected, mambacheck("check", QUIRKY, *flags, status=status, QUIRK=quirk))


def test_a_read_past_the_end_is_found_though_the_results_are_right():
    flags = [*DENSE_F64, "--property", "layout"]
    printed = mambacheck("check", QUIRKY, *flags, status=1, QUIRK="overreads")
    assert "with tensors that end at a protected page" in printed


@pytest.mark.parametrize(("quirk", "status"), [("declines", 3), ("unavailable", 3)])
def test_a_run_that_did_not_happen_writes_nothing(save, tmp_path, quirk, status):
    file = save(model.scan_inputs(), model.SCAN)
    mambacheck("run", QUIRKY, file, "-o", tmp_path / "out", status=status, QUIRK=quirk)
    assert list(tmp_path.iterdir()) == [file]
