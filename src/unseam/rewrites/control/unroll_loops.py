from unseam.execute import LiteRT
from unseam.ir import Builder, Graph, Op, Tensor
from unseam.ir.folding import fold
from unseam.ir.loops import LOOPS, MAX_TRIPS, trip_count
from unseam.ir.shapes import is_sized
from unseam.rewrites.control.budget import require_few_ops, require_little_memory
from unseam.rewrites.control.inlining import (
    Inliner,
    as_outputs_of,
    is_all_plain,
    require_no_hidden_state,
    require_no_state,
)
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


@rewrite(
    "unroll-loops",
    Exactness.ROUNDING,
    on=LOOPS,
    clears="OP SHAPE",
    dynamic=True,
    order=30,
    exact_if=is_all_plain,
    examples=[Example("gpu", _LOOP), Example("xnnpack", _LOOP)],
)
def unroll_loops(op: Op, b: Builder, context: Context) -> list[Tensor]:
    """Write out every iteration of a loop whose count is known.

        WHILE(i < 3: h = f(h, x[i]))  ->  f(f(f(h, x[0]), x[1]), x[2])

    The iterations share their weights, and what does not change between them is computed once.
    A list that the loop fills becomes one concatenation. The limits for each loop are 4,096
    iterations, 50,000 ops, and 512 MiB for the copy of the weights that a delegate may keep for
    each iteration. A loop stays if it has a seeded random op or an unknown custom one, whose state
    its copies would not share.
    """
    cond, body = op.options["cond_subgraph_index"], op.options["body_subgraph_index"]
    count = need(trip_count(op), f"its count is decided at run time, or is over {MAX_TRIPS:,}")
    require(all(map(is_pure, cond.ops)), "its condition does more than compute")
    require_no_state([body])
    require_no_hidden_state(body)
    unroller, variables = _Unroller(b, context.litert, body), list(op.inputs)
    for done in range(1, count + 1):
        start = len(b.ops)
        variables = unroller.run(body, variables)
        # The first iteration also builds what the others reuse.
        require_few_ops(len(b.ops) + (len(b.ops) - start) * (count - done) * (done > 1))
    require_little_memory(b.ops)
    return as_outputs_of(op, b, [real(b, variable) for variable in variables])


class _Unroller(Inliner):
    def __init__(self, builder: Builder, litert: LiteRT, body: Graph) -> None:
        super().__init__(builder, litert)
        self._pure = set(filter(is_pure, body.ops))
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
            if result := fold(op) or restack(op, self.builder, by_counter):
                return [result]
        return super().apply(old, [real(self.builder, tensor) for tensor in inputs])
