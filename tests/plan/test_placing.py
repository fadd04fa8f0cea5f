"""Placements over real back ends: who may take what, what it costs, and the answers."""

from dataclasses import replace

import numpy as np
import pytest

from tests.corpus import CORPUS
from unseam.compare.error import worst_error
from unseam.compare.inputs import draw_inputs
from unseam.errors import UnseamError
from unseam.execute.cache import Cache
from unseam.execute.engines import get_backend, probe
from unseam.execute.interface import Device, Part, Settings, own_buffer
from unseam.ir.text import parse
from unseam.partition import Outcome, mirror
from unseam.plan.eligibility import refusals
from unseam.plan.op_times import Stretch, Timings, calibrated
from unseam.plan.placing import cheapest, preferring, random_placement
from unseam.plan.processors import estimated, measured
from unseam.plan.solver import Limits, Piece, Processor, cut, validate_split
from unseam.profiles import get_profile
from unseam.targets import TARGETS
from unseam.tflite import read_model

CPU, PLAIN, GPU, OPENVINO = map(get_backend, ["xnnpack", "builtin", "gpu", "openvino"])

NETWORK = """
x = f32[1, 8, 8, 4]
w = DEQUANTIZE(const(f16[4, 3, 3, 4]))
a = CONV_2D(x, w, const(f32[4]))
b = TANH(CONV_2D(LOGISTIC(a), w, const(f32[4])))
return MUL(LOG_SOFTMAX(ADD(a, b)), x), MAX_POOL_2D(b, filter_height=2, filter_width=2)
"""
# With its other reader cut away, the GPU merges the MUL into the convolution and never writes y.
SEAM_HAZARD = """
y = CONV_2D(f32[1, 4, 4, 4], const(f32[4, 1, 1, 4]), const(f32[4]))
return MUL(y, const(f32[4])), LOG_SOFTMAX(y)
"""
CONVOLUTION = "CONV_2D(f32[1, 128, 128, 64], const(f32[64, 3, 3, 64]), const(f32[64]))"


def parsed(text):
    model = parse(text)
    return model, model.graphs[0]


def outline(split):
    return [(piece.processor, [op.type for op in piece.ops]) for piece in split.pieces]


def run(model, backend, inputs):
    executable = backend.prepare(Part.of(model), Settings())
    buffers = list(map(own_buffer, model.graphs[0].outputs))
    results = [np.array(value) for value in executable.invoke(inputs, buffers)]
    executable.close()
    return results


def error_of(model, split):
    """No back end falls back, so each piece really runs where it was put."""
    graph = model.graphs[0]
    assert validate_split(graph, split.pieces) == []
    sample = draw_inputs(graph, 0)
    values = dict(zip(graph.inputs, sample, strict=True))
    for piece, part in zip(split.pieces, cut(model, graph, split.pieces), strict=True):
        results = run(part.model, get_backend(piece.processor), [values[t] for t in part.inputs])
        values.update(zip(part.outputs, results, strict=True))
    actual = [values[tensor] for tensor in graph.outputs]
    return worst_error([run(model, CPU, sample)], [actual], graph.outputs)


@pytest.mark.parametrize(
    ("text", "backend", "words"),
    [
        ("LOG_SOFTMAX(f32[1, 4])", GPU, "OP001"),
        ("PAD(f32[2, 3, 4], [[0, 0], [1, 1], [0, 0]])", GPU, "rank"),
        ("RELU(f32[-1, 4])", GPU, "known only at run time"),
        ("ADD(var(f32[4]), f32[4])", OPENVINO, "state"),
        ("RESHAPE(string[4], [2, 2])", OPENVINO, "strings"),
        ("ADD(f32[1, 4], LOG_SOFTMAX(const(f32[1, 4])))", GPU, "a constant from LOG_SOFTMAX"),
        ("CUSTOM(f32[4], code='FlexErf', out=f32[4])", CPU, "FLEX001"),
        ("CUSTOM(f32[4], code='Mine', out=f32[4])", PLAIN, "CUSTOM002"),
    ],
)
def test_a_refusal_says_why(text, backend, words):
    model, graph = parsed(text)
    assert words in refusals(model, graph, backend)[graph.ops[-1]]
    assert bool(refusals(model, graph, CPU)) == ("CUSTOM" in text)


def test_preferring_gives_a_back_end_all_that_it_can_take():
    model, graph = parsed("TANH(SIN(LOG_SOFTMAX(ABS(f32[1, 4]))))")
    assert outline(preferring(model, graph, GPU, CPU)) == [
        ("gpu", ["ABS"]),
        ("xnnpack", ["LOG_SOFTMAX"]),
        ("gpu", ["SIN", "TANH"]),
    ]
    one = [("xnnpack", ["ABS", "LOG_SOFTMAX"]), ("gpu", ["SIN", "TANH"])]
    for limits in (Limits(2), Limits(1, exempt=frozenset([CPU.name])), Limits(min_size=2)):
        assert outline(preferring(model, graph, GPU, CPU, limits)) == one
    assert preferring(model, graph, CPU, CPU).pieces == [Piece("xnnpack", graph.ops)]
    with pytest.raises(UnseamError, match=r"no back end can run #1 LOG_SOFTMAX\. gpu: OP001"):
        preferring(model, graph, GPU, [])


