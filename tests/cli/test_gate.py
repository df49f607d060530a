"""Known failures, filters, shards, baselines, and the action."""

import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import model
import numpy as np
import pytest
from conftest import BUILD, ROOT, mambacheck

BROKEN = "mutant:taps_swapped"
SCAN = ["--profile", "mamba3", "--op", "scan", "--precision", "f32"]
SMALL = [*SCAN, "--property", "two-tap"]
# Takes only whole chunks, and has no backward pass.
NARROW = """
import mambacheck
from examples.python.numpy_scan import scan

def chunked(Q, K, V, ADT, DT, Trap, Angles, Q_bias, K_bias, D=None, Z=None):
    if V.shape[1] % 4:
        raise NotImplementedError("whole chunks only")
    return scan(Q, K, V, ADT, DT, Trap, Angles, Q_bias, K_bias, D, Z)[0]
"""


def check(file, *arguments, **keywords):
    printed = mambacheck("check", *arguments, "--json", file, **keywords)
    return printed, json.loads(file.read_text())


def ids(report, verdict):
    return [record["id"] for record in report["records"] if record["verdict"] == verdict]


def test_known_failures_are_neither_passes_nor_failures(tmp_path):
    known, file = tmp_path / "known", tmp_path / "r.json"
    _, plain = check(file, BROKEN, *SMALL, status=1)
    known.write_text("*/step/*  # the step kernel\n")
    printed, report = check(file, BROKEN, *SMALL, "--known-failures", known, status=1)
    assert ids(report, "known") == [each for each in ids(plain, "fail") if "/step/" in each] != []
    assert report["tally"]["pass"] == plain["tally"]["pass"] and "the step kernel" in printed
    assert "FAIL  two-tap/mamba3/scan/step" not in printed

    known.write_bytes(b"\xef\xbb\xbf# ours\r\n\r\n two-tap/*\t# taps #1 \r\nparity/* # gone\r\n")
    printed = mambacheck("report", file, "--known-failures", known, "--junit", tmp_path / "r.xml")
    assert printed.endswith(f"0 skipped, {plain['tally']['fail']} known failures\n")
    assert "matches no case that passed or failed: parity/*" in printed
    skips = ElementTree.parse(tmp_path / "r.xml").findall(".//skipped")
    assert [skip.get("message") for skip in skips] == ["known failure: taps #1"] * len(
        ids(plain, "fail")
    )
    assert "no longer fails" in mambacheck("check", "cpu", *SMALL, "--known-failures", known)


def test_fuzz_searches_on_past_known_failures(tmp_path):
    (tmp_path / "known").write_text("*/step/*  # the step kernel\n")
    flags = [BROKEN, *SMALL, "--cases", 8, "--corpus", tmp_path / "corpus"]
    flags += ["--known-failures", tmp_path / "known"]
    assert "known failures" in mambacheck("fuzz", *flags, "--path", "step")
    assert not (tmp_path / "corpus").exists()
    assert "FAIL  two-tap/mamba3/scan/step" not in mambacheck("fuzz", *flags, status=1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a # b\n*/step/*\n", "line 2: expected a pattern"),
        (b"* #  \n", "line 1"),
        ("* # all".encode("utf-16"), "UTF-16"),
    ],
)
def test_a_bad_list_of_known_failures_is_refused(tmp_path, content, message):
    (tmp_path / "known").write_bytes(content)
    assert message in mambacheck("check", "--known-failures", tmp_path / "known", status=2)


def test_filters_select_by_id(tmp_path):
    _, whole = check(tmp_path / "r.json", "cpu", *SMALL)
    flags = ["--match", "*/step/*", "--match", "*/parallel/*", "--exclude", "*/0"]
    _, some = check(tmp_path / "r.json", "cpu", *SMALL, *flags)
    expected = [i for i in ids(whole, "pass") if "/recurrent/" not in i and not i.endswith("/0")]
    assert ids(some, "pass") == expected != []
    assert "no case matches" in mambacheck("check", "--match", "none", status=2)


def test_shards_merge_to_the_single_run(tmp_path):
    (tmp_path / "narrow.py").write_text(NARROW)
    flags = [f"{tmp_path}/narrow.py:chunked", *SCAN, "--property", "two-tap,linearity,gradients"]
    path = {"PYTHONPATH": f"{ROOT}:{BUILD}/lib/python", "MAMBACHECK_PYTHON": sys.executable}
    _, whole = check(tmp_path / "whole.json", *flags, **path)
    assert any(record["notes"] for record in whole["records"])  # some stand in for others
    files = [tmp_path / f"shards/{i}.json" for i in (1, 2)]
    for i, file in enumerate(files):
        check(file, *flags, "--shard", f"{i + 1}/2", **path)
    mambacheck("report", *reversed(files), "--json", tmp_path / "merged.json")
    merged = json.loads((tmp_path / "merged.json").read_text())
    assert merged | {"started": ""} == whole | {"started": ""}


def test_the_shards_of_a_failing_run_keep_the_diagnoses_of_the_single_run(tmp_path):
    flags = [BROKEN, *SMALL, "--path", "parallel"]
    _, whole = check(tmp_path / "whole", *flags, status=1)
    parts = [check(tmp_path / str(i), *flags, "--shard", f"{i}/3", status=1)[1] for i in (1, 2, 3)]
    counts = [sum(bool(record["diagnosis"]) for record in r["records"]) for r in (whole, *parts)]
    assert sum(counts[1:]) > counts[0] > 0
    mambacheck("report", *(tmp_path / i for i in "123"), "--json", tmp_path / "merged", status=1)
    assert json.loads((tmp_path / "merged").read_text())["records"] == whole["records"]


