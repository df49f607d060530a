import re

from conftest import BUILD, mambacheck

SMALL = ["--profile", "mamba3-dense", "--precision", "f64", "--sizes", "T9,H2,N4,P3", "--time", 0]


def test_implementations_are_timed_side_by_side():
    plugin = BUILD / "lib/libdense_plugin.so"
    printed = mambacheck("bench", "cpu", plugin, *SMALL, "--path", "recurrent,step")
    for name in ("cpu", re.escape(str(plugin))):
        rows = re.findall(rf"^  {name} +(\S+) +(\S+) +5 ", printed, re.MULTILINE)
        assert len(rows) == 2 and all(float(median) >= float(least) > 0 for median, least in rows)


def test_the_gate_is_left_out_for_an_implementation_without_one():
    plugin = BUILD / "lib/libunruly_plugin.so"
    flags = ["cpu", plugin, "--profile", "mamba2", "--path", "step", "--time", 0, "--sizes"]
    assert "2 passed" in mambacheck("bench", *flags, "H1,N4,P4")
    assert "so it is not timed" in mambacheck("bench", *flags, "H1,N4,P4,gate")


def test_a_wrong_implementation_is_not_timed():
    plugin = BUILD / "lib/libquirky_plugin.so"
    printed = mambacheck(
        "bench", plugin, *SMALL, "--path", "step", status=1, QUIRK="writes_nothing"
    )
    assert "so it is not timed" in printed and "median" not in printed
