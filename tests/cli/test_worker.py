import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from conftest import BUILD, mambacheck

UNRULY = BUILD / "lib/libunruly_plugin.so"
MAMBA2 = ["--profile", "mamba2", "--op", "scan", "--precision", "f32"]
ODD, EVEN = (f"reference/mamba2/scan/recurrent/f32/T{T},H2,N4,P3/typical/1" for T in (7, 8))


def report(tmp_path, *arguments, **keywords):
    printed = mambacheck("check", *arguments, "--json", tmp_path / "report.json", **keywords)
    return printed, json.loads((tmp_path / "report.json").read_text())


@pytest.mark.parametrize(
    ("quirk", "expected"),
    [
        ("crashes", "it crashed with SIGSEGV"),
        ("hangs", "it hung: no answer in 1 s"),
        ("exits", "it exited with status 0"),
        ("closes", "it closed its socket"),
        ("leaves_a_child", "it crashed with SIGABRT"),
        ("scribbles", "bytes that are no message"),
        ("forges_a_status", "an unknown code"),
        ("forges_a_length", "it hung"),
        ("forges_a_type", "a tensor of an unknown type"),
    ],
)
def test_a_lost_worker_is_a_finding_and_the_run_goes_on(tmp_path, quirk, expected):
    cases = ["--case", EVEN, "--case", ODD, "--case", EVEN]
    _, found = report(tmp_path, UNRULY, *cases, "--timeout", 1, status=1, QUIRK=quirk)
    assert [record["verdict"] for record in found["records"]] == ["pass", "fail", "pass"]
    assert "T7" in found["records"][1]["id"]
    assert expected in found["records"][1]["error"]


@pytest.mark.parametrize("quirk", ["always_crashes", "crashes_when_asked", "crashes_when_loaded"])
def test_a_plugin_that_never_works_fails(quirk):
    printed = mambacheck("check", UNRULY, *MAMBA2, "--property", "reference", status=1, QUIRK=quirk)
    assert "crashed with SIG" in printed and "\n0 passed" in printed


def test_a_path_that_always_hangs_is_given_up():
    flags = [*MAMBA2, "--path", "recurrent", "--timeout", 0.2]
    printed = mambacheck("check", UNRULY, *flags, status=1, QUIRK="always_hangs")
    assert "the recurrent path was given up, after it crashed or hung 3 times" in printed
    assert printed.count("hanging as") == 3


def test_what_a_plugin_prints_goes_to_standard_error():
    done = subprocess.run(
        [BUILD / "bin/mambacheck", "check", UNRULY, "--case", EVEN],
        env=os.environ | {"QUIRK": "prints"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert "chatter" in done.stderr and "chatter" not in done.stdout


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_worker_outlives_the_suite(stop):
    with subprocess.Popen(
        [BUILD / "bin/mambacheck", "check", UNRULY, "--case", ODD],
        env=os.environ | {"QUIRK": "hangs"},
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background job ignores it, and passes that on.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as suite:
        worker = next(line for line in suite.stderr if "hanging" in line).split()[-1]
        assert is_running(worker)
        suite.send_signal(stop)
    deadline = time.monotonic() + 20
    while is_running(worker) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not is_running(worker)


def test_a_worker_gives_the_same_findings_as_our_own_process(tmp_path):
    flags = ["--profile", "mamba3", "--precision", "bf16", "--property", "streaming"]
    _, apart = report(tmp_path, BUILD / "lib/libmambacheck_cpu.so", *flags)
    _, within = report(tmp_path, BUILD / "lib/libmambacheck_cpu.so", *flags, "--in-process")
    assert apart["tally"]["pass"] > 0 and apart["records"] == within["records"]


def test_cases_adapt_to_fixed_sizes_and_whole_chunks(tmp_path):
    flags = [*MAMBA2, "--path", "recurrent", "--property", "causality,streaming"]
    _, found = report(tmp_path, UNRULY, *flags, QUIRK="fixed_sizes")
    assert found["tally"]["skipped"] > 0
    passed = [record for record in found["records"] if record["verdict"] == "pass"]
    assert {record["property"] for record in passed} == {"causality", "streaming"}
    assert all(re.search(r"T(192|384),.*N128,P64", record["sizes"]) for record in passed)
    mambacheck("check", UNRULY, "--case", passed[0]["id"], QUIRK="fixed_sizes")


def test_a_report_has_its_circumstances_and_replaces_only_a_report(tmp_path):
    _, found = report(tmp_path, UNRULY, *MAMBA2, "--property", "causality", "--seed", 5)
    assert found["seed"] == 5 and found["hardware"]["threads"] > 0
    assert found["versions"]["mambacheck"] == mambacheck("--version").strip()
    assert sum(found["tally"].values()) == len(found["records"])

    (tmp_path / "notes").write_text("precious")
    printed = mambacheck("check", UNRULY, "--json", tmp_path / "notes", status=2)
    assert "not replaced" in printed and (tmp_path / "notes").read_text() == "precious"
