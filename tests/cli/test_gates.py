import json
import shutil
import tomllib

import pytest

from tests import graphs
from tests.graphs import saved

FLEX = "CUSTOM(TANH(f32[1, 4]), code='FlexErf', out=f32[1, 4])"
TWO_PARTITIONS = "TANH(CUMSUM(TANH(f32[1, 8]), 1))"  # on XNNPACK
LONGER_SHUFFLE = graphs.SHUFFLE.replace("TANH(f32[1, 4, 4, 8])", "TANH(ABS(f32[1, 4, 4, 8]))")
LONGER_SHUFFLE = LONGER_SHUFFLE.replace("ABS(y)", "ABS(TANH(y))")
GPU = ("-t", "gpu")
BASELINE = ("--baseline", "base.toml")
UPDATE = (*BASELINE, "--update-baseline")


def failed(data):
    assert data["gates"]["passed"] == (not data["gates"]["failures"])
    return [(failure["gate"], failure["target"]) for failure in data["gates"]["failures"]]


@pytest.mark.parametrize(
    ("graph", "target", "flags", "gate"),
    [
        (TWO_PARTITIONS, "xnnpack", "--fail-above-partitions 1", "partitions"),
        (TWO_PARTITIONS, "xnnpack", "--fail-above-partitions 2", None),
        (TWO_PARTITIONS, "xnnpack", "--max-partitions 1 --fail-above-partitions 1", None),
        (FLEX, "gpu", "--fail-above-partitions 5", "partitions"),  # it does not load
        (graphs.SHUFFLE, "gpu", "--fail-below-share 99%", "share"),
        (graphs.SHUFFLE, "gpu", "--fail-below-share 0.01", None),
        (graphs.WHOLE, "gpu", "--fail-below-share 100%", None),
        (graphs.WRONG_ON_GPU, "gpu", "--fail-on hazard", "hazard"),
        (graphs.WRONG_ON_GPU, "xnnpack", "--fail-on hazard,flex", None),
        (graphs.WRONG_ON_GPU, "gpu", "--require-whole", "whole"),
        (graphs.SHUFFLE, "gpu", "--require-whole", "whole"),
        (FLEX, "gpu", "--fail-on FLEX", "flex"),
    ],
)
def test_each_gate(unseam, tmp_path, graph, target, flags, gate):
    arguments = ["check", saved(tmp_path, graph), "-t", target, *flags.split(), "--format", "json"]
    result = unseam(*arguments, status=1 if gate else 0)
    assert [name for name, _ in failed(json.loads(result.stdout))] == [gate] * bool(gate)
    assert (f"unseam: {flags.lower()} is not met." in result.stderr) == bool(gate)


def test_without_a_gate_nothing_fails(unseam_json, tmp_path):
    assert unseam_json("check", saved(tmp_path, FLEX))["gates"] is None


def test_every_failed_gate_is_named(unseam, tmp_path):
    saved(tmp_path, FLEX, "flex.tflite")
    saved(tmp_path, graphs.WRONG_ON_GPU, "wrong.tflite")
    lines = unseam("check", ".", *GPU, "--fail-on", "flex,hazard", status=1).stderr.splitlines()
    assert lines[0] == "unseam: --fail-on hazard is not met."
    assert lines[1].startswith("  wrong.tflite on gpu: accepted, but computed wrongly: 1 PAD (HAZ")
    assert lines[2:] == [
        "unseam: --fail-on flex is not met.",
        "  flex.tflite: it has Flex ops: 1 FlexErf",
    ]


def test_a_model_that_cannot_be_read_does_not_pass(unseam_json, tmp_path):
    saved(tmp_path, graphs.WHOLE)
    (tmp_path / "broken.tflite").write_text("no model")
    assert not unseam_json("check", ".", "--fail-on", "hazard", status=2)["gates"]["passed"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--fail-below-share 90", "as 0.9 or 90%"),
        ("--fail-below-share nan", "as 0.9 or 90%"),
        ("--fail-above-partitions -1", "give 0 or more"),
        ("--fail-on hazards", "Did you mean hazard?"),
        ("--update-baseline", "needs --baseline"),
        ("--baseline base.toml", "--update-baseline writes it"),
        ("--baseline model.tflite --update-baseline", "not valid TOML"),
        ("--baseline out --update-baseline -o ./out", "name another"),
    ],
)
def test_bad_gates(unseam, tmp_path, flags, message):
    content = saved(tmp_path, graphs.WHOLE).read_bytes()
    assert message in unseam("check", "model.tflite", *flags.split(), status=2).stderr
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [content]


def test_fix_is_judged_by_what_it_wrote(unseam_json, tmp_path):
    gates = ("--fail-on", "hazard", "--fail-below-share", "100%", "--verify", "none")
    assert failed(unseam_json("fix", saved(tmp_path, graphs.WRONG_ON_GPU), *gates)) == []
    data = unseam_json("fix", saved(tmp_path, graphs.WITH_TAIL), *gates, status=1)
    assert failed(data) == [("share", "gpu")]
    assert data["gates"]["failures"][0]["model"] == data["outputs"][0]


