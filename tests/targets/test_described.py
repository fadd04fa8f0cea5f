"""The targets with no judge to ask: their rules' examples, and which partitions each keeps."""

import pytest

from tests.targets.judging import finding_codes
from unseam.compare.inputs import draw_inputs
from unseam.ir.text import parse
from unseam.partition import Outcome, Placement, mirror
from unseam.targets import TARGETS, Effect, all_rules

every_rule = pytest.mark.parametrize(
    "rule",
    [
        pytest.param(rule, id=code)
        for code, rule in all_rules().items()
        if rule.example.target in TARGETS
        and not (TARGETS[rule.example.target].engine or TARGETS[rule.example.target].tool)
    ],
)


@every_rule
def test_the_accepted_example_is_taken_and_is_a_valid_model(rule, litert):
    model = parse(rule.example.accepted)
    plan = mirror(model, TARGETS[rule.example.target])
    assert (plan.outcome, finding_codes(plan)) == (Outcome.WHOLE, "")
    assert not litert.run(model, [draw_inputs(model.graphs[0], 0)], "builtin").failure


@every_rule
def test_the_refused_example_has_the_stated_effect(rule):
    plan = mirror(parse(rule.example.refused), TARGETS[rule.example.target])
    assert rule.code in finding_codes(plan)
    assert plan.struck(rule.effect)
    assert (plan.outcome is Outcome.WHOLE) == (rule.effect is Effect.HAZARD)


def placed(graph, target, cap=None):
    """The first letter of each op's placement: delegated, refused, stranded or unknown."""
    plan = mirror(parse(graph), TARGETS[target], cap).first
    return "".join(plan.placement(op)[0] for op in plan.graph.ops)


def chain(pattern, source):
    """A RELU6, which all these targets take, for each dot, and a CEIL, which none does, for x."""
    for mark in pattern:
        source = f"{'CEIL' if mark == 'x' else 'RELU6'}({source})"
    return source


FLOATS, BYTES = "f32[1, 4]", "i8[1, 4](0.1)"


@pytest.mark.parametrize(
    ("target", "source", "pattern", "expected"),
    [
        ("gpu-classic", FLOATS, ".x..x.", "srddrs"),
        ("nnapi", FLOATS, "..x.x...x..", "ddrsrdddrdd"),
        ("coreml", FLOATS, ".x..x..x..x..x..", "srddrddrddrddrdd"),
        ("coreml", FLOATS, ".", "d"),
        ("hexagon", BYTES, ".x..", "srdd"),
        ("hexagon", BYTES, ".", "s"),
        ("hexagon", BYTES, "..x...x...x...x...", "ssrdddrdddrdddrddd"),
        ("edgetpu", BYTES, ".x...", "drsss"),
        ("edgetpu", BYTES, "x...x.", "rdddrs"),
        ("edgetpu", f"QUANTIZE({FLOATS}, out={BYTES})", "..x.", "rddrs"),
    ],
)
def test_partitions_kept(target, source, pattern, expected):
    assert placed(chain(pattern, source), target) == expected


def test_the_edge_tpu_carries_on_once_its_cap_is_lifted():
    assert placed(chain(".x..", BYTES), "edgetpu", cap=0) == "drdd"


@pytest.mark.parametrize("target", ["nnapi", "coreml", "gpu-classic"])
def test_float16_weights_are_delegated_only_with_all_else(target):
    layer = f"RELU6(ADD({FLOATS}, DEQUANTIZE(const(f16[4]))))"
    assert placed(layer, target) == "ddd"
    assert placed(f"CEIL({layer})", target) == "rddr"


@pytest.mark.parametrize("target", ["nnapi", "coreml"])
def test_float16_weights_are_refused_as_a_first_operand(target):
    assert placed(f"ADD(DEQUANTIZE(const(f16[4])), {FLOATS})", target) == "rr"


def test_an_unknown_op_is_not_called_refused():
    plan = mirror(parse("RESIZE_BILINEAR(i8[1, 2, 2, 3](0.1), [5, 5])"), TARGETS["edgetpu"]).first
    assert [plan.placement(op) for op in plan.graph.ops] == [Placement.UNKNOWN]


@pytest.mark.parametrize(
    ("graph", "expected"),
    [
        ("RELU(QUANTIZE(CAST(u8[1, 4], out_data_type=f32), out=i8[1, 4](0.1)))", "rrd"),
        ("RELU(TILE(u8[1, 1, 1, 8](0.1), [1, 5, 5, 1]))", "dd"),
        ("RELU(TILE(u8[1, 2, 1, 8](0.1), [1, 5, 5, 1]))", "ud"),
        ("RESIZE_BILINEAR(i8[1, 6, 6, 8](0.1), [12, 12], half_pixel_centers=True)", "d"),
        ("RESIZE_BILINEAR(u8[1, 5, 5, 8](0.1), [5, 5], align_corners=True)", "d"),
        ("RESIZE_BILINEAR(u8[1, 1, 1, 8](0.1), [33, 33], align_corners=True)", "u"),
        ("RESIZE_BILINEAR(i8[1, 256, 256, 32](0.1), [512, 512])", "u"),
    ],
)
def test_what_coral_s_compiled_models_show(graph, expected):
    assert placed(graph, "edgetpu") == expected


def test_every_nnapi_target_says_that_it_is_deprecated():
    titles = [TARGETS[name].title for name in TARGETS if name.startswith("nnapi")]
    assert len(titles) == 6
    assert all("deprecated in Android 15" in title for title in titles)
