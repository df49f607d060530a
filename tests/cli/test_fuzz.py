"""fuzz, replay, the corpus, and mutants."""

import json
import re
import shlex

import pytest
from conftest import mambacheck

BROKEN = "mutant:second_tap_dropped_at_chunk_edges"
SCAN = ["--profile", "mamba3", "--op", "scan", "--precision", "f32"]


def counts(printed):
    last = re.findall(r"(\d+) passed, (\d+) failed, (\d+) inconclusive, (\d+) skipped", printed)[-1]
    return [int(number) for number in last]


@pytest.mark.parametrize(("implementation", "cases"), [("cpu", 1500), ("emulated", 300)])
def test_correct_kernels_never_fail(tmp_path, implementation, cases):
    corpus = tmp_path / "corpus"
    printed = mambacheck("fuzz", implementation, "--cases", cases, "--seed", 1, "--corpus", corpus)
    passed, _, inconclusive, skipped = counts(printed)
    assert passed > 5 * (inconclusive + skipped)
    assert not corpus.exists()


def test_a_failure_is_shrunk_saved_and_replayed(tmp_path):
    corpus = tmp_path / "it's a corpus"
    flags = [*SCAN, "--property", "reference", "--path", "parallel", "--corpus", corpus]
    printed = mambacheck("fuzz", BROKEN, "--cases", 300, *flags, status=1)
    # Token 64 is the first that can show it.
    assert re.search(r"FAIL  reference/mamba3/scan/parallel/f32/b1,T65,H1,G1,N2,P1,R1,S0/", printed)
    assert "Matches if: the second tap" in printed

    command = shlex.split(re.search(r"mambacheck (replay .*)", printed)[1])
    assert "FAIL" in mambacheck(*command, status=1)
    assert counts(mambacheck("replay", "cpu", corpus)) == [1, 0, 0, 0]
    with_corpus = counts(mambacheck("check", "cpu", *flags))
    assert sum(with_corpus) == sum(counts(mambacheck("check", "cpu", *flags[:-2]))) + 1


@pytest.mark.parametrize(
    ("mutant", "calls"),
    [("write_dropped_at_resume", r"(,resumed/\S+|/\w+1)"), ("strides_ignored", r"/[a-z_]+")],
)
def test_calls_and_layouts_are_fuzzed(tmp_path, mutant, calls):
    flags = [*SCAN, "--property", "reference", "--corpus", tmp_path]
    printed = mambacheck("fuzz", f"mutant:{mutant}", "--cases", 200, *flags, status=1)
    assert re.search(rf"FAIL  reference/\S+(,T2,\S+|{calls})\n", printed)


def test_a_seed_fixes_the_cases():
    def run(seed):
        return mambacheck("fuzz", "cpu", "--cases", 20, "--seed", seed, *SCAN)

    assert run(3) == run(3) != run(4)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("not json", "expected saved cases"),
        (json.dumps({"format_version": 2, "cases": []}), "format_version"),
        (json.dumps({"format_version": 1, "cases": []}), "no saved case"),
        (json.dumps({"format_version": 1, "cases": [{"id": "reference/x"}]}), "expected profile"),
    ],
)
def test_a_bad_corpus_is_named(tmp_path, content, expected):
    file = tmp_path / "case.json"
    file.write_text(content)
    printed = mambacheck("replay", file, status=2)
    assert str(file) in printed and expected in printed


def test_no_kill_is_lost():
    printed = mambacheck("mutants", "--kills-only")
    totals = re.search(r"^mambacheck +(.*)", printed, re.MULTILINE)[1].split()
    shares = [int(killed) / int(all_) for killed, all_ in (total.split("/") for total in totals)]
    assert shares[:2] == [1, 1] and min(shares) >= 0.97

    # Each property is shown failing, in every precision.
    for name in mambacheck("properties").split():
        assert re.search(rf"^\S+ .*( +{name}(:\w+)?){{5}}", printed, re.MULTILINE), name


def test_a_lost_kill_fails_and_the_usual_criteria_are_shown():
    printed = mambacheck("mutants", "step_at_least_1e-5", "--property", "parity", *SCAN, status=1)
    assert "step_at_least_1e-5 survives in f32 (mamba3 scan): NOT EXPECTED" in printed
    assert re.search(r"allclose at 1e-2 +0/1 \(0/\d+\)", printed)
