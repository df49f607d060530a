"""A full disk, a signal or another writer costs the user nothing."""

import os
import resource
import signal
import subprocess
import time

import model
import pytest
from conftest import BUILD, ROOT, mambacheck

STORED = ROOT / "tests/cli/report_v1.json"
CASE = "mamba2/scan/parallel/f32/T2,H1,N2,P1/typical/1"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def start(*arguments, before):
    command = [BUILD / "bin/mambacheck", *map(str, arguments)]
    return subprocess.Popen(command, preexec_fn=before, stderr=subprocess.PIPE, text=True)


def with_room_for(size, *arguments):
    """Past that size a write fails, as on a full disk."""

    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    process = start(*arguments, before=limit)
    assert "cannot write" in process.communicate()[1] and process.returncode == 2


@pytest.mark.parametrize("flag", ["--json", "--junit", "--markdown", "--html"])
def test_a_full_disk_leaves_the_earlier_report(tmp_path, flag):
    mambacheck("report", STORED, flag, tmp_path / "report", status=1)
    before = contents(tmp_path)
    with_room_for(200, "report", STORED, flag, tmp_path / "report")
    with_room_for(200, "report", STORED, flag, tmp_path / "new")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("size", [8, 1000], ids=["in a tensor", "in the manifest"])
def test_a_full_disk_leaves_the_earlier_set(tmp_path, size):
    write = ["golden", "write", tmp_path, "--case", CASE, "--format", "npy"]
    mambacheck(*write, "--bits", 53)
    before = contents(tmp_path)
    with_room_for(size, *write, "--intermediates")
    assert contents(tmp_path) == before


def slow_write(folder):
    """Returns once the work has begun."""
    case = CASE.replace("T2", "T100")
    arguments = ["golden", "write", folder, "--case", case, "--bits", 16384]
    process = start(*arguments, before=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    while not (folder / ".mambacheck-draft").exists():
        assert process.poll() is None
        time.sleep(0.001)
    return process


def test_ctrl_c_leaves_the_earlier_set(tmp_path):
    mambacheck("golden", "write", tmp_path, "--case", CASE)
    before = contents(tmp_path)
    with slow_write(tmp_path) as process:
        process.send_signal(signal.SIGINT)
    assert process.returncode == -signal.SIGINT and contents(tmp_path) == before
    assert "1 passed" in mambacheck("verify", tmp_path)


def test_a_file_that_appears_during_the_work_is_not_replaced(tmp_path):
    mine = tmp_path / "mamba2_scan_f32_typical_b1-T100-H1-G1-N2-P1-R1-S0_seed1.safetensors"
    with slow_write(tmp_path) as process:
        mine.write_text("mine")
        assert "--force" in process.communicate()[1]
    assert contents(tmp_path) == {mine: b"mine"}


def test_the_draft_of_a_killed_process_with_our_id_is_not_in_the_way(save, tmp_path):
    def litter():
        (tmp_path / f"out.{os.getpid()}.partial").write_text("half")

    file = save(model.recording(), model.SCAN)
    process = start("run", "cpu", file, "-o", tmp_path / "out", before=litter)
    assert process.communicate()[1] == ""
    mambacheck("verify", tmp_path / "out")


def test_a_replaced_file_keeps_its_permissions(tmp_path):
    (tmp_path / "report").touch(0o600)
    mambacheck("report", STORED, "--json", tmp_path / "report", status=1)
    assert (tmp_path / "report").stat().st_mode & 0o777 == 0o600