def test_the_shards_of_verify_merge_to_the_single_run(tmp_path):
    def verify(name, *flags):
        mambacheck("verify", ROOT / "golden/format_v1", *flags, "--json", tmp_path / name)
        return json.loads((tmp_path / name).read_text())

    whole = verify("whole")
    assert [len(verify(str(i), "--shard", f"{i}/2")["records"]) for i in (1, 2)] == [2, 1]
    mambacheck("report", tmp_path / "2", tmp_path / "1", "--json", tmp_path / "merged")
    assert json.loads((tmp_path / "merged").read_text()) | {"started": ""} == whole | {
        "started": ""
    }
    verify("2", "--shard", "2/2", "--contract", "sum_window=0")
    assert "different runs" in mambacheck("report", tmp_path / "1", tmp_path / "2", status=2)


def test_shards_keep_paths_together_and_must_be_complete(tmp_path):
    one, two, other, whole = (tmp_path / name for name in ("1", "2", "other", "whole"))
    _, first = check(one, "cpu", *SMALL, "--shard", "1/2")
    check(two, "cpu", *SMALL, "--shard", "2/2")
    check(other, "cpu", *SMALL, "--shard", "2/2", "--seed", 1)
    check(whole, "cpu", *SMALL)
    ours = ids(first, "pass")
    assert all(each.replace("/step/", "/parallel/") in ours for each in ours)
    assert "missing: 2" in mambacheck("report", one, status=2)
    assert "both shard 2" in mambacheck("report", one, two, two, status=2)
    assert "different runs" in mambacheck("report", one, other, status=2)
    assert "whole run" in mambacheck("report", one, two, whole, status=2)
    assert "merge the shards" in mambacheck("report", whole, "--baseline", one, status=2)
    for bad in ("0/2", "3/2", "2", "a/b", "1/99999"):
        assert "--shard: " in mambacheck("check", "cpu", *SMALL, "--shard", bad, status=2)


@pytest.mark.parametrize(("files", "noise", "message"), [(1, 12, "rose from"), (8, 5, "8 cases")])
def test_accuracy_lost_inside_the_budget_fails(save, tmp_path, files, noise, message):
    inputs = model.scan_inputs()
    exact = model.scan(inputs)["out"]

    def results(ulps):
        for i in range(files):
            factor = 1 + ulps * 2.0**-24 * np.random.default_rng(i).standard_normal(exact.shape)
            yield save(inputs | {"out": (exact * factor).astype(np.float32)}, model.SCAN, str(i))

    baseline = tmp_path / "baseline.json"
    mambacheck("verify", *results(0), "--json", baseline)
    mambacheck("verify", *results(0.3), "--baseline", baseline)
    printed = mambacheck("verify", *results(noise), "--baseline", baseline, status=1)
    assert message in printed and f"{files} passed, 0 failed" in printed


def test_a_baseline_allows_another_instruction_set_but_no_lost_case(tmp_path):
    baseline = tmp_path / "baseline.json"
    check(baseline, "cpu", *SMALL)
    mambacheck("check", "cpu", *SMALL, "--baseline", baseline, MAMBACHECK_CPU_ISA="portable")
    flags = ["--baseline", baseline, "--junit", tmp_path / "r.xml"]
    assert "was not run" in mambacheck("check", "cpu", *SMALL, "--path", "step", *flags, status=1)
    assert ElementTree.parse(tmp_path / "r.xml").find(".//failure") is not None
    assert "its own" in mambacheck("check", "--baseline", baseline, "--json", baseline, status=2)
    mambacheck("check", "--baseline", "", status=2)
    assert "no baseline for" in mambacheck("verify", ROOT / "golden/sample", *flags, status=2)

    quirky = [BUILD / "lib/libquirky_plugin.so", "--profile", "mamba3-dense", "--op", "scan"]
    quirky += ["--precision", "f64", "--property", "streaming,two-tap"]
    check(baseline, *quirky)
    printed = mambacheck("check", *quirky, "--baseline", baseline, status=1, QUIRK="stateless")
    assert "passed before, and is now skipped: keeps no state" in printed


def test_cases_that_a_baseline_lacks_are_counted_and_do_not_fail(tmp_path):
    _, old = check(tmp_path / "old", "cpu", *SMALL, "--path", "step")
    printed, new = check(tmp_path / "new", "cpu", *SMALL, "--baseline", tmp_path / "old")
    added = len(new["records"]) - len(old["records"])
    assert new["uncompared"] == added > 0 and f"not compared: {added} cases" in printed


def test_the_action_runs_shards_and_merges_them(tmp_path):
    def action(**inputs):
        environment = {f"MC_{key.upper()}": str(value) for key, value in inputs.items()}
        environment |= {"GITHUB_STEP_SUMMARY": "summary", "GITHUB_OUTPUT": "output"}
        environment["MC_EXECUTABLE"] = str(BUILD / "bin/mambacheck")
        script = ROOT / ".github/action.sh"
        return subprocess.run(script, cwd=tmp_path, env=os.environ | environment, check=False)

    folder, flags = "a $(touch b)", " ".join(SMALL) + "\n--match *"
    for i in (1, 2):
        action(command="check", targets="cpu", flags=flags, shard=f"{i}/2", reports=f"{folder}/{i}")
    assert action(command="report", targets=folder, reports="all").returncode == 0
    assert action(command="report", targets=f"{folder}/1.json", reports="all").returncode == 2
    assert (tmp_path / "output").read_text() == "status=0\n" * 3 + "status=2\n"
    assert (tmp_path / "summary").read_text().count("## PASS") == 3
    assert not (tmp_path / "b").exists()
