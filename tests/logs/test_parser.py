import pytest

from tests.logs import samples
from tests.logs.samples import BENCHMARK, GPU, PASTES, row, table
from unseam.ir.text import parse
from unseam.logs import Refusal, op_times, parse_log


def counts(delegation):
    return delegation.delegate, delegation.delegated, delegation.total


def tied(model, log):
    (run,) = parse_log(log)
    ops, found = model.graphs[0].ops, op_times(model, run.profile)
    assert found.fits
    return [(time.kind, [ops.index(op) for op in time.ops], time.ms) for time in found.times]


@pytest.mark.parametrize("paste", PASTES.values(), ids=PASTES)
def test_a_log_is_read_however_it_was_pasted(paste):
    (run,) = parse_log(paste(BENCHMARK))
    assert (run.model, run.threads, run.inference_ms) == ("shuffle.tflite", 4, 4.78)
    gpu, xnnpack = run.delegations
    assert (counts(gpu), gpu.turns, gpu.subgraph, gpu.after) == (("gpu", 2, 6), 2, 0, None)
    assert [refusal.op_type for refusal in gpu.refusals] == ["RESHAPE", "TRANSPOSE"]
    assert (counts(xnnpack), xnnpack.after) == (("xnnpack", 4, 5), gpu)
    assert tied(samples.shuffle(), paste(BENCHMARK)) == [
        ("op", [0], 0.5),
        ("op", [1], 0.01),
        ("op", [2], 1.25),
        ("op", [3], 0.02),
        ("partition", [4, 5], 3),
    ]


def test_a_log_cut_anywhere_gives_no_wrong_count():
    for end in range(len(BENCHMARK)):
        for each in (each for run in parse_log(BENCHMARK[:end]) for each in run.delegations):
            delegated, total = {"gpu": (2, 6), "xnnpack": (4, 5)}[each.delegate]
            assert each.delegated in (None, delegated)
            assert each.total in (None, total)


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        ("CoreML delegate: 29 nodes delegated out of 31 nodes, with 2 partitions.", "coreml 29 31"),
        ("TfLiteHexagonDelegate delegate: 4 nodes delegated out of 9 nodes with 2", "hexagon 4 9"),
        ("Replacing 7 node(s) with delegate (TfLiteNnapiDelegate) node, yie", "nnapi 7 None"),
        ("Replacing 1 out of 3 node(s) with delegate (Acme) node, yielding 3 par", "Acme 1 3"),
        ("No operations will run on the GPU, and all 31 operations will run", "gpu 0 31"),
        (
            "Created TensorFlow Lite delegate for Metal.\n"
            "First 2 operations will run on the GPU, and the remaining 249 on the CPU.",
            "gpu-classic 2 251",
        ),
        (
            "INFO: [qnn_manager.cc:1] Loaded\nINFO: [compiler_plugin.cc:5] Partitioned subgraph<0>,"
            " selected 5 ops, from a total of 8 ops. resulted in 2 partitions.",
            "qualcomm 5 8",
        ),
    ],
)
def test_each_delegate_s_counts(log, expected):
    ((delegation,),) = (run.delegations for run in parse_log(log))
    assert " ".join(map(str, counts(delegation))) == expected


def test_a_java_exception_with_a_cut_list():
    (run,) = parse_log(
        "E/AndroidRuntime: FATAL EXCEPTION: main\n"
        "    java.lang.IllegalArgumentException: Internal error: Failed to apply delegate:"
        " Following operations are not supported by GPU delegate:\n"
        "    CUSTOM Mine: Mine\n    GATHER: Oper\n        at org.example.Main.run(Main.java:1)"
    )
    (gpu,) = run.delegations
    assert gpu.refusals == [Refusal("Mine", "Mine"), Refusal("GATHER", "Oper")]
    assert (gpu.delegate, gpu.lists_all_refusals) == ("gpu-classic", False)


