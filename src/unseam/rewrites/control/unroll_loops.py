from unseam.execute import LiteRT
from unseam.ir import Builder, Graph, Op, Tensor
from unseam.ir.folding import fold, short_circuit, small_value
from unseam.ir.loops import LOOPS, MAX_TRIPS, trip_bound, trip_count
from unseam.ir.shapes import is_sized
from unseam.rewrites.control.budget import require_few_ops, require_little_memory
from unseam.rewrites.control.inlining import (
    Inliner,
    as_outputs_of,
    is_all_plain,
    require_no_hidden_state,
    require_no_state,
)
from unseam.rewrites.control.speculation import require_harmless, selected
from unseam.rewrites.control.stacks import real, restack
from unseam.rewrites.editor import is_pure
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite

_LOOP = """
def cond(i=i32[()], h=f32[1, 8], xs=f32[5, 1, 8], ys=f32[5, 1, 8]):
    return LESS(i, 5)
def body(i=i32[()], h=f32[1, 8], xs=f32[5, 1, 8], ys=f32[5, 1, 8]):
    h = TANH(ADD(GATHER(xs, i), FULLY_CONNECTED(h, const(f32[8, 8]), None)))
    start = PACK(i, 0, 0, values_count=3)
    return ADD(i, 1), h, xs, DYNAMIC_UPDATE_SLICE(ys, RESHAPE(h, [1, 1, 8]), start)
i, h, xs, ys = WHILE(
    0, f32[1, 8], f32[5, 1, 8], const(f32[5, 1, 8], 0),
    cond_subgraph_index=cond, body_subgraph_index=body,
    out=[i32[()], f32[1, 8], f32[5, 1, 8], f32[5, 1, 8]],
)
return ys
"""
_UNTIL = """
def cond(i=i32[()], h=f32[1, 8]):
    return LOGICAL_AND(LESS(i, 3), LESS(REDUCE_MAX(h, [0, 1]), 0.9))
def body(i=i32[()], h=f32[1, 8]):
    return ADD(i, 1), TANH(FULLY_CONNECTED(h, const(f32[8, 8]), None))
i, h = WHILE(
    0, f32[1, 8], cond_subgraph_index=cond, body_subgraph_index=body, out=[i32[()], f32[1, 8]]
)
return h
"""


@rewrite(
    "unroll-loops",
    Exactness.ROUNDING,
    on=LOOPS,
    clears="OP SHAPE",
    dynamic=True,
    order=30,
    exact_if=is_all_plain,
    examples=[Example("gpu", _LOOP), Example("xnnpack", _LOOP), Example("gpu", _UNTIL)],
)
def unroll_loops(op: Op, b: Builder, context: Context) -> list[Tensor]:
    """Write out every iteration of a loop whose count is known, or has a known bound.

        WHILE(i < 3: h = f(h, x[i]))  ->  f(f(f(h, x[0]), x[1]), x[2])
        WHILE(i < 2 and c(h): h = f(h))  ->  (f(f(h)) if c(f(h)) else f(h)) if c(h) else h

    Where data can end the loop early, every iteration runs, and SELECT_V2 picks the results of the
    last that counted. Those iterations must have no op that can fail, such as a look-up whose index
    is not proved to be in range. A NaN in them does no harm.

    The iterations share their weights, and what does not change between them is computed once.
    A list that the loop fills becomes one concatenation. The limits for each loop are 4,096
    iterations, 50,000 ops, and 512 MiB for the copy of the weights that a delegate may keep for
    each iteration. A loop stays if it has a seeded random op or an unknown custom one, whose state
    its copies would not share.
    """
    cond, body = op.options["cond_subgraph_index"], op.options["body_subgraph_index"]
    count = need(trip_bound(op), f"its count has no known bound, or is over {MAX_TRIPS:,}")
    require(all(map(is_pure, cond.ops)), "its condition does more than compute")
    require_no_state([body])
    require_no_hidden_state(body)
    unroller, variables = _Unroller(b, context.litert, [cond, body]), list(op.inputs)
    exits: list[tuple[Tensor, list[Tensor]]] = []  # whether it goes on, and the results if not
    sure_ops, may_leave_early = 0, trip_count(op) is None
    for done in range(1, count + 1):
        start = len(b.ops)
        goes_on = unroller.run(cond, variables)[0] if may_leave_early else b.constant(True)
        if (known := small_value(goes_on)) is not None and not known.all():
            break
        if known is None:
            require(goes_on.size == 1 and not goes_on.is_dynamic, "its condition is not one value")
            sure_ops = sure_ops if exits else len(b.ops)
            exits.append((real(b, goes_on), [real(b, variable) for variable in variables]))
        variables = unroller.run(body, variables)
        # The first iteration also builds what the others reuse.
        require_few_ops(len(b.ops) + (len(b.ops) - start) * (count - done) * (done > 1))
    require_little_memory(b.ops)
    results = [real(b, variable) for variable in variables]
    require_harmless(b.ops[sure_ops:] if exits else ())
    for goes_on, so_far in reversed(exits):
        results = [selected(b, goes_on, *pair) for pair in zip(results, so_far, strict=True)]
    return as_outputs_of(op, b, results)


class _Unroller(Inliner):
    def __init__(self, builder: Builder, litert: LiteRT, graphs: list[Graph]) -> None:
        super().__init__(builder, litert)
        self._pure = {op for graph in graphs for op in graph.ops if is_pure(op)}
        self._last_time: dict[Op, tuple[list[Tensor], list[Tensor]]] = {}

    def apply(self, old: Op, inputs: list[Tensor]) -> list[Tensor]:
        last = self._last_time.get(old)
        if not (last and last[0] == inputs and old in self._pure):
            last = self._last_time[old] = inputs, self._outputs(old, inputs)
        return last[1]

    def _outputs(self, old: Op, inputs: list[Tensor]) -> list[Tensor]:
        op = old.copy(inputs, old.outputs)
        if inputs and len(op.outputs) == 1:
            by_counter = not is_sized(old.output) or any(
                new.is_constant and new.dtype.is_integer and not declared.is_constant
                for declared, new in zip(old.inputs, inputs, strict=True)
            )
            if result := fold(op) or short_circuit(op) or restack(op, self.builder, by_counter):
                return [result]
        return super().apply(old, [real(self.builder, tensor) for tensor in inputs])
