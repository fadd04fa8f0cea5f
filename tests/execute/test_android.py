"""`bench` and `check --live` with `--adb`, against a stand-in."""

import json
import shutil

import pytest
from click.testing import CliRunner

import unseam
from tests.execute.phone import CLASSIC, CURRENT, StandIn
from tests.graphs import saved
from tests.logs import samples
from unseam.cli import main
from unseam.ir import Signature
from unseam.ir.text import parse
from unseam.tflite import write_model

pytestmark = pytest.mark.skipif(not shutil.which("timeout"), reason="needs a shell like Android's")

WHOLE = (
    "Replacing 1 out of 1 node(s) with delegate ({}) node, yielding 1 partitions for subgraph 0."
)


@pytest.fixture
def phone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made = StandIn(tmp_path / "phone", monkeypatch)
    yield made
    assert made.is_clean


def command(*words, status=0):
    done = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done


def test_two_files_take_turns_with_the_delegate_on_and_off(phone, tmp_path):
    quicker = parse("RELU(f32[4])")
    quicker.graphs[0].outputs[0].name = "quicker"
    files = saved(tmp_path, "RELU(f32[4])", "a.tflite"), saved(tmp_path, quicker, "b.tflite")
    phone.prints("gpu", WHOLE.format("LITERT_CL"))
    tool = phone.tool(CURRENT)
    tool.with_name("libLiteRtClGlAccelerator.so").touch()
    flags = "--use_gpu", "--gpu-fp32", "--require_full_delegation", "--format=json"
    done = command("bench", *files, "--adb", "R58 M", "--benchmark-model", tool, *flags)
    result = json.loads(done.stdout)
    assert [each["latency"]["p50_ms"] for each in result["measurements"]] == [8, 2, 4, 1]
    assert [round(each["ratio"], 3) for each in result["comparisons"]] == [0.25, 0.5, 0.25, 0.5]
    assert {each["verdict"] for each in result["comparisons"]} == {"faster"}
    cold = result["measurements"][1]["cold_start"]
    assert (cold["compile_ms"], cold["first_call_ms"], cold["peak_memory_bytes"]) == (
        41.5,
        9,
        3 << 20,
    )
    turns = phone.lines("turns")
    assert turns[:8] == [*turns[:4], *reversed(turns[:4])]
    assert len(set(turns[:4])) == 4
    assert (result["machine"], phone.lines("serial")) == ("Stand-in 7", ["R58 M"])
    assert "libLiteRtClGlAccelerator.so" in phone.lines("files")


def test_every_word_reaches_the_tool_as_it_is(phone, tmp_path):
    model, key = parse("RELU(f32[-1, 4])"), "a b'; touch ../x; $(touch ../y) \"*"
    graph = model.graphs[0]
    model.signatures = [Signature(key, graph, [("in put", *graph.inputs)], [("y", *graph.outputs)])]
    write_model(model, path := tmp_path / "it's $HOME.tflite")
    result = unseam.bench(
        path,
        backends="gpu",
        options={"precision": "fp32"},
        shapes={"": [3, 4]},
        compare=False,
        adb=True,
        benchmark_model=phone.tool(CLASSIC),
    )
    assert result.measurements[0].label.endswith("on gpu-classic")
    assert "Stand-in 7" in result.to_html()
    assert {
        f"--signature_to_run_for={key}",
        "--input_layer=in put",
        "--input_layer_shape=3,4",
        "--gpu_precision_loss_allowed=false",
    } <= set(phone.lines("arguments"))


def test_a_delegate_that_fails_gives_no_time(phone, tmp_path):
    phone.prints("gpu", WHOLE.format("TfLiteGpuDelegateV2") + "\nTfLiteGpuDelegate Invoke: lost")
    words = saved(tmp_path, "RELU(f32[4])"), "--adb", "--benchmark-model", phone.tool(CLASSIC)
    text = command("bench", *words, "--use_gpu", "--require_full_delegation", status=1).stdout
    assert "on gpu-classic failed: TfLiteGpuDelegate Invoke: lost" in text
    assert "faster" not in text


def live(phone, model, targets, *flags, status=0):
    words = "--live", "--adb", "--benchmark-model", phone.tool(CURRENT), "-t", targets, *flags
    return command("check", model, *words, status=status).stdout


def test_check_sets_the_phone_against_the_prediction(phone, tmp_path):
    phone.prints("gpu", samples.GPU)
    text = live(phone, saved(tmp_path, samples.shuffle()), "gpu,nnapi", "--verbose")
    assert "The real delegate on Stand-in 7 agrees." in text
    assert "It refused #2 TRANSPOSE: Permutation of rank 5" in text
    assert "A call took 2.0 ms (measured)." in text
    assert "Not checked live: bench mark has no nnapi, only xnnpack, gpu." in text


def test_a_crash_on_the_phone_fails_a_gate(phone, tmp_path):
    phone.prints("gpu", WHOLE.format("LITERT_CL"), then="kill -KILL $$")
    text = live(phone, saved(tmp_path, "RELU(f32[4])"), "gpu", "--require-whole", status=1)
    assert "but it fails: benchmark_model ended with status 137" in text
    assert "Stand-in 7 disagrees" in text


def test_silence_is_not_agreement(phone, tmp_path):
    assert "did not say what gpu took" in live(phone, saved(tmp_path, "RELU(f32[4])"), "gpu")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("bench m.tflite --adb", "--adb needs --benchmark-model"),
        ("bench m.tflite --benchmark-model TOOL", "needs --adb"),
        ("bench m.tflite --adb n.tflite --benchmark-model TOOL", "for a serial number"),
        ("bench m.tflite --adb --benchmark-model none", "there is no file none"),
        ("bench m.tflite --adb --benchmark-model m.tflite", "does not run on Stand-in 7"),
        ("bench m.tflite --adb --benchmark-model TOOL --profile", "does not work with --adb"),
        ("bench m.tflite --adb --benchmark-model TOOL --on nnapi", "has no nnapi"),
        ("bench m.tflite --adb --benchmark-model TOOL --run_delay 1", "no flag --run_delay"),
        ("check m.tflite --adb --benchmark-model TOOL", "--adb needs --live"),
    ],
)
def test_a_line_that_cannot_work(phone, tmp_path, line, cause):
    saved(tmp_path, "RELU(f32[4])", "m.tflite")
    words = (phone.tool(CURRENT) if word == "TOOL" else word for word in line.split())
    assert cause in command(*words, status=2).stderr


def test_no_phone_and_no_adb(phone, tmp_path, monkeypatch):
    words = "bench", saved(tmp_path, "RELU(f32[4])"), "--adb", "--benchmark-model", phone.tool("")
    (phone.folder / "unplugged").touch()
    assert "no devices/emulators found" in command(*words, status=2).stderr
    monkeypatch.setenv("PATH", str(phone.folder / "tmp"))
    assert "adb is not on the PATH" in command(*words, status=2).stderr