def test_nnapi_s_lines_make_one_delegation():
    refusal = "WARNING: Operator QUANTIZE (v2) refused by NNAPI delegate: Wrong type.\n"
    (run,) = parse_log(
        refusal * 2 + "Replacing 3 out of 5 node(s) with delegate (TfLiteNnapiDelegate) node\n"
        "Explicitly applied NNAPI delegate, and the model graph will be partially executed by the"
        " delegate w/ 2 delegate kernels."
    )
    (nnapi,) = run.delegations
    assert (counts(nnapi), nnapi.partitions, nnapi.outcome) == (("nnapi", 3, 5), 2, "partial")
    assert nnapi.refusals == [Refusal("QUANTIZE", "Wrong type.")]


def test_the_edge_tpu_compiler_s_table():
    (run,) = parse_log(samples.EDGE_TPU)
    (compiled,) = run.delegations
    assert (run.model, counts(compiled), compiled.partitions) == ("a.tflite", ("edgetpu", 1, 6), 1)
    assert compiled.taken == {"TANH": 1, "RESHAPE": 0, "TRANSPOSE": 0, "ABS": 0, "LOGISTIC": 0}
    assert [refusal.op_type for refusal in compiled.refusals] == ["RESHAPE", "TRANSPOSE", "ABS"]


def test_runs_stay_apart():
    assert [len(run.profile) for run in parse_log(BENCHMARK * 3)] == [5, 5, 5]
    (run,) = parse_log(GPU.partition("\n")[2] * 2)
    assert [each.delegate for each in run.delegations] == ["gpu", "xnnpack"] * 2


def test_rows_of_an_old_profile_are_tied_by_name():
    log = "  TRANSPOSE  0.000  4.269  4.000  0.107%  0.107%  0.000  0  [block/layer_2]"
    assert tied(samples.shuffle(), log) == [("op", [2], 4)]
    assert tied(samples.shuffle(), "RESHAPE, 1.5, 2.5, 1%, 2%, 0, 2, [block/layer_3]:3") == [
        ("op", [3], 5)
    ]


def test_xnnpack_s_kernels_are_tied_only_where_the_counts_agree():
    kernels = ["TanH (NC)", "Add (ND)", "TanH (NC)"]
    rows = [row(name, n + 1, f"Delegate/{name}:{n}") for n, name in enumerate(kernels)]
    model = parse("TANH(ADD(ADD(TANH(f32[4]), f32[4]), f32[4]))")
    expected = [("kernel", [0], 1), ("kernel", [], 2), ("kernel", [3], 3)]
    assert tied(model, table("Run Order", *rows)) == expected


def test_another_model_s_profile_does_not_fit():
    (run,) = parse_log(BENCHMARK)
    assert not op_times(parse("TANH(ABS(f32[4]))"), run.profile).fits


@pytest.mark.parametrize(
    ("line", "ms"),
    [
        ("INFO: [benchmark_litert_model.h:100] Inference (avg):      15.13 ms (65 runs)", 15.13),
        ("Inference (avg): 15.13 ms", 15.13),
        ("Inference (avg):      15.1", 15.1),
        ("Warmup (avg): 7857.5, Inference (avg): 6928.5\nmsm_gpu: idle", 6.9285),
        ("Warmup (avg): 1.3e+06, Inference (avg): 1.25e+06", 1250),
    ],
)
def test_each_benchmark_tool_s_unit(line, ms):
    assert [run.inference_ms for run in parse_log(line)] == [ms]


def test_a_gpu_s_kernels_are_not_xnnpack_s():
    names = ["convolution_2d 0 -> relu 1", "Softmax (NC, F32)"]
    rows = [row(name, 1, f"Delegate/{name}:{n}") for n, name in enumerate(names)]
    (run,) = parse_log("Created TensorFlow Lite delegate for GPU.\n" + table("Run Order", *rows))
    assert [(each.node_type, each.delegate) for each in run.profile] == [
        (names[0], "gpu-classic"),
        (names[1], "xnnpack"),
    ]
