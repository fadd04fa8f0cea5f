import numpy as np
import pytest

from tests.corpus import CORPUS
from unseam.compare.inputs import draw_inputs
from unseam.errors import UnseamError
from unseam.ir import Signature
from unseam.ir.text import parse
from unseam.ir.validate import validate
from unseam.partition import Outcome, mirror
from unseam.partition.cut import cut
from unseam.targets import TARGETS
from unseam.tflite import read_model
from unseam.tflite.reader import read_bytes
from unseam.tflite.writer import to_bytes

GPU = TARGETS["gpu"]
DETECTOR = """
    x = f32[1, 4, 4, 4]
    bias = f32[1, 4, 4, 4]
    w = DEQUANTIZE(const(f16[4, 1, 1, 4]))
    left = CONV_2D(x, w, const(f32[4]))
    refused = LOG_SOFTMAX(left)
    right = TANH(x)
    aside = EXP(x)
    late = CONV_2D(ADD(ADD(refused, right), bias), w, const(f32[4]))
    return late, aside, right
"""


def halves(model):
    """As they are after a trip through a file."""
    parts = [read_bytes(to_bytes(part)) for part in cut(model, mirror(model, GPU))]
    for part in parts:
        validate(part)
    return parts


def names(ports):
    return [name for name, _ in ports]


def run_by_name(litert, model, values):
    (signature,), graph = model.signatures, model.graphs[0]
    given = {tensor: values[name] for name, tensor in signature.inputs}
    run = litert.run(model, [[given[tensor] for tensor in graph.inputs]], "builtin")
    assert not run.failure
    return {name: run.outputs[0][graph.outputs.index(t)] for name, t in signature.outputs}


def assert_same_bits(litert, model):
    graph = model.graphs[0]
    sample = draw_inputs(graph, 2)
    (expected,) = litert.run(model, [sample], "builtin").outputs
    ports = [port for s in model.signatures for port in s.inputs + s.outputs]
    name_of = {t: t.name for t in graph.inputs + graph.outputs} | {t: name for name, t in ports}
    values = {name_of[tensor]: value for tensor, value in zip(graph.inputs, sample, strict=True)}
    for part in halves(model):
        values |= run_by_name(litert, part, values)
    for tensor, value in zip(graph.outputs, expected, strict=True):
        np.testing.assert_array_equal(values[name_of[tensor]], value, strict=True)


def test_head_holds_all_that_does_not_depend_on_a_refusal():
    head, tail = halves(parse(DETECTOR))
    assert [op.type for op in head.ops()] == ["DEQUANTIZE", "CONV_2D", "TANH", "EXP"]
    assert [op.type for op in tail.ops()] == ["DEQUANTIZE", "LOG_SOFTMAX", "ADD", "ADD", "CONV_2D"]
    assert mirror(head, GPU).outcome is Outcome.WHOLE
    (first,), (second,) = head.signatures, tail.signatures
    assert (names(first.inputs), names(first.outputs)) == (["x"], ["aside", "right", "left"])
    assert (names(second.inputs), names(second.outputs)) == (["left", "right", "bias"], ["late"])


def test_halves_give_the_same_bits(litert):
    assert_same_bits(litert, parse(DETECTOR))


def test_signature_names_are_kept_and_new_ones_do_not_clash(litert):
    model = parse(DETECTOR)
    graph = model.graphs[0]
    inputs = list(zip(["image", "left"], graph.inputs, strict=True))
    outputs = list(zip(["scores", "other", "features"], graph.outputs, strict=True))
    model.signatures = [Signature("detect", graph, inputs[::-1], outputs[::-1])]
    (signature,) = halves(model)[1].signatures
    assert (signature.key, names(signature.inputs)) == ("detect", ["left_1", "features", "left"])
    assert_same_bits(litert, model)


def test_a_loop_goes_to_the_tail_with_its_subgraphs(litert):
    text = """
        def more(i=i32[()], x=f32[1, 4]):
            return LESS(i, 3)
        def step(i=i32[()], x=f32[1, 4]):
            return ADD(i, 1), SIN(x)
        i, y = WHILE(0, TANH(f32[1, 4]), cond_subgraph_index=more, body_subgraph_index=step,
            out=[i32[()], f32[1, 4]])
        return y
    """
    assert [len(part.graphs) for part in halves(parse(text))] == [1, 3]
    assert_same_bits(litert, parse(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("TANH(f32[1, 4])", "gpu refuses no op"),
        ("TANH(LOG_SOFTMAX(f32[1, 4]))", "refuses LOG_SOFTMAX, and no op can run before it"),
        ("x = TANH(f32[1, 4]); LOG_SOFTMAX(x); return x", "no output depends on a refused op"),
    ],
)
def test_nothing_to_cut(text, message):
    with pytest.raises(UnseamError, match=message):
        halves(parse(text))


def test_state_cannot_cross():
    model = parse("state = var(f32[1, 4]); ADD(FLOOR_MOD(TANH(ADD(f32[1, 4], state)), 2.0), state)")
    with pytest.raises(UnseamError, match="need the state in state"):
        cut(model, mirror(model, TARGETS["xnnpack"]))


def test_several_signatures_are_refused():
    model = parse(DETECTOR)
    model.signatures = [Signature(key, model.graphs[0], [], []) for key in ("a", "b")]
    with pytest.raises(UnseamError, match="several signatures"):
        halves(model)


@pytest.mark.gpu
@pytest.mark.parametrize("position", range(4))
def test_gpu_takes_the_ops_ahead_of_a_refusal_in_any_file_order(litert, position):
    lines = ["b = SIN(x)", "c = COS(b)", "d = EXP(c)"]
    lines.insert(position, "late = LOG_SOFTMAX(a)")
    model = parse("\n".join(["x = f32[1, 2, 2, 4]", "a = TANH(x)", *lines, "return late, d"]))
    (split,) = litert.observe(model, "gpu").splits
    assert (split.on_gpu, split.on_cpu) == (4, 1)
    assert litert.observe(halves(model)[0], "gpu").outcome == "whole"


@pytest.mark.corpus
def test_detector_ends_in_one_cpu_op(litert):
    model = read_model(CORPUS / "models/traffic_ssd_uint8.tflite")
    assert [op.label for op in halves(model)[1].ops()] == ["TFLite_Detection_PostProcess"]
    assert_same_bits(litert, model)
