"""Real runs. They assert on what ran where, and never on how long it took."""

import json
import os
import subprocess
import sys
from itertools import groupby, pairwise

import numpy as np
import psutil
import pytest
from click.testing import CliRunner

import unseam
from tests import graphs
from tests.execute.conftest import tiny_delegate  # noqa: F401 - a fixture
from tests.graphs import saved
from unseam.api.bench import not_whole
from unseam.benchmark import machine
from unseam.benchmark.case import Feed, read_case
from unseam.benchmark.runners import Launch
from unseam.benchmark.trace import Timeline
from unseam.cli import main
from unseam.execute import bench_jobs
from unseam.execute.process import ChildProcess
from unseam.execute.timer import Pace
from unseam.ir import Signature
from unseam.ir.text import parse
from unseam.report.bench_text import bench_text
from unseam.runtime.events import Span
from unseam.tflite import write_model

QUICK = {"runs": 6, "min_seconds": 0, "warmup_seconds": 0}
# XNNPACK leaves CUMSUM to LiteRT, so it has partitions of 1, 3 and 2 ops.
THREE_PARTITIONS = """
    x = CUMSUM(ABS(f32[1, 4, 4, 8]), [1])
    y = CUMSUM(TANH(LOGISTIC(NEG(x))), [2])
    SQUARE(RELU(y))
"""
can_pin = pytest.mark.skipif(sys.platform == "darwin", reason="macOS has no pinning")


def slices_by_track(events):
    """After checking what the Trace Event Format asks of them."""
    names = {(e["pid"], e["tid"], e["name"]): e["args"]["name"] for e in events if e["ph"] == "M"}
    processes = {pid: name for (pid, _, kind), name in names.items() if kind == "process_name"}
    slices = sorted((e for e in events if e["ph"] != "M"), key=lambda e: (e["tid"], e["ts"]))
    tracks = {}
    for (pid, tid), group in groupby(slices, lambda e: (e["pid"], e["tid"])):
        track = list(group)
        assert all(e["ph"] == "X" and e["ts"] >= 0 and e["dur"] >= 0 for e in track)
        assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in pairwise(track))
        tracks[processes[pid], names[pid, tid, "thread_name"]] = [e["name"] for e in track]
    return tracks


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench")
    model = saved(folder, THREE_PARTITIONS)
    return unseam.bench(model, profile=True, sweep=True, load=1, trace=folder / "t.json", **QUICK)


def test_a_lone_model_is_held_against_its_delegate_off(everything):
    off, on = everything.measurements
    assert [(m.label, m.runtime, m.is_delegated) for m in (off, on)] == [
        ("builtin", "litert", False),
        ("xnnpack", "litert", True),
    ]
    assert on.placement == "XNNPACK took 6 of 8 ops, in 3 partitions"
    assert not_whole(everything, ()) == [f"{on.model} on xnnpack"]
    (comparison,) = everything.comparisons
    assert (comparison.baseline, comparison.candidate) == ("builtin", "xnnpack")
    assert comparison.low <= comparison.ratio <= comparison.high
    assert on.latency.calls == on.under_load.calls == len(on.latency.samples_ms) == 6
    assert on.cold_start.peak_memory_bytes >= on.cold_start.idle_memory_bytes > 10**7


def test_each_partition_and_op_is_timed_where_it_runs(everything):
    on = everything.measurements[1]
    assert [(p.backend, p.ops) for p in on.partitions] == [
        *(("xnnpack", 1), ("builtin", 1), ("xnnpack", 3), ("builtin", 1), ("xnnpack", 2))
    ]
    types = [op.type for op in parse(THREE_PARTITIONS).ops()]
    assert [(op.index, op.type) for op in on.ops] == list(enumerate(types))
    assert {op.type for op in on.ops if op.backend == "builtin"} == {"CUMSUM"}
    assert sum(op.share for op in on.ops) == pytest.approx(1)
    assert on.op_method == "one by one"


def test_the_sweep_keeps_the_largest_partitions_first(everything):
    (sweep,) = everything.sweeps
    placed = [(point.cap, point.partitions, point.delegated_ops) for point in sweep.points]
    assert placed == [(0, 0, 0), (1, 1, 3), (2, 2, 5), (None, 3, 6)]
    assert [point.comparison is None for point in sweep.points] == [True, False, False, False]