def hazards(model, pieces):
    parts = zip(pieces, cut(model, model.graphs[0], pieces), strict=True)
    plans = [
        mirror(part.model, TARGETS["gpu"]) for piece, part in parts if piece.processor == "gpu"
    ]
    assert plans and all(plan.outcome is Outcome.WHOLE for plan in plans)
    return [op for plan in plans for op in plan.hazards]


def test_a_hazard_that_the_cut_would_make_is_avoided():
    model, graph = parsed(SEAM_HAZARD)
    naive = [Piece("gpu", graph.ops[:-1]), Piece("xnnpack", graph.ops[-1:])]
    assert list(refusals(model, graph, GPU)) == graph.ops[-1:] and hazards(model, naive)
    processors = [
        Processor("xnnpack", dict.fromkeys(graph.ops, 1)),
        Processor("gpu", dict.fromkeys(graph.ops[:-1], 0.1), 0.1, target="gpu"),
    ]
    priced = cheapest(model, graph, processors)
    assert priced.bound == pytest.approx(1.3) and priced.gap > 0
    drawn = [random_placement(model, graph, [CPU, GPU], seed) for seed in range(10)]
    for split in [preferring(model, graph, GPU, CPU), priced, *drawn]:
        assert not hazards(model, split.pieces)


def test_random_placements_repeat_by_seed_and_use_every_back_end():
    model, graph = parsed(NETWORK)
    backends = [CPU, GPU, OPENVINO]
    splits = [random_placement(model, graph, backends, seed) for seed in range(10)]
    assert splits[3] == random_placement(model, graph, backends, 3)
    assert len({str(outline(split)) for split in splits}) > 5
    for split in splits:
        assert {piece.processor for piece in split.pieces} == {b.name for b in backends}


@pytest.mark.gpu
@pytest.mark.parametrize(
    "source",
    [NETWORK, pytest.param(CORPUS / "models/espcn_torch.tflite", marks=pytest.mark.corpus)],
    ids=["made", "converted"],
)
def test_pieces_on_three_engines_give_the_whole_models_answer(source):
    if cause := OPENVINO.missing():
        pytest.skip(cause)
    model = parse(source) if isinstance(source, str) else read_model(source)
    split = random_placement(model, model.graphs[0], [CPU, GPU, OPENVINO], 0)
    assert error_of(model, split) < 1e-4


def test_an_estimate_offers_a_real_gpu_where_it_pays_and_never_a_software_one():
    profile, devices = get_profile("pixel-4"), {"xnnpack": None, "gpu": None, "npu": None}
    for text, winner in [(CONVOLUTION, "gpu"), ("RELU(f32[1, 4])", "xnnpack")]:
        model, graph = parsed(text)
        processors = estimated(model, graph, devices, profile)
        assert [(p.name, p.measured) for p in processors] == [("xnnpack", False), ("gpu", False)]
        assert cheapest(model, graph, processors).pieces == [Piece(winner, graph.ops)]
    devices["gpu"] = Device("gpu", "llvmpipe", "1", software=True)
    assert [p.name for p in estimated(model, graph, devices, profile)] == ["xnnpack"]


def test_measurements_are_cached_by_device_and_threads(tmp_path):
    model, graph = parsed("TANH(ABS(f32[1, 64]))")
    cache, device = Cache(tmp_path), probe(CPU)
    (first,) = measured(model, graph, {"xnnpack": device}, Settings(), cache)
    assert first.measured and first.launch_ms > 0 and first.target == "xnnpack"
    assert list(first.op_ms) == graph.ops and min(first.op_ms.values()) > 0
    assert measured(model, graph, {"xnnpack": device}, Settings(), cache) == [first]
    measured(model, graph, {"xnnpack": replace(device, version="0")}, Settings(), cache, 0)
    measured(model, graph, {"xnnpack": device}, Settings(threads=2), cache, 0)
    assert len(list(tmp_path.iterdir())) == 3


def test_blocks_are_calibrated_to_the_whole():
    a, b, c = ops = parse("SIN(TANH(ABS(f32[4])))").graphs[0].ops
    guess, whole = {a: 1, b: 3, c: 1}, Stretch(ops, 10.5, 100, 100)

    def prices(*blocks):
        found = calibrated(Timings("x", set(ops), 0.5, longest=whole, blocks=list(blocks)), guess)
        return [*found.op_ms.values(), found.in_ms_per_byte]

    assert prices() == pytest.approx([2, 6, 2, 0])
    # Blocks that run warm are scaled up. What they take over the whole is put down to their seams.
    warm = prices(Stretch([a, b], 1.5, 100, 100), Stretch([c], 4.5, 100, 100))
    assert warm == pytest.approx([0.5, 1.5, 8, 0])
    seamy = prices(Stretch([a, b], 6.5, 100, 100), Stretch([c], 6.5, 100, 100))
    assert seamy == pytest.approx([1, 3, 4, 0.01])
