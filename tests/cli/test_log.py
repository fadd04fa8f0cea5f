"""`check --log`, on written logs and on those that LiteRT prints."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests import graphs
from tests.graphs import saved
from tests.logs import samples
from tests.logs.samples import BENCHMARK, EDGE_TPU, GPU
from tests.tools import PYTHONS


@pytest.fixture
def logged(unseam_json, tmp_path):
    """The report on a model, by default the one that the sample logs are of."""

    def run(log, *flags, graph=None, encoding="utf-8"):
        saved(tmp_path, graph or samples.shuffle(), "shuffle.tflite")
        (tmp_path / "log.txt").write_text(log, encoding=encoding)
        return unseam_json("check", "shuffle.tflite", "--log", "log.txt", *flags)["models"][0]

    return run


def indexes(item):
    return [op["index"] for op in item["ops"]]


def disagreements(report):
    said = report["log"]["delegations"] + report["log"]["timings"]
    return [line for each in said for line in each["disagreements"]]


def test_a_log_chooses_the_target_and_is_tied_to_ops(logged, unseam):
    report = logged(BENCHMARK * 2, encoding="utf-16")
    assert list(report["targets"]) == ["gpu"]
    gpu, xnnpack = report["log"]["delegations"]
    assert (gpu["target"], gpu["repeats"], gpu["partitions"]) == ("gpu", 2, 1)
    assert list(map(indexes, gpu["refusals"])) == [[1, 3], [2]]
    assert (xnnpack["after"], xnnpack["target"]) == ("gpu", None)
    timing = report["log"]["timings"][0]
    assert list(map(indexes, timing["profile"])) == [[0], [1], [2], [3], [4, 5]]
    assert (disagreements(report), report["log"]["notes"]) == ([], [])
    text = unseam("check", "shuffle.tflite", "--log", "log.txt").stdout
    assert "line 5: gpu took 2 of 6 ops, in 1 partition (2 times)" in text
    assert "refused #2 TRANSPOSE: Permutation of rank 5" in text
    assert "1.250 ms      26%  CPU       #2 TRANSPOSE" in text


def test_a_device_that_refuses_other_ops(logged):
    log = GPU.replace("TRANSPOSE:", "ABS:").replace("2 op", "1 op").replace("ng 4 op", "ng 5 op")
    assert disagreements(logged(log.partition("Replacing")[0])) == [
        "predicted 2 ops delegated, but the device delegated 1",
        "the device refused #4 ABS, predicted to be acceptable",
        "the device did not refuse #2 TRANSPOSE, predicted to be refused",
    ]


def test_a_cut_list_of_refusals_is_not_taken_for_whole(logged):
    assert disagreements(logged(GPU.partition("TRANSPOSE")[0])) == []


def test_a_profile_shows_where_ops_ran(logged):
    rows = [samples.row("LITERT_CL", 1, "[block/layer_0]:6"), *samples.ROWS[1:4]]
    rows += [samples.row("ABS", 1, "[block/layer_4]:4")]
    assert disagreements(logged(samples.table("Run Order", *rows))) == [
        "#4 ABS ran on the CPU, predicted to be delegated",
        "#0 TANH ran on the delegate, predicted to stay on the CPU",
    ]


def test_a_failure_on_the_device(logged):
    report = logged("ERROR: TfLiteGpuDelegate Init: no kernel for this\n", graph=graphs.WHOLE)
    assert disagreements(report) == ["predicted that the model loads, but the delegate failed"]


def test_the_edge_tpu_s_table_is_compared_by_type(logged):
    report = logged(EDGE_TPU)
    assert list(report["targets"]) == ["edgetpu"]
    assert "predicted 0 TANH delegated, but there are 1" in disagreements(report)


def test_which_prediction_a_log_is_set_against(logged, tmp_path):
    (tmp_path / "mine.toml").write_text('format = 1\nextends = "gpu"')
    for targets, expected in {
        "gpu-classic,gpu": "gpu",
        "gpu-classic": "gpu-classic",
        "xnnpack,mine.toml": "mine",
        "xnnpack": None,
    }.items():
        log = logged(GPU, "-t", targets)["log"]
        assert log["delegations"][0]["target"] == expected
    assert log["notes"] == ["Add -t gpu to compare the log with a prediction."]


@pytest.mark.parametrize(
    ("log", "note"),
    [
        (BENCHMARK, "The log is of another model: line 5 is about a graph of 6 ops"),
        (samples.table("Run Order", *samples.ROWS), "The log is of another model: line 3 times"),
        ("Graph: [other.tflite]\nInference (avg): 20", "The log is of another model: the run"),
        ("Created TensorFlow Lite delegate for NNAPI.", "The log has nothing of use: it starts"),
        ("hello\n\0\1", "The log has nothing of use"),
        ("", "The log has nothing of use"),
    ],
    ids=range(6),
)
def test_a_log_of_no_use_says_so(logged, log, note):
    report = logged(log, graph=graphs.WHOLE)["log"]
    assert (report["delegations"], report["timings"]) == ([], [])
    assert report["notes"][0].startswith(note)


def test_other_models_in_the_same_log_are_left_out(logged):
    other = "Replacing 90 out of 90 node(s) with delegate (LITERT_CL) node, yielding 1 partitions\n"
    log = logged(other + GPU)["log"]
    assert [each["total_ops"] for each in log["delegations"]] == [6, 5]
    assert log["notes"][0].startswith("Parts of the log are of another model")


def test_a_run_that_could_be_of_any_model_counts_only_where_there_is_no_other(logged):
    whole = "Flatbuffer model initialized\nInitializing WebGPU-based API from graph.\n"
    alone, among = (logged(log, graph=graphs.WHOLE)["log"] for log in (whole, GPU + whole))
    assert (len(alone["delegations"]), len(among["delegations"])) == (1, 0)
    assert alone["notes"][-1].endswith("taken to be of this one.")
    assert among["notes"][-1].endswith("left out.")


def test_a_log_is_an_input(logged, unseam):
    logged(GPU)
    assert "cannot read" in unseam("check", "shuffle.tflite", "--log", "none", status=2).stderr
    flags = "--log", "log.txt", "-o", "log.txt"
    assert "never overwritten" in unseam("check", "shuffle.tflite", *flags, status=2).stderr


def printed(program, model):
    """All that LiteRT prints while a program runs."""
    return subprocess.run(
        [sys.executable, "-c", f"import sys\n{program}", model],
        cwd=Path(__file__).parents[2],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=True,
    ).stdout


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("graph", "outcome"), [(graphs.SHUFFLE, "partial"), (graphs.WHOLE, "whole")]
)
def test_the_real_gpu_s_log(logged, tmp_path, graph, outcome):
    program = "from unseam.execute import stock\nstock.gpu(sys.argv[1], True, None, [])"
    report = logged(printed(program, saved(tmp_path, graph)), graph=graph)
    (gpu,) = report["log"]["delegations"]
    assert (gpu["target"], gpu["outcome"], gpu["disagreements"]) == ("gpu", outcome, [])
    refused = {index for each in gpu["refusals"] for index in indexes(each)}
    assert refused == ({1, 2, 3} if outcome == "partial" else set())


def test_the_real_profiler_s_table(logged, tmp_path):
    program = """
