"""The commands, given a `.task` or a `.litertlm`."""

import json
from pathlib import Path

import pytest

import unseam as api
from tests.containers import litertlm, members, model_bytes, sections, task
from tests.graphs import DYNAMIC, SHUFFLE, WHOLE, WIDE_OUTPUT

SPLIT, SOUND = model_bytes(SHUFFLE), model_bytes(WHOLE)
QUICK = ["--num_runs", 5, "--min_secs", 0, "--warmup_min_secs", 0]


@pytest.fixture
def hands(unseam):
    inner = task({"../../split.tflite": SPLIT, "geometry.binarypb": b"geometry"})
    Path("hands.task").write_bytes(task({"sound.tflite": SOUND, "inner.task": inner}, b"\0\0"))
    return "hands.task"


def test_check_has_an_entry_for_each_model(unseam, unseam_json, hands):
    Path("chat.litertlm").write_bytes(litertlm({"PREFILL_DECODE": SOUND}))
    Path("cut.task").write_bytes(Path(hands).read_bytes()[:-40])
    chat, cut, *others = unseam_json("check", ".", "-t", "gpu", status=2)["models"]
    assert "cut.task is a damaged .task container" in cut["error"]
    assert [(m["path"], m["bytes"], m["targets"]["gpu"]["outcome"]) for m in [chat, *others]] == [
        ("chat.litertlm::tf_lite_prefill_decode", len(SOUND), "whole"),
        ("hands.task::sound.tflite", len(SOUND), "whole"),
        ("hands.task::inner.task/../../split.tflite", len(SPLIT), "partial"),
    ]


def test_reports_and_baselines_point_at_the_file(unseam, hands):
    assert "run `unseam fix hands.task -t gpu`" in unseam("check", hands, "-v").stdout
    (run,) = json.loads(unseam("check", hands, "--format", "sarif").stdout)["runs"]
    assert [each["location"]["uri"][-10:] for each in run["artifacts"]] == [hands]
    assert "has changed" not in unseam("check", hands, "--format", "html").stdout
    Path("other.tflite").write_bytes(SOUND)
    for file in (hands, "other.tflite"):
        unseam("check", file, "--baseline", "base.json", "--update-baseline")
    assert "hands.task::inner.task/../../split.tflite" in Path("base.json").read_text()
    unseam("check", hands, "--baseline", "base.json")


def test_fix_writes_the_same_kind_of_file(unseam, unseam_json, hands, tmp_path):
    result = unseam_json("fix", hands, "--verify", "cpu", "--require-whole", "--report", "page")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["hands.fixed.task", hands, "page"]
    assert "fix is not drawn" not in Path("page").read_text()
    assert [each["changed"] for each in result["models"]] == [False, True]
    change = result["targets"]["gpu"]
    assert (change["before"]["outcome"], change["after"]["outcome"]) == ("partial", "whole")
    data = Path("hands.fixed.task").read_bytes()
    assert result["size_after"]["file_bytes"] == len(data)
    inner = members(members(data)["inner.task"])
    assert (members(data)["sound.tflite"], inner["geometry.binarypb"]) == (SOUND, b"geometry")
    assert result["models"][1]["size_after"]["file_bytes"] == len(inner["../../split.tflite"])
    verified = unseam_json("verify", hands, "hands.fixed.task", "--outputs-only")
    assert [each["model"] for each in verified["signatures"]] == [
        "sound.tflite",
        "inner.task/../../split.tflite",
    ]


def test_fix_takes_the_bytes_of_a_litertlm(tmp_path):
    data = litertlm({"VISION_ENCODER": SPLIT, "VISION_ADAPTER": model_bytes(WIDE_OUTPUT)})
    result = api.fix(data, output=tmp_path / "out.litertlm", verify="cpu")
    assert not any(each.opt_ins for each in result.models)  # `io` would help, and cannot be had
    before, after = (sections(each)[1] for each in (data, (tmp_path / "out.litertlm").read_bytes()))
    assert (before[0][3] != after[0][3], before[-1][3] == after[-1][3]) == (True, True)


@pytest.mark.parametrize("flag", [["--allow", "io"], ["--cut"], ["--buckets", "8"]])
def test_fix_keeps_the_way_that_a_runtime_calls_its_models(unseam, hands, flag):
    assert "the runtime that reads a .task" in unseam("fix", hands, *flag, status=2).stderr


def test_a_shape_goes_to_the_models_that_it_fits(unseam, unseam_json):
    Path("a.task").write_bytes(task({"a.tflite": SOUND, "b.tflite": model_bytes(DYNAMIC)}))
    flags = ["--allow", "static-shapes", "--verify", "none", "--shape"]
    result = unseam_json("fix", "a.task", *flags, "1,6,8")
    assert [each["changed"] for each in result["models"]] == [False, True]
    assert "does not fit" in unseam("fix", "a.task", *flags, "1,6,9", status=2).stderr


def test_verify_names_the_model_that_is_wrong_or_missing(unseam_json):
    wrong = model_bytes(WHOLE.replace("TANH", "LOGISTIC"))
    Path("a.task").write_bytes(task({"x.tflite": SOUND, "y.tflite": SOUND, "z.tflite": SOUND}))
    Path("b.task").write_bytes(task({"y.tflite": wrong, "x.tflite": SOUND}))
    first, second = unseam_json("verify", "a.task", "b.task", "--outputs-only", status=1)[
        "failures"
    ]
    assert first.startswith("y.tflite: The outputs are off")
    assert second == "The second file has no model z.tflite."


def test_bench_holds_each_model_against_its_namesake(unseam_json):
    for name in ("a.task", "b.task"):
        Path(name).write_bytes(task({"x.tflite": SOUND, "y.tflite": SPLIT}))
    result = unseam_json("bench", "a.task", "b.task", *QUICK)
    assert [(each["baseline"], each["candidate"]) for each in result["comparisons"]] == [
        (f"a.task::{name} on xnnpack", f"b.task::{name} on xnnpack")
        for name in ("x.tflite", "y.tflite")
    ]


def test_other_commands_say_who_takes_one(unseam, hands):
    assert "only check, fix, verify and bench" in unseam("arena", hands, status=2).stderr
