import json

import ml_dtypes
import model
import numpy as np
import ports
import pytest
import survey
from conftest import mambacheck


@pytest.fixture
def diagnose(save):
    """Returns the diagnosis of a port, whose "out" a function may then spoil."""

    def run(ways, op="scan", R=None, precision="f32", claimed=None, spoil=None, given=(), **sizes):
        inputs = ports.inputs(np.random.default_rng(3), op, R, **sizes) | dict(given)
        tensors = ports.Port(ways, precision).record(inputs)
        if spoil:
            spoil(tensors["out"])
        file = save(tensors, {"profile": "mamba3", "precision": claimed or precision})
        return mambacheck("verify", file, status=1).partition("FAIL. ")[2]

    return run


def headline(printed):
    assert printed.startswith("Matches if: "), printed
    return printed.removeprefix("Matches if: ").partition("\n")[0].split("; ")


@pytest.mark.parametrize("R", [None, 2], ids=["SISO", "MIMO"])
def test_the_ports_model_is_right_when_it_differs_in_nothing(save, R):
    for op in ("scan", "layer"):
        for precision in ("f32", "bf16"):
            tensors = ports.Port({}, precision).record(
                ports.inputs(np.random.default_rng(0), op, R)
            )
            file = save(tensors, {"profile": "mamba3", "precision": precision})
            assert "FAIL" not in mambacheck("verify", file)


def test_each_difference_is_named_rightly(diagnose):
    for point, options in ports.catalogue("layer", mimo=True).items():
        for way, words in options.items():
            (named,) = headline(diagnose({point: way}, "layer", 2, T=8))
            assert words in named


def test_two_differences_that_hide_each_other(save):
    tensors, metadata, words = survey.random_port(1000, "f32")
    assert words == ["before BCNorm", "L2 norm"]
    assert survey.grade(mambacheck("verify", save(tensors, metadata), status=1), words) == "exact"


@pytest.mark.parametrize("precision", ["f32", "bf16"])
@pytest.mark.parametrize("seed", range(8))
def test_several_differences_at_once(save, precision, seed):
    tensors, metadata, words = survey.random_port(seed, precision)
    printed = mambacheck("verify", save(tensors, metadata), status=1)
    assert survey.grade(printed, words) in ("exact", "true, but fewer or in doubt"), printed


@pytest.mark.parametrize(
    ("ways", "expected"),
    [
        (
            {"lost tap": range(64, 200, 64)},
            "the second tap (the last B and x) is dropped every 64 tokens",
        ),
        ({"lost h": [13]}, "the state h is dropped at token 13"),
        ({"lost h": [2], "lost tap": [2]}, "is dropped at token 2"),
        ({"lost angle": range(100, 200)}, "the summed angle is dropped at every token from 100 on"),
    ],
)
def test_state_that_is_lost_on_the_way(diagnose, ways, expected):
    named = headline(diagnose(ways | {"sign": "reversed", "skip": "none"}, T=150))
    assert named[:2] == ["rotation the other way", "no skip"] and len(named) == 3
    assert expected in named[2]


@pytest.mark.parametrize(
    ("zeroed", "expected"),
    [
        (["K"], "the second tap"),
        (["Angle"], "the summed angle"),
        (["K", "SSM", "Angle"], "the whole state"),
    ],
)
def test_state_that_is_dropped_at_a_resume(save, zeroed, expected):
    inputs = model.scan_inputs(rank=2, lengths=[9, 0, 14], resumed=True)
    lost = {f"Input_{name}_State": 0 * inputs[f"Input_{name}_State"] for name in zeroed}
    file = save(inputs | {"out": model.scan(inputs | lost)["out"].astype(np.float32)}, model.SCAN)
    (named,) = headline(mambacheck("verify", file, status=1).partition("FAIL. ")[2])
    assert named.startswith(expected) and named.endswith("dropped at the resume")


def test_a_final_state_in_another_order(save):
    tensors = model.recording()
    state = tensors["Final_SSM_State"]
    tensors["Final_SSM_State"] = state.swapaxes(2, 3).reshape(state.shape)
    printed = mambacheck("verify", save(tensors, model.SCAN), status=1)
    assert "Matches if: the SSM state is [N,P]\n" in printed


def test_a_lower_precision_than_declared(diagnose):
    named = headline(diagnose({"angle": "raw"}, "layer", precision="bf16", claimed="f32"))
    assert named == ["angle without pi*tanh", "the precision is bf16, not f32 (--precision bf16)"]
    narrow = {"round state": lambda h: h.astype(ml_dtypes.bfloat16).astype(np.float32)}
    assert "bf16" in headline(diagnose(narrow))[0]


def test_says_what_a_case_cannot_decide(diagnose):
    ones = {name: np.ones(16) for name in ("B_norm.weight", "C_norm.weight")}
    printed = diagnose({"A": "softplus"}, "layer", given=ones)
    assert "BCNorm has no weight" in printed.partition("cannot decide whether also: ")[2]
    # All pairs turn, so the two ways to split them are one.
    assert "cannot tell" in diagnose({"share": "tiled", "pairs": "within"})


def test_a_match_must_hold_to_the_end(diagnose):
    def spoil(out):
        out[1, 128:, 2] *= 1.01

    printed = diagnose({"taps": "swapped"}, spoil=spoil, T=140)
    assert printed.startswith("Nothing known fits all of it. It comes closest if: taps swapped")
    assert "out[b=1, T=128, H=2, P=0]: token 128, the first after a chunk edge" in printed
    assert "only where b = 1 (of 2) and T = 128-139 (of 140) and H = 2 (of 4)" in printed


@pytest.mark.parametrize(
    ("where", "factor", "expected"),
    [
        (np.s_[:], 1.001, "all of out is 1.001 times what it should be"),
        (np.s_[0, 13, 1, 4], 1.001, "token 13, which is at no usual chunk edge"),
        (np.s_[:, -1], 0, "wrong elements are 0"),
        (np.s_[..., 7], np.nan, "only where P = 7 (of 8)"),
    ],
)
def test_an_unknown_fault_is_located_and_not_explained_away(diagnose, where, factor, expected):
    def spoil(out):
        out[where] *= factor

    printed = diagnose({}, spoil=spoil)
    assert printed.startswith("Nothing known fits.\n") and expected in printed


def test_the_report_has_the_diagnosis_as_data(save, tmp_path):
    tensors = ports.Port({"groups": "cyclic"}).record(
        ports.inputs(np.random.default_rng(0), "scan", 2)
    )
    mambacheck("verify", save(tensors, model.SCAN), "--json", tmp_path / "report.json", status=1)
    text = json.dumps(json.loads((tmp_path / "report.json").read_text()))
    assert '"matches": true' in text and '"topic": "the group mapping"' in text


@pytest.mark.parametrize(
    ("mutant", "expected"),
    [
        ("rotation_reversed", "rotation the other way\n"),
        ("write_dropped_at_resume", "the second tap (the last B and x) is dropped at the resume"),
    ],
)
def test_check_explains_each_path(mutant, expected):
    flags = ["--profile", "mamba3-dense", "--op", "scan", "--precision", "f32"]
    printed = mambacheck("check", f"mutant:{mutant}", *flags, "--property", "streaming", status=1)
    for path in ("recurrent", "parallel"):
        assert f"mamba3-dense scan, {path}: FAIL. Matches if: {expected}" in printed
    case = printed.partition("found on ")[2].split()[0]
    mambacheck("check", f"mutant:{mutant}", "--case", case, status=1)