@pytest.mark.parametrize(
    ("before", "after", "target", "loss"),
    [
        (graphs.WHOLE, graphs.SHUFFLE, "gpu", "ops on the CPU 0 to 4 (new: "),
        (graphs.WHOLE, graphs.WRONG_ON_GPU, "gpu", "hazards 0 to 1"),
        (graphs.WHOLE, FLEX, "gpu", "outcome whole to fails, Flex ops 0 to 1"),
        (graphs.SHUFFLE, LONGER_SHUFFLE, "gpu", "ops on the CPU 4 to 5"),
        ("CUMSUM(TANH(f32[1, 8]), 1)", TWO_PARTITIONS, "xnnpack", "partitions 1 to 2"),
        (
            "CUMSUM(ABS(TANH(f32[1, 8])), 1)",
            "CUMSUM(ABS(f32[1, 8]), 1)",
            "xnnpack",
            "compute share",
        ),
    ],
)
def test_worse_than_the_baseline(unseam, tmp_path, before, after, target, loss):
    command = ("check", saved(tmp_path, before), "-t", target)
    unseam(*command, *UPDATE)
    assert not unseam(*command, *BASELINE).stderr
    saved(tmp_path, after)
    assert loss in unseam(*command, *BASELINE, status=1).stderr
    unseam(*command, *UPDATE)
    unseam(*command, *BASELINE)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (graphs.SHUFFLE, graphs.WHOLE),
        (FLEX, graphs.SHUFFLE),
        ("TANH(f32[1, 2, 2, 2, 2])", graphs.WHOLE),
    ],
)
def test_better_than_the_baseline(unseam, tmp_path, before, after):
    unseam("check", saved(tmp_path, before), *GPU, *UPDATE)
    assert "is better" in unseam("check", saved(tmp_path, after), *GPU, *BASELINE).stderr


def test_the_baseline_is_the_same_from_any_folder_and_order(unseam, tmp_path, monkeypatch):
    (folder := tmp_path / "models").mkdir()
    odd = saved(folder, graphs.SHUFFLE, "\N{PILE OF POO} é'.tflite")
    plain = saved(folder, graphs.WHOLE, "a.tflite")
    unseam("check", odd, plain, "-t", "xnnpack,gpu", *UPDATE)
    text = (tmp_path / "base.toml").read_text(encoding="utf-8")
    assert list(tomllib.loads(text)["models"]) == ["models/a.tflite", f"models/{odd.name}"]
    assert tomllib.loads(text)["models"]["models/a.tflite"]["gpu"] == {
        **{"outcome": "whole", "partitions": 1, "cpu_ops": 0, "compute_share": 1.0},
        **{"hazards": 0, "flex_ops": 0, "codes": []},
    }
    monkeypatch.chdir(folder)
    assert not unseam("check", ".", "--baseline", "../base.toml").stderr
    unseam("check", ".", "--baseline", "../other.toml", "--update-baseline")
    assert (tmp_path / "other.toml").read_text(encoding="utf-8") == text


def test_models_and_targets_that_are_new_or_missing(unseam, tmp_path):
    first, second = (saved(tmp_path, graphs.SHUFFLE, f"{name}.tflite") for name in "ab")
    unseam("check", ".", *GPU, *UPDATE)
    assert "not checked: b.tflite" in unseam("check", first, *GPU, *BASELINE).stderr
    assert "on nnapi: not in" in unseam("check", ".", "-t", "gpu,nnapi", *BASELINE, status=1).stderr
    saved(tmp_path, graphs.WHOLE, "c.tflite")
    assert "c.tflite on gpu is new, and whole" in unseam("check", ".", *GPU, *BASELINE).stderr
    saved(tmp_path, graphs.SHUFFLE, "c.tflite")
    assert "c.tflite on gpu: not in" in unseam("check", ".", *GPU, *BASELINE, status=1).stderr

    second.unlink()
    assert "is gone: b.tflite" in unseam("check", "c.tflite", "-t", "nnapi", *UPDATE).stderr
    models = tomllib.loads((tmp_path / "base.toml").read_text())["models"]
    assert {name: list(models[name]) for name in models} == {
        "a.tflite": ["gpu"],
        "c.tflite": ["nnapi"],
    }


def test_a_model_that_was_renamed_or_moved(unseam, tmp_path):
    unseam("check", saved(tmp_path, graphs.WHOLE, "v1.tflite"), *GPU, *UPDATE)
    renamed = saved(tmp_path, graphs.SHUFFLE, "v2.tflite")
    assert "whole to partial" in unseam("check", renamed, *GPU, *BASELINE, status=1).stderr
    unseam("check", renamed, *GPU, *UPDATE)
    (tmp_path / "build").mkdir()
    shutil.move(renamed, tmp_path / "build")
    assert "with the baseline of v2.tflite" in unseam("check", "build", *GPU, *BASELINE).stderr


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format = 1", "format = 2", "line 2: format 2 needs a later Unseam"),
        ("hazards = 0", "hazard = 0", "line 9: there is no key"),
        (
            "compute_share = 1.0",
            "compute_share = 90",
            "line 8: compute_share must be a number from",
        ),
        ("cpu_ops = 0", "<<<<<<< HEAD", "line 7: not valid TOML"),
    ],
)
def test_a_damaged_baseline(unseam, tmp_path, old, new, message):
    unseam("check", saved(tmp_path, graphs.WHOLE), *GPU, *UPDATE)
    path = tmp_path / "base.toml"
    path.write_text(path.read_text().replace(old, new))
    assert f"base.toml, {message}" in unseam("check", ".", *BASELINE, status=2).stderr
