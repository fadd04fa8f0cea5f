"""Models that a vendor's tool has already compiled."""

from dataclasses import replace

import pytest

from unseam.ir import Buffer
from unseam.ir.graph import Metadata
from unseam.ir.text import parse
from unseam.partition import Outcome, mirror
from unseam.targets import TARGETS
from unseam.targets.compiled import DISPATCH_OP, Compiled


def compiled(code):
    return f"CUSTOM(u8[2, 2, 2, 2, 2](0.1), code='{code}', out=u8[1, 4](0.1))"


def messages(plan):
    return " ".join(f.message for found in plan.first.findings.values() for f in found)


@pytest.mark.parametrize("name", [name for name in TARGETS if TARGETS[name].compiled])
def test_on_its_own_target_the_op_is_delegated_and_the_rest_is_not(name):
    target = TARGETS[name]
    assert mirror(parse(compiled(target.compiled.op)), target).outcome is Outcome.WHOLE
    plan = mirror(parse(f"RELU6({compiled(target.compiled.op)})"), target)
    assert plan.outcome is Outcome.PARTIAL
    assert [op.type for op in plan.first.delegated] == ["CUSTOM"]


@pytest.mark.parametrize(
    ("code", "tool"),
    [("edgetpu-custom-op", "Edge TPU compiler"), ("ethos-u", "Vela"), (DISPATCH_OP, "NPU")],
)
def test_every_other_target_names_the_tool_and_asks_for_the_original(code, tool):
    for target in TARGETS.values():
        if not (target.compiled and target.compiled.op == code):
            plan = mirror(parse(compiled(code)), target)
            assert plan.outcome is Outcome.FAILS, target.name
            assert tool in messages(plan), target.name
            assert "the original file is needed" in messages(plan)


@pytest.mark.parametrize(
    ("maker", "outcome"), [("Qualcomm", Outcome.WHOLE), ("MediaTek", Outcome.FAILS)]
)
def test_the_stamp_says_whose_dispatch_op_it_is(maker, outcome):
    model = parse(compiled(DISPATCH_OP))
    stamp = maker.encode().ljust(125, b"\0") + b"chip".ljust(125, b"\0")
    model.metadata.append(Metadata("LiteRtStamp", Buffer(memoryview(stamp))))
    plan = mirror(model, replace(TARGETS["hexagon"], compiled=Compiled(DISPATCH_OP, "Qualcomm")))
    assert plan.outcome is outcome
    assert (maker in messages(plan)) == (outcome is Outcome.FAILS)
