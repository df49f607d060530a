"""The formats of a report."""

import json
import os
import re
import shlex
import subprocess
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import model
import pytest
from conftest import BUILD, mambacheck

STORED = Path(__file__).with_name("report_v1.json")
FORMATS = {"--json": "r.json", "--junit": "r.xml", "--markdown": "r.md", "--html": "r.html"}
SMALL = ["--profile", "mamba3", "--op", "scan", "--precision", "f32", "--property", "two-tap"]


def outputs(folder):
    folder.mkdir(exist_ok=True)
    return [word for flag, name in FORMATS.items() for word in (flag, folder / name)]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


def test_all_formats_agree_and_can_be_rendered_again(tmp_path):
    first, again = tmp_path / "first", tmp_path / "again"
    mambacheck("check", "mutant:taps_swapped", *SMALL, *outputs(first), status=1)
    report = json.loads((first / "r.json").read_text())
    failed = [record for record in report["records"] if record["verdict"] == "fail"]
    assert len(failed) == report["tally"]["fail"] > 0

    suite = ElementTree.parse(first / "r.xml").find("testsuite")
    assert [case.get("name") for case in suite.findall("*[failure]")] == [r["id"] for r in failed]
    assert (suite.get("tests"), suite.get("failures")) == (
        str(len(report["records"])),
        str(len(failed)),
    )
    page = Page(first / "r.html")
    assert all(record["replay"] in page.text for record in failed)
    assert page.text.count("Matches if: ") >= len(failed)
    targets = {"#" + attrs["id"] for _, attrs in page.tags if "id" in attrs}
    links = {attrs["href"] for _, attrs in page.tags if "href" in attrs}
    assert links and links <= targets
    for text in (page.text, (first / "r.md").read_text()):
        assert f"{len(failed)} failed" in text and "Matches if: " in text
    mambacheck(*shlex.split(failed[0]["replay"])[1:], status=1)

    mambacheck("report", first / "r.json", *outputs(again), status=1)
    for name in FORMATS.values():
        assert (again / name).read_bytes() == (first / name).read_bytes()


def test_a_map_shows_where_the_errors_are(save, tmp_path):
    def failing_cells(*arguments):
        mambacheck(*arguments, *outputs(tmp_path), status=1)
        found = json.loads((tmp_path / "r.json").read_text())["records"][0]["map"]
        cells = [
            (head, column * found["tokens_per_column"])
            for head, row in enumerate(found["ratios"])
            for column, ratio in enumerate(row)
            if ratio > 1
        ]
        red = [attrs for _, attrs in Page(tmp_path / "r.html").tags if attrs.get("class") == "over"]
        assert sum(attrs["d"].count("M") for attrs in red) == len(cells)
        return cells

    tensors = model.recording()
    tensors["out"][1, 13, 2, 4] = float("nan")
    assert failing_cells("verify", save(tensors, model.SCAN)) == [(2, 13)]
    case = "reference/mamba3/scan/parallel/f32/T201,H2,N4,P2,S1/typical/0"
    cells = failing_cells("check", "mutant:second_tap_dropped_at_chunk_edges", "--case", case)
    assert min(token for _, token in cells) == 64
    # So has a failure of any other property.
    case = "two-tap/mamba3/scan/parallel/f32/T9,H2,N4,P2,S1/taps/0"
    assert failing_cells("check", "mutant:taps_swapped", "--case", case)


def test_a_page_of_many_failures_draws_some_and_lists_all(tmp_path):
    report = json.loads(STORED.read_text())
    failure = next(record for record in report["records"] if record["verdict"] == "fail")
    failure["diagnosis"] = None
    report["records"] = [failure | {"id": f"c{i}", "replay": f"again {i}."} for i in range(1000)]
    report |= {"tally": {"fail": 1000}, "known_failures": []}
    (tmp_path / "r.json").write_text(json.dumps(report))
    mambacheck("report", tmp_path / "r.json", "--html", tmp_path / "r.html", status=1)
    page = Page(tmp_path / "r.html")
    assert sum(tag == "article" for tag, _ in page.tags) == 300
    assert sorted(map(int, re.findall(r"again (\d+)\.", page.text))) == list(range(1000))


def test_mutants_and_benchmarks_share_a_page_with_a_check(tmp_path):
    check, killed, lost, timed = (tmp_path / name for name in ("check", "killed", "lost", "timed"))
    mambacheck("check", "cpu", *SMALL, "--json", check)
    mambacheck("mutants", "taps_swapped", *SMALL, "--json", killed)
    blind = [*SMALL[:-1], "parity", "--kills-only"]
    mambacheck("mutants", "step_at_least_1e-5", *blind, "--json", lost, status=1)
    printed = mambacheck("bench", "cpu", "--sizes", "T4,H1,N8,P4,S2", "--time", 0, "--json", timed)

    first, again = tmp_path / "first", tmp_path / "again"
    mambacheck("report", timed, check, killed, *outputs(first))
    report = json.loads((first / "r.json").read_text())
    assert report["records"] == json.loads(check.read_text())["records"]
    assert report["attached"] == [json.loads(file.read_text()) for file in (timed, killed)]
    assert report["attached"][1]["records"][0]["kill"]["killer"] == "two-tap"
    median = f"{1e3 * report['attached'][0]['records'][0]['timing']['median']:.4g}"
    assert median in printed
    for text in (Page(first / "r.html").text, (first / "r.md").read_text()):
        assert all(word in text for word in ("taps_swapped", "allclose", "recurrent", median))
    assert len(ElementTree.parse(first / "r.xml").findall("testsuite")) == 3
    mambacheck("report", first / "r.json", *outputs(again))
    for name in FORMATS.values():
        assert (again / name).read_bytes() == (first / name).read_bytes()

    mambacheck("report", first / "r.json", lost, *outputs(again), status=1)
    assert "0 skipped; a mutant survived" in Page(again / "r.html").text
    failures = ElementTree.parse(again / "r.xml").findall(".//*[failure]")
    assert [case.get("name") for case in failures] == ["step_at_least_1e-5/f32"]


