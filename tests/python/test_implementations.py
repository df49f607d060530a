import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scans import case, mamba2, scan

import mambacheck
from mambacheck import check

EXAMPLES = Path(__file__).parents[2] / "examples/python"
MAMBA2 = {"profile": "mamba2"}


def reasons(result):
    return {record.fields["skipped"] for record in result.skipped}


def only_error(result):
    (record,) = result.failed
    return record.fields["error"]


def test_a_context_is_entered_around_each_call():
    def overflowing(x, dt, A, B, C, dt_bias, initial_states):
        assert np.geterr()["over"] == "ignore"
        return scan(x, dt, A, B, C, dt_bias, initial_states)

    check(overflowing, context=lambda: np.errstate(over="ignore"), case=case()).assert_ok()
    assert check(overflowing, case=case()).failed


def test_the_numpy_example_passes():
    done = subprocess.run(
        [sys.executable, EXAMPLES / "numpy_scan.py"],
        env={"PYTHONPATH": str(Path(mambacheck.__file__).parents[1])},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert " 0 failed" in done.stdout and "takes no MIMO_V" in done.stdout


def test_named_states_are_carried_and_judged():
    result = check(scan, step=scan, properties="streaming", **MAMBA2)
    result.assert_ok()
    assert {record.fields["path"] for record in result.passed} == {"parallel", "step"}
    assert {each["tensor"] for each in result.passed[0].fields["findings"]} == {
        "out",
        "final_states",
    }
    assert {"it has no recurrent()", "forward() takes no z"} <= reasons(result)


def test_a_fault_fails_and_says_where():
    def wrong(x, dt, A, B, C, dt_bias, initial_states):
        return mamba2(np, x, dt, A, B, C, dt_bias, initial_states, lambda decay: decay * 0.999)

    result = check(wrong, case=case())
    assert not result.ok and result.failed[0].ratio > 1
    with pytest.raises(AssertionError, match=r"times its limit at out\[b="):
        result.assert_ok()


class Decoder:
    """Prefills and then steps, with no token axis and a state of its own design."""

    def __init__(self, keeps=1):
        self.keeps = keeps

    def forward(self, x, dt, A, B, C, dt_bias):
        out, h = mamba2(np, x, dt, A, B, C, dt_bias, 0)
        return out, {"h": h * self.keeps}

    def step(self, x, dt, A, B, C, dt_bias, state):
        x, dt, B, C = (each[:, None] for each in (x, dt, B, C))
        out, h = mamba2(np, x, dt, A, B, C, dt_bias, state["h"] if state else 0)
        return out[:, 0], {"h": h}


def test_a_state_lost_between_prefill_and_step_is_found():
    assert check(Decoder(), token_axis=False, case=case("streaming")).ok
    assert check(Decoder(keeps=0), token_axis=False, case=case("streaming")).failed


def test_code_without_a_state_is_skipped_where_it_needs_one():
    def stateless(x, dt, A, B, C, dt_bias):
        return mamba2(np, x, dt, A, B, C, dt_bias, 0)[0]

    result = check(stateless, case=[case(), case("streaming")])
    assert [record.verdict for record in result.records] == ["pass", "skipped"]


def test_an_exception_is_a_finding_with_its_traceback():
    def fragile(x, dt, A, B, C, dt_bias, initial_states):
        assert x.shape[1] != 7, "seven tokens"
        return scan(x, dt, A, B, C, dt_bias, initial_states)

    result = check(fragile, case=[case(sizes="T7"), case()])
    assert len(result.passed) == 1
    assert "in fragile\n" in str(result) and "AssertionError: seven tokens" in only_error(result)
    assert "_runner.py" not in str(result)


@pytest.mark.parametrize(
    ("spoil", "expected"),
    [
        (lambda x, out: None, "a NoneType as 'out'"),
        (lambda x, out: out[:, 1:], "expected floats of shape [2, 9, 4, 3]"),
        (lambda x, out: out.astype(np.int32), "as I32"),
        (lambda x, out: out.astype(np.complex64), "complex64"),
        (lambda x, out: {"y": out}, "'y', which is no result"),
        (lambda x, out: (out, out, out), "it returned 2 states"),
        (lambda x, out: (x.fill(0), out)[1], "it changed the input 'x'"),
    ],
)
def test_a_malformed_result_is_a_finding(spoil, expected):
    def spoilt(x, dt, A, B, C, dt_bias):
        return spoil(x, mamba2(np, x, dt, A, B, C, dt_bias, 0)[0])

    assert expected in only_error(check(spoilt, case=case()))


def test_a_narrow_result_cannot_claim_a_wide_precision():
    def narrow(x, dt, A, B, C, dt_bias):
        return mamba2(np, x, dt, A, B, C, dt_bias, 0)[0].astype(np.float16)

    assert check(narrow, case=case()).failed


def test_code_that_ignores_strides_fails_the_layout_property():
    def careless(x, dt, A, B, C, dt_bias):
        x = np.lib.stride_tricks.as_strided(x, strides=np.empty(x.shape, x.dtype).strides)
        return mamba2(np, x, dt, A, B, C, dt_bias, 0)[0]

    assert check(scan, case=case("layout")).ok
    assert check(careless, case=case()).ok and check(careless, case=case("layout")).failed


def test_cases_adapt_to_declared_sizes_and_to_refusals():
    def chunked(x, dt, A, B, C, dt_bias, initial_states):
        if x.shape[1] % 8:
            raise mambacheck.Unsupported("whole chunks only")
        assert x.shape[3] == 5 and B.shape[3] == 11
        return scan(x, dt, A, B, C, dt_bias, initial_states)

    wanted = {"causality", "streaming"}
    result = check(chunked, sizes={"N": 11, "P": 5}, properties=sorted(wanted), **MAMBA2)
    result.assert_ok()
    assert {record.fields["property"] for record in result.passed} == wanted
    assert "it is built for N11,P5" in reasons(result)


def test_nothing_judged_is_not_ok():
    result = check(lambda values, steps: values, properties="causality", **MAMBA2)
    with pytest.raises(AssertionError, match=r"(?s)nothing could be judged.*needs values, steps"):
        result.assert_ok()


def test_a_declared_contract_is_used_and_shown():
    assert "declared: sum_window=0" in str(check(scan, contract="sum_window=0", case=case()))
    assert "unknown contract term" in only_error(check(scan, contract="slack=1", case=case()))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"implementation": scan}, "profile='mamba3'"),
        ({"implementation": scan, "profile": "mamba9"}, "unknown profile 'mamba9'"),
        ({"implementation": scan, "precision": np.float32, **MAMBA2}, "such as 'bf16'"),
        ({"implementation": scan, "framework": "mlx", **MAMBA2}, "unknown framework"),
        ({"implementation": scan, "device": "cuda", **MAMBA2}, "NumPy has no device"),
        ({"implementation": scan, "timeout": 1, **MAMBA2}, "cannot be stopped"),
        ({"implementation": 3, **MAMBA2}, "3 is no implementation"),
        ({"implementation": "absent.py:scan"}, "no such file"),
        ({"implementation": f"{EXAMPLES}/numpy_scan.py"}, "expected file.py:object"),
        ({"implementation": f"{EXAMPLES}/numpy_scan.py:absent"}, "has no 'absent'"),
    ],
)
def test_a_mistake_of_the_callers_is_an_input_error(arguments, expected):
    with pytest.raises(mambacheck.InputError, match=expected):
        check(**arguments)