def test_the_trace_has_every_phase(everything):
    with open(everything.trace) as file:  # noqa: PTH123
        tracks = slices_by_track(json.load(file)["traceEvents"])
    assert tracks["xnnpack", "cold start"] == ["load", "compile", "first call"]
    assert tracks["builtin", "calls"] == tracks["xnnpack", "calls under load"] == ["call"] * 6
    assert set(tracks["xnnpack", "partitions on builtin"]) == {"partition 1", "partition 3"}
    assert tracks["xnnpack", "ops, each timed alone"][1] == "#1 CUMSUM"


def test_partitions_that_overlap_get_tracks_of_their_own():
    timeline = Timeline()
    timeline.add_partitions("m", [[Span(0, "a", 0, 900), Span(1, "a", 500, 1500)]])
    assert list(slices_by_track(timeline.events).values()) == [["partition 0"], ["partition 1"]]


def test_the_text_and_the_page_tell_it_all(everything):
    text = bench_text(everything, verbose=True)
    for words in ("first call", "p99", "Beside 1 busy process", "#1 CUMSUM", "cannot set"):
        assert words in text
    assert everything.comparisons[0].summary in text
    assert "CUMSUM" in everything.to_html()


@can_pin
def test_a_command_line_for_benchmark_model(tmp_path):
    model, core = saved(tmp_path, THREE_PARTITIONS), psutil.Process().cpu_affinity()[0]
    line = "--num_threads=2 --num_runs=5 --min_secs=0 --warmup_min_secs=0 --no-compare"
    line += f" --max_delegated_partitions=1 --cores {core} --require_full_delegation --format json"
    result = CliRunner().invoke(main, ["bench", f"--graph={model}", *line.split()])
    assert result.exit_code == 1, result.output
    data = json.loads(result.stdout)
    (only,) = data["measurements"]
    assert (only["threads"], only["runtime"], data["cores"]) == (2, "unseam", [core])
    assert [p["ops"] for p in only["partitions"] if p["backend"] == "xnnpack"] == [3]
    assert any("more threads than cores" in warning for warning in data["warnings"])


def test_a_bundle_is_held_against_its_original_at_its_own_threads_and_shapes(tmp_path):
    model, bundle = saved(tmp_path, graphs.DYNAMIC), tmp_path / "m.unseam"
    unseam.compile(model, bundle, backends="xnnpack", threads=2, shapes={"in0": [1, 5, 8]})
    original, compiled = unseam.bench(bundle, **QUICK).measurements
    assert (original.runtime, compiled.runtime) == ("litert", "unseam")
    assert original.threads == compiled.threads == 2
    assert original.input_shapes == compiled.input_shapes == {"in0": [1, 5, 8]}
    assert [(p.backend, p.ms) for p in compiled.partitions] == [("xnnpack", None)]


def test_a_second_signature_and_two_files(tmp_path):
    model, other = parse("ABS(f32[2])"), parse("TANH(NEG(f32[3]))").graphs[0]
    model.graphs.append(other)
    model.signatures = [
        Signature(key, graph, [("x", graph.inputs[0])], [("y", graph.outputs[0])])
        for key, graph in zip(("first", "second"), model.graphs, strict=True)
    ]
    write_model(model, path := tmp_path / "m.tflite")
    result = unseam.bench([path, path.read_bytes()], signature="second", profile=True, **QUICK)
    assert [m.label for m in result.measurements] == ["m.tflite on xnnpack", "<bytes 2> on xnnpack"]
    for each in result.measurements:
        assert each.input_shapes == {"x": [3]}
        assert [(op.subgraph, op.type) for op in each.ops] == [(1, "NEG"), (1, "TANH")]
    with pytest.raises(unseam.UnseamError, match="Did you mean"):
        unseam.bench(path, signature="secnd")


def test_inputs_come_from_arrays_raw_files_or_ranges(tmp_path):
    model = saved(tmp_path, "ADD(i32[40], i32[40])")
    np.arange(40, dtype=np.int32).tofile(raw := tmp_path / "x.bin")
    ((given, drawn),) = read_case(model, Feed(None, {"in0": raw}, {}, {"in1": (7, 8)})).samples
    assert given.tolist() == list(range(40))
    assert set(drawn.tolist()) == {7, 8}
    np.savez(tmp_path / "x.npz", in0=np.ones((3, 40), np.int32), in1=np.ones((3, 40), np.int32))
    assert len(read_case(model, Feed(inputs=tmp_path / "x.npz")).samples) == 3
    with pytest.raises(unseam.UnseamError, match=r"int32\[40\] takes 160"):
        read_case(model, Feed(inputs={"in0": model}))


