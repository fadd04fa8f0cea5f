"""Rewrites of IF and STABLEHLO_CASE."""

from unseam.cost import operations
from unseam.ir import Builder, Graph, Op, Tensor
from unseam.ir.loops import BRANCHES
from unseam.ir.shapes import is_sized
from unseam.rewrites.control.inlining import Inliner, as_outputs_of, is_all_plain, require_no_state
from unseam.rewrites.control.speculation import require_harmless, selected
from unseam.rewrites.rewrite import Context, Exactness, Example, constant_ints, require, rewrite

_WASTE_LIMIT = 2**24  # operations, in all the branches but the cheapest
_SIDES = """
def positive(x=f32[1, 2, 3, 4]):
    return SQRT(ABS(x))
def negative(x=f32[1, 2, 3, 4]):
    return TANH(x)
x = f32[1, 2, 3, 4]
"""
_IF = "IF({}, x, then_subgraph_index=positive, else_subgraph_index=negative, out=f32[1, 2, 3, 4])"
_CASE = "STABLEHLO_CASE({}, x, branch_subgraph_indices=[positive, negative], out=f32[1, 2, 3, 4])"


@rewrite(
    "take-branch",
    Exactness.ROUNDING,
    on=BRANCHES,
    clears="OP SHAPE",
    always=True,
    exact_if=is_all_plain,
    dynamic=True,
    order=30,
    examples=[
        Example("gpu", _SIDES + _IF.format("False")),
        Example("xnnpack", _SIDES + _CASE.format("0")),
    ],
)
def take_branch(op: Op, b: Builder, context: Context) -> list[Tensor]:
    """Put the branch that a constant condition chooses in the place of the choice.

    IF(true, x, then=f, else=g)  ->  f(x)
    """
    (choice,) = constant_ints(op.inputs[0], "condition")
    branches = _branches(op)
    index = int(not choice) if op.type == "IF" else choice
    branch = branches[index if 0 <= index < len(branches) else -1]
    require_no_state([branch])
    return as_outputs_of(op, b, Inliner(b, context.litert).run(branch, op.inputs[1:]))


@rewrite(
    "branches-as-select",
    Exactness.ROUNDING,
    on=BRANCHES,
    clears="OP",
    dynamic=True,
    examples=[Example("gpu", _SIDES + _IF.format("GREATER(SUM(x, [0, 1, 2, 3]), 3.0)"))],
)
def branches_as_select(op: Op, b: Builder, context: Context) -> list[Tensor]:
    """Run every branch, and select the result of the one that the condition chooses.

        IF(c, x, then=f, else=g)  ->  SELECT_V2(c, f(x), g(x))

    The branches that are not chosen may waste 16 million operations in all. They must have no op
    that can fail on what the condition kept from it, such as a look-up or an integer division
    whose operand is not proved to be in range. A NaN in such a branch does no harm.
    """
    chooser, *arguments = op.inputs
    require(chooser.size == 1 and all(map(is_sized, op.inputs)), "its shape is dynamic")
    outcomes, costs = [], []
    for branch in _branches(op):
        start = len(b.ops)
        outcomes.append(Inliner(b, context.litert).run(branch, arguments))
        costs.append(sum(map(operations, b.ops[start:])))
    require_harmless(b.ops)
    waste = sum(costs) - min(costs)
    require(waste <= _WASTE_LIMIT, f"running every branch would waste {waste:,} operations")
    results = outcomes.pop()
    for index, outcome in enumerate(outcomes):
        chosen = chooser if op.type == "IF" else b.op("EQUAL", chooser, index)
        results = [selected(b, chosen, *pair) for pair in zip(outcome, results, strict=True)]
    return as_outputs_of(op, b, results)


def _branches(op: Op) -> list[Graph]:
    """The last one is taken when no other is."""
    if op.type == "IF":
        return [op.options["then_subgraph_index"], op.options["else_subgraph_index"]]
    return op.subgraphs
