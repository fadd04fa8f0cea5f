import subprocess
import sys

import pytest

from tests import graphs
from tests.graphs import saved
from unseam.ir.text import parse


def gpu_report(unseam_json, path, *flags):
    return unseam_json("check", path, "-t", "gpu", *flags)["models"][0]["targets"]["gpu"]


def test_json_keeps_its_contract(unseam_json, tmp_path):
    report = gpu_report(unseam_json, saved(tmp_path, graphs.SHUFFLE))
    assert (report["outcome"], report["partitions"]) == ("partial", 1)
    assert report["compute_share"] == pytest.approx(0.5)  # 2 of the 4 ops that touch each element
    assert [(op["subgraph"], op["index"], op["type"], op["placement"]) for op in report["ops"]] == [
        (0, 0, "TANH", "stranded"),
        (0, 1, "RESHAPE", "refused"),
        (0, 2, "TRANSPOSE", "refused"),
        (0, 3, "RESHAPE", "refused"),
        (0, 4, "ABS", "delegated"),
        (0, 5, "LOGISTIC", "delegated"),
    ]
    (finding,) = report["ops"][2]["findings"]
    assert (finding["code"], finding["message"]) == ("RANK001", "rank 5, limit 4")
    assert [(each["index"], each["partitions"]) for each in report["subgraphs"]] == [(0, 1)]
    (seam,) = report["seams"]
    assert (seam["after"]["index"], seam["to_delegate"], seam["bytes"]) == (3, True, 4 * 128)


def test_text_answers_the_three_questions_first(unseam, tmp_path):
    saved(tmp_path, graphs.SHUFFLE, "my model.tflite")
    lines = unseam("check", "my model.tflite", "-t", "gpu").stdout.splitlines()
    assert lines[0].endswith("1 partition, 2 of 6 ops, 50% of the compute")
    assert lines[2] == "  3 ops refused, which strands 1 more on the CPU"
    assert "#1 RESHAPE, #2 TRANSPOSE, #3 RESHAPE" in lines[5]
    assert lines[-1] == "All 3 are fixable: run `unseam fix 'my model.tflite' -t gpu`."


@pytest.mark.parametrize(("cap", "partitions"), [(2, 2), (0, 2), (1, 1)])
def test_max_partitions(unseam_json, tmp_path, cap, partitions):
    path = saved(tmp_path, graphs.SHUFFLE)
    assert gpu_report(unseam_json, path, "--max-partitions", cap)["partitions"] == partitions


def test_every_reason_is_given(unseam_json, tmp_path):
    path = saved(tmp_path, "LOG_SOFTMAX(f32[1, 2, 2, 2, 4])")
    (op,) = gpu_report(unseam_json, path)["ops"]
    assert {finding["code"] for finding in op["findings"]} == {"OP001", "RANK001"}


def test_a_hazard_is_loud_and_only_a_gate_fails(unseam, unseam_json, tmp_path):
    path = saved(tmp_path, graphs.WRONG_ON_GPU)
    report = gpu_report(unseam_json, path)
    assert (report["outcome"], report["hazards"]) == ("whole", 1)
    assert "WRONG ANSWERS" in unseam("check", path, "-t", "gpu").stdout
    unseam("check", path, "-t", "gpu", "--require-whole", status=1)
    unseam("check", path, "-t", "xnnpack", "--require-whole")


def test_an_unknown_custom_op_fails_to_load_and_is_not_fixable(unseam_json, tmp_path):
    path = saved(tmp_path, "CUSTOM(f32[1, 4], code='Mine', out=f32[1, 4])")
    report = gpu_report(unseam_json, path)
    assert (report["outcome"], report["ops"][0]["type"]) == ("fails", "Mine")
    assert [reason["fixable"] for reason in report["reasons"]] == [False, False]


@pytest.mark.parametrize(("name", "kind"), [("FlexErf", "lowerable"), ("FlexQr", "needed")])
def test_whether_tensorflow_is_really_needed(unseam, unseam_json, tmp_path, name, kind):
    path = saved(tmp_path, f"CUSTOM(f32[1, 4], code='{name}', out=f32[1, 4])")
    flex = unseam_json("check", path)["models"][0]["flex"]
    assert {key: len(ops) for key, ops in flex.items() if ops} == {kind: 1}
    assert ("must ship" in unseam("check", path).stdout) == (kind == "needed")


def test_try_fixes_shows_what_fix_reaches_and_writes_nothing(unseam_json, tmp_path):
    path = saved(tmp_path, graphs.SHUFFLE)
    assert (
        gpu_report(unseam_json, path, "--try-fixes")["after_fix"]["summary"]["outcome"] == "whole"
    )
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("target", ["xnnpack", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_live_agrees(unseam, tmp_path, target):
    text = unseam("check", saved(tmp_path, graphs.WIDE_OUTPUT), "-t", target, "--live").stdout
    assert "agrees" in text
    assert "disagrees" not in text


def test_live_shows_a_disagreement(unseam, tmp_path, monkeypatch):
    monkeypatch.setattr("unseam.targets.Target.findings", lambda *_: [])
    path = saved(tmp_path, "ATAN2(f32[4], f32[4])")
    assert "the delegate left 1 ATAN2" in unseam("check", path, "-t", "xnnpack", "--live").stdout


def test_several_models_and_both_targets_by_default(unseam_json, tmp_path):
    paths = [saved(tmp_path, graphs.WHOLE, "a.tflite"), saved(tmp_path, graphs.SHUFFLE, "b.tflite")]
    models = unseam_json("check", *paths)["models"]
    assert [(m["path"], list(m["targets"])) for m in models] == [
        (str(path), ["gpu", "xnnpack"]) for path in paths
    ]


def test_names_from_a_model_stay_text(unseam, tmp_path):
    model = parse("CUSTOM(f32[1, 4], code='a\\x1b[2Jb\\n', out=f32[1, 4])")
    model.graphs[0].outputs[0].name = "layer\x1b]0x\x07\u202e/[bold]"
    for command in ("check", "fix"):
        text = unseam(command, saved(tmp_path, model), "-t", "xnnpack", "-v").stdout
        assert "a\\x1b[2Jb\\n" in text
        assert "[bold]" in text
        assert all(char.isprintable() or char == "\n" for char in text)


def test_report_to_a_file(unseam, tmp_path):
    path = saved(tmp_path, graphs.WHOLE)
    assert unseam("check", path, "-o", "report.txt").stdout == ""
    assert "whole" in (tmp_path / "report.txt").read_text()
    assert "never overwritten" in unseam("check", path, "-o", path, status=2).stderr


def test_check_loads_no_native_runtime(tmp_path):
    program = (
        "import sys; sys.addaudithook(lambda event, _: event == 'subprocess.Popen' and 1 / 0)\n"
        "from unseam.cli import main\n"
        "main(['check', sys.argv[1]], standalone_mode=False)\n"
        "assert not [name for name in sys.modules if 'litert' in name.split('.')[0]]"
    )
    subprocess.run([sys.executable, "-c", program, saved(tmp_path, graphs.SHUFFLE)], check=True)


@pytest.mark.parametrize("command", ["check", "fix"])
@pytest.mark.parametrize(
    ("graph", "is_split"),
    [("RELU(f32[4])", False), ("CAST(RELU(f32[4]), out_data_type=f64)", True)],
)
def test_a_split_model_needs_the_cpu_in_the_app(unseam, tmp_path, command, graph, is_split):
    flags = ["--verify", "none"] * (command == "fix")
    text = unseam(command, saved(tmp_path, graph), "-t", "gpu", *flags).stdout
    assert ("must ask for the CPU too" in text) == is_split