def test_a_delegate_library_is_credited_with_only_what_it_took(tmp_path, tiny_delegate):  # noqa: F811
    model = saved(tmp_path, "ABS(TANH(ABS(f32[4])))")
    result = unseam.bench(model, backends=tiny_delegate, **QUICK)
    assert [m.label for m in result.measurements] == ["xnnpack", "tiny.delegate"]
    assert result.measurements[1].placement == "the delegate took 2 of 3 ops, in 2 partitions"


def test_a_delegate_that_crashes_is_a_warning_beside_the_cpu(tmp_path, tiny_delegate):  # noqa: F811
    model = saved(tmp_path, "ABS(f32[4])")
    result = unseam.bench(model, backends=tiny_delegate, options={"fault": "crash"}, **QUICK)
    assert ([m.backend for m in result.measurements], result.comparisons) == (["xnnpack"], [])
    assert "crashed" in result.warnings[0]


@pytest.mark.gpu
def test_the_gpu_is_named_and_a_software_one_gets_no_verdict(tmp_path, litert):
    result = unseam.bench(saved(tmp_path, graphs.SHUFFLE), backends="gpu", **QUICK)
    gpu, is_software = result.measurements[1], not litert.gpu_is_real
    assert (gpu.outcome, gpu.placement) == ("partial", "the GPU took 2 of 6 ops")
    assert litert.gpu.startswith(gpu.device)
    assert gpu.is_software == is_software
    assert result.comparisons[0].verdict == "withheld" or not is_software
    assert ("is a software GPU" in bench_text(result, verbose=False)) == is_software


def test_a_gpu_that_took_nothing_is_not_credited_with_the_time(tmp_path):
    result = unseam.bench(saved(tmp_path, "TANH(f32[1, 2, 2, 2, 2])"), backends="gpu", **QUICK)
    assert not any(m.is_delegated for m in result.measurements if m.backend == "gpu")
    assert all(comparison.verdict == "withheld" for comparison in result.comparisons)
    assert any("not run on gpu" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"backends": "gpuu"}, "Did you mean gpu"),
        ({"threads": 0}, "threads is 0"),
        ({"load": 10**6}, "busy processes"),
        ({"cores": [10**4]}, "cores"),
        ({"sweep": [-1]}, "cap cannot be -1"),
        ({"shapes": {"in0": [9]}}, "does not fit"),
        ({"inputs": [np.zeros(3, np.float32)]}, "has the shape"),
        ({"trace": "model.tflite"}, "never overwritten"),
    ],
)
def test_bad_arguments(tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(unseam.UnseamError, match=cause):
        unseam.bench(saved(tmp_path, graphs.WHOLE), **arguments)


def test_a_model_that_runs_nowhere_is_an_error(tmp_path):
    model = saved(tmp_path, "CUSTOM(f32[4], code='Mystery', out=f32[4])")
    with pytest.raises(unseam.UnseamError, match=r"does not run on xnnpack.*Mystery"):
        unseam.bench(model, **QUICK)


@can_pin
def test_the_process_that_times_is_pinned(tmp_path):
    path, core = saved(tmp_path, "ABS(f32[4])"), psutil.Process().cpu_affinity()[-1]
    launch = Launch(path, "xnnpack", True, (None, []), None, [[np.zeros(4, np.float32)]], 1, {})
    with ChildProcess(120) as child:
        timed = child.call(bench_jobs.steady_state, [launch.subject], Pace(**QUICK), [core])
        assert not timed.failure
        assert psutil.Process(child.call(os.getpid).value).cpu_affinity() == [core]


@can_pin
def test_the_load_is_pinned_and_ends_with_an_interruption():
    core = psutil.Process().cpu_affinity()[-1]
    with pytest.raises(KeyboardInterrupt), machine.competing_load(2, [core]) as ids:
        workers = list(map(psutil.Process, ids))
        assert [worker.cpu_affinity() for worker in workers] == [[core], [core]]
        raise KeyboardInterrupt
    assert not any(worker.is_running() for worker in workers)


def test_the_load_ends_when_its_owner_is_killed():
    script = (
        "from unseam.benchmark.machine import competing_load\n"
        "with competing_load(1, None) as ids: print(*ids, flush=True); input()"
    )
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as owner:
        assert psutil.pid_exists(int(owner.stdout.readline()))
        owner.kill()
        # The worker shares the owner's stderr, which ends only when both have.
        assert owner.communicate(timeout=60)[1] == b""
