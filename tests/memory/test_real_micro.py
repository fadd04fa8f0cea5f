"""The plans on TFLite Micro itself, which checks nothing and reports the arena that it used."""

import pytest

from benchmarks.real_micro import run_on_micro
from tests.corpus import CORPUS
from tests.memory import models
from unseam.compare.inputs import draw_inputs
from unseam.execute.process import ChildProcess
from unseam.ir import DType, Tensor
from unseam.ir.text import parse
from unseam.memory.arena import offline
from unseam.memory.arena.micro import plan_for_micro
from unseam.tflite import read_model, to_bytes

pytestmark = pytest.mark.micro

_GATES = ", ".join(["const(f32[12, 4])"] * 4 + ["const(f32[12, 12])"] * 4 + ["None"] * 3)
_BIASES = ", ".join(["const(f32[12])"] * 4)
_DETECTION = {
    "max_detections": 3,
    "max_classes_per_detection": 1,
    "num_classes": 5,
    "nms_score_threshold": 0.0,
    "nms_iou_threshold": 0.5,
    **dict.fromkeys(["y_scale", "x_scale", "h_scale", "w_scale"], 5.0),
}
WITH_SCRATCH = {
    "ADD_N": "ADD_N(f32[9], f32[9], f32[9], out=f32[9])",
    "FULLY_CONNECTED": "FULLY_CONNECTED(i8[1, 16](0.1, 0), const(i4[8, 16](0.1)), None,"
    " out=i8[1, 8](0.5, 0))",
    "CONV_2D": "CONV_2D(i8[1, 4, 4, 8](0.1, 0), const(i4[6, 3, 3, 8](0.1)), const(i32[6](0.01)),"
    " out=i8[1, 4, 4, 6](0.5, 0))",
    "MIRROR_PAD": "MIRROR_PAD(f32[3, 4], [[1, 1], [1, 1]])",
    "MEAN": "MEAN(i8[1, 3, 3, 20](0.1, 0), [1, 2])",
    "SUM": "SUM(f32[1, 2, 3, 2, 5], [1])",
    "REDUCE_MAX": "REDUCE_MAX(i8[3, 20](0.1, 0), [0])",
    "SVDF": "SVDF(f32[2, 8], const(f32[10, 8]), const(f32[10, 3]), const(f32[5]),"
    " var(f32[2, 30]), rank=2, out=f32[2, 5])",
    "TRANSPOSE_CONV": "TRANSPOSE_CONV([1, 4, 4, 2], const(i8[2, 3, 3, 3](0.1)),"
    " i8[1, 4, 4, 3](0.1, 0), out=i8[1, 4, 4, 2](0.5, 0))",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": f"UNIDIRECTIONAL_SEQUENCE_LSTM(f32[2, 3, 4], {_GATES},"
    f" {_BIASES}, None, None, var(f32[2, 12]), var(f32[2, 12]), None, None, None, None,"
    " fused_activation_function='TANH', out=f32[2, 3, 12])",
    "TFLite_Detection_PostProcess": "CUSTOM(f32[1, 20, 4], f32[1, 20, 6],"
    f" const(f32[20, 4], {[[0.5, 0.5, 1.0, 1.0]] * 20}), code='TFLite_Detection_PostProcess',"
    f" options={_DETECTION}, out=[f32[1, 3, 4], f32[1, 3], f32[1, 3], f32[1]])",
}


@pytest.fixture(scope="module")
def micro():
    child = ChildProcess(time_limit=120)

    def run(model):
        calls = [draw_inputs(model.graphs[0], seed) for seed in range(2)]
        return run_on_micro(child, to_bytes(model), calls)

    yield run
    child.stop()


def checked(micro, model):
    """The plan changes no output, and both arenas are as predicted, to the byte."""
    planned, result = plan_for_micro(model, seconds=60)
    own, ours = micro(model), micro(planned)
    assert ours.outputs == own.outputs
    assert (ours.head, own.head) == (result.size, result.micro_size)
    assert ours.head <= own.head
    return result


def test_a_chain_takes_less_than_with_micros_own_planner(micro):
    result = checked(micro, parse(models.CHAIN))
    assert (result.size, result.micro_size) == (4 * (64 + 48), 4 * (64 + 48 + 48))


def test_an_overlapping_plan_changes_the_output(micro):
    model = parse(models.CHAIN)
    planned, result = plan_for_micro(model)
    overlapping = offline.with_plan(model, {buffer.index: 0 for buffer in result.buffers})
    assert micro(overlapping).outputs != micro(planned).outputs


def test_scratch_buffers_find_the_holes_that_were_left_for_them(micro):
    results = [checked(micro, parse(models.tangle(seed))) for seed in range(12)]
    assert all(any(buffer.kind == "scratch" for buffer in r.buffers) for r in results)
    assert sum(result.size < result.micro_size for result in results) >= 4
    assert max(result.gap for result in results) <= 0.05


@pytest.mark.parametrize("op", WITH_SCRATCH)
def test_each_kernels_scratch_is_known_to_the_byte(micro, op):
    result = checked(micro, parse(WITH_SCRATCH[op]))
    assert {buffer.name for buffer in result.buffers if buffer.kind == "scratch"} == {op}


def test_nested_loops_that_share_a_subgraph(micro):
    result = checked(micro, parse(models.LOOPS))
    assert result.size < result.micro_size


def test_a_variable_in_a_subgraph_is_still_allocated(micro):
    assert checked(micro, parse(models.STATE_IN_A_BRANCH)).state_size == 48


def test_tensors_that_nothing_uses_share_their_place(micro):
    model = parse(models.CHAIN)
    model.graphs[0].declared = [Tensor("unused", DType.FLOAT32, (100,)) for _ in range(3)]
    result = checked(micro, model)
    assert (result.size, result.micro_size) == (448, 1200)


def test_an_output_that_its_kernel_resizes_gets_its_real_size(micro):
    text = "NEG(GATHER(f32[8, 16], [1, 2, 5], out=f32[1, 16]), out=f32[3, 16])"
    result = checked(micro, parse(text))
    assert result.size == 4 * (8 + 3) * 16


@pytest.mark.corpus
@pytest.mark.parametrize(
    "name", ["dtln_int8", "lstm_keras", "mnist_lstm", "vww_int8", "yolov8_dfl_torch"]
)
def test_real_models(micro, name):
    assert checked(micro, read_model(CORPUS / "models" / f"{name}.tflite")).gap == 0