def test_foreign_text_stays_text(save, tmp_path):
    name = b"<img src=x>]]>&\"'|`` ``` \n# @all [a](b)\x1b\x01\xff\xef\xbf\xbf\xc2\x9b\xe2\x80\xae"
    tensors = model.recording()
    tensors["out"] += 1
    (tmp_path / "in").mkdir()
    for prefix, file in (("1", save(tensors, model.SCAN)), ("2", save({}, {}, "empty"))):
        file.rename(tmp_path / "in" / f"{prefix}{os.fsdecode(name)}.safetensors")
    command = [BUILD / "bin/mambacheck", "verify", tmp_path / "in", *outputs(tmp_path)]
    assert subprocess.run(command, capture_output=True, check=False).returncode == 2

    shown = "<img src=x>]]>&\"'|`` ``` "
    cases = ElementTree.parse(tmp_path / "r.xml").findall(".//testcase")
    assert sorted(case[0].tag for case in cases) == ["error", "failure"]
    assert all(shown in case.get("name") for case in cases)
    page = Page(tmp_path / "r.html")
    assert shown in page.text and "img" not in dict(page.tags)
    markdown = (tmp_path / "r.md").read_text()
    outside = re.sub(r"(?ms)^(`{3,})text$.*?^\1`*$", "", markdown)
    assert shown in markdown and "img" not in outside and "@all" not in outside
    assert not re.search("[\x01\x1b\x9b\uffff\u202e]", page.text + markdown)


def test_fuzz_counts_the_cases_that_it_does_not_list(tmp_path):
    flags = [*SMALL, "--cases", 12, "--corpus", tmp_path / "corpus"]
    printed = mambacheck("fuzz", "cpu", *flags, *outputs(tmp_path))
    report = json.loads((tmp_path / "r.json").read_text())
    assert sum(report["tally"].values()) == 12 > len(report["records"])
    assert mambacheck("report", tmp_path / "r.json").endswith(printed.splitlines()[-1] + "\n")
    assert "fuzz cannot be compared" in mambacheck(
        "report", tmp_path / "r.json", "--baseline", STORED, status=2
    )


def test_a_run_that_judged_nothing_is_an_error_in_junit(tmp_path):
    mambacheck("check", "cuda", *outputs(tmp_path), status=3, CUDA_VISIBLE_DEVICES="")
    assert ElementTree.parse(tmp_path / "r.xml").find(".//error") is not None


@pytest.mark.parametrize("flag", FORMATS)
def test_only_an_earlier_report_is_replaced(tmp_path, flag):
    file = tmp_path / "file"
    for _ in range(2):
        mambacheck("report", STORED, flag, file, status=1)
    other = "--html" if flag == "--json" else "--json"
    assert "not replaced" in mambacheck("report", STORED, other, file, status=2)
    new = tmp_path / "new"
    assert "its own" in mambacheck("report", STORED, flag, new, other, new, status=2)
    file.write_text("notes on the mambacheck-report")
    assert "not replaced" in mambacheck("report", STORED, flag, file, status=2)
    assert file.read_text().startswith("notes") and list(tmp_path.iterdir()) == [file]


def test_the_first_format_still_opens():
    """report_v1.json is never written again."""
    printed = mambacheck("report", STORED, "--baseline", STORED, status=1)
    assert "Matches if: " in printed and "known failure (1 case)" in printed
    assert "1 passed, 1 failed, 0 inconclusive, 0 skipped, 1 known failure" in printed
    assert "the 1 case that passed in the baseline: 0 worse" in printed


def test_a_baseline_may_come_through_a_pipe():
    command = [BUILD / "bin/mambacheck", "report", STORED, "--baseline", "/dev/stdin"]
    done = subprocess.run(command, input=STORED.read_bytes(), capture_output=True, check=False)
    assert b"baseline: 0 worse" in done.stdout


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text[: len(text) // 2], "not a whole report"),
        (lambda text: text.replace('"tokens":4', '"tokens":0'), "sizes that it states"),
        (lambda text: "[1]", "not a report"),
        (lambda text: "[" * 100_000, "nested more than 32 deep"),
        (lambda text: text.replace('"format_version": 1', '"format_version": 2'), "newer"),
        (lambda text: text.replace('"pass": 1', '"pass": 2'), "does not agree"),
        (lambda text: text.replace('"verdict":"pass"', '"verdict":7'), "not a whole report"),
    ],
)
def test_a_damaged_report_is_refused(tmp_path, edit, message):
    (tmp_path / "r.json").write_text(edit(STORED.read_text()))
    assert message in mambacheck("report", tmp_path / "r.json", status=2)