FILE = """
import os, signal, time
from scans import scan as right

def scan(x, dt, A, B, C, dt_bias, initial_states):
    print("chatter")
    if x.shape[1] == 5:
        os.kill(os.getpid(), signal.SIGSEGV)
    if x.shape[1] == 6:
        time.sleep(600)
    return right(x, dt, A, B, C, dt_bias, initial_states)
"""


def test_a_file_runs_in_a_worker_which_may_crash_or_hang(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    (tmp_path / "my scan.py").write_text(FILE)
    cases = [case(sizes=f"T{tokens}") for tokens in (5, 6, 7)]
    result = check(f"{tmp_path}/my scan.py:scan", case=cases, timeout=2)
    crashed, hung = (record.fields["error"] for record in result.failed)
    assert "SIGSEGV" in crashed and "hung" in hung and len(result.passed) == 1
    assert "chatter" in capsys.readouterr().err


def test_a_file_that_cannot_be_loaded_shows_why(tmp_path):
    (tmp_path / "broken.py").write_text("import no_such_package\n")
    with pytest.raises(mambacheck.InputError, match=r"(?s)broken.py\", line 1.*no_such_package"):
        check(f"{tmp_path}/broken.py:scan")


def test_an_interpreter_without_numpy_is_no_verdict(tmp_path, monkeypatch):
    (tmp_path / "python").write_text(f'#!/bin/sh\nexec "{sys.executable}" -S -E "$@"\n')
    (tmp_path / "python").chmod(0o755)
    monkeypatch.setenv("MAMBACHECK_PYTHON", str(tmp_path / "python"))
    with pytest.raises(mambacheck.InputError, match="with NumPy; set MAMBACHECK_PYTHON"):
        check(f"{EXAMPLES}/numpy_scan.py:scan")