import ctypes, numpy, pathlib
sys.path.append("benchmarks")
from kernel_profile import _call, _get, _load
model, run = _load(pathlib.Path(sys.argv[1]), [numpy.ones((1, 8), "float32")], True)
profiler, table = _get("CompiledModelGetProfiler", model), ctypes.c_char_p()
_call("StartProfiler", profiler)
run()
_call("GetProfileSummary", profiler, model, ctypes.byref(table))
print(table.value.decode())"""
    graph = "LOG_SOFTMAX(TANH(FULLY_CONNECTED(f32[1, 8], const(f32[4, 8]))))"
    report = logged(printed(program, saved(tmp_path, graph)), graph=graph)
    (timing,) = report["log"]["timings"]
    tied = [(time["kind"], indexes(time)) for time in timing["profile"] if time["ops"]]
    assert tied == [("kernel", [0]), ("kernel", [1]), ("op", [2])]
    assert (timing["target"], timing["disagreements"]) == ("xnnpack", [])


def took_all(delegate, ops=2):
    return f"Replacing {ops} out of {ops} node(s) with delegate ({delegate}) node, yielding 1 p\n"


TWO_OPS = "TANH(ABS(f32[1, 4]))"
COMPILER = "Edge TPU Compiler version 16.0.384591198\n"
NO_KERNEL = "Failed to create litert::ml_drift::DelegateKernelLiteRt: INTERNAL: no kernel"
RESTORED = "Restored original execution plan after delegate application failure.\n"


@pytest.mark.parametrize(
    ("log", "target", "cause"),
    [
        (took_all("LITERT_CL") + "Node number 2 (LITERT_CL) failed to prepare.", "gpu", "Node"),
        (took_all("LITERT_METAL") + f"{NO_KERNEL}\n{RESTORED}", "gpu", NO_KERNEL),
        (took_all("LITERT_CL") + "Inference (avg): 9\nBenchmarking failed.", "gpu", "Benchmarking"),
        (took_all("LITERT_CL") + "Segmentation fault ", "gpu", "Segmentation fault"),
        (took_all("TfLiteGpuDelegateV2") + "TfLiteGpuDelegate Invoke: lost", "gpu-classic", "lost"),
        (
            took_all("TfLiteXNNPackDelegate") + "Node number 0 (ABS) failed to invoke",
            "xnnpack",
            "ABS",
        ),
        (COMPILER + "Internal compiler error. Aborting!", "edgetpu", "Internal compiler error"),
        (COMPILER + RESTORED + "Compilation failed: large tensors", "edgetpu", "large tensors"),
        (COMPILER + "Didn't find op for builtin opcode 'ABS' version '5'", "edgetpu", "'ABS'"),
    ],
    ids=range(9),
)
def test_a_failed_run_shows_its_cause_and_never_agrees(logged, unseam, log, target, cause):
    report = logged(log, graph=TWO_OPS)
    (said,) = report["log"]["delegations"]
    assert (list(report["targets"]), said["outcome"]) == ([target], "fails")
    assert cause in said["failure"]
    assert "agrees" not in unseam("check", "shuffle.tflite", "--log", "log.txt").stdout


def test_a_failure_after_the_last_delegate_counts_against_the_first(logged, unseam):
    gpu, _ = logged(GPU + "Benchmarking failed.")["log"]["delegations"]
    assert (gpu["run_failed"], gpu["disagreements"]) == (True, [])
    text = unseam("check", "shuffle.tflite", "--log", "log.txt").stdout
    assert "as predicted for gpu, but the run failed" in text
    assert "agrees" not in text


def test_a_fall_back_to_opengl(logged, unseam):
    log = took_all("TfLiteGpuDelegateV2") + "No selector for abs\nFalling back to OpenGL"
    (said,) = logged(log, "-t", "gpu-classic", graph=TWO_OPS)["log"]["delegations"]
    assert (said["delegate"], said["fallback"]) == ("gpu-classic-gl", "No selector for abs")
    assert said["disagreements"] == [
        "it ran on OpenGL, whose prediction is that of -t gpu-classic-gl"
    ]
    text = unseam("check", "shuffle.tflite", "--log", "log.txt").stdout
    assert "fell back to OpenGL: No selector for abs" in text
    assert "agrees" not in text


PLUGIN = (
    "[qnn_manager.cc:1] Loaded\nPartitioned subgraph<0>, selected 2 ops, from a total of 2 ops."
    " resulted in 1 partitions.\n"
)


@pytest.mark.parametrize(
    "log",
    [
        took_all("TfLiteQnnDelegate"),
        took_all("DispatchDelegate", 1),
        PLUGIN + took_all("DispatchDelegate", 1),
    ],
    ids=range(3),
)
def test_an_npu_s_lines_are_of_the_model_that_was_compiled(logged, log):
    report = logged(log, "-t", "qualcomm", graph=TWO_OPS)["log"]
    (said,) = report["delegations"]
    assert (said["target"], said["delegated_ops"], said["disagreements"]) == ("qualcomm", 2, [])
    assert not any("another model" in note for note in report["notes"])


@pytest.mark.vela
def test_vela_s_real_log(logged, tmp_path):
    graph = "SIN(DEQUANTIZE(RELU(ADD(i8[1, 4, 4, 8](0.1), i8[1, 4, 4, 8](0.1)))))"
    command = [PYTHONS["vela"], "-c", "from ethosu.vela.vela import main; main()"]
    command += [saved(tmp_path, graph, "shuffle.tflite"), "--accelerator-config=ethos-u85-256"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    (said,) = logged(log, graph=graph)["log"]["delegations"]
    assert (said["target"], said["delegated_ops"], said["disagreements"]) == ("ethos-u85", 2, [])
    assert {each["type"] for each in said["refusals"]} == {"DEQUANTIZE", "SIN"}


def test_the_real_benchmark_tool_s_time(logged, tmp_path):
    program = """
from ai_edge_litert.tools.benchmark_litert_model import main
sys.argv[1:] = ["--model", sys.argv[1], "--num_runs=2"]
main()"""
    graph = "TANH(f32[512, 512])"
    log = printed(program, saved(tmp_path, graph))
    (timing,) = logged(log, graph=graph)["log"]["timings"]
    assert f" {timing['inference_ms']:.2f} ms (2 runs)" in log.partition("Inference (avg)")[2]
