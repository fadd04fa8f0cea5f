from collections.abc import Callable, Iterable
from functools import partial
from itertools import takewhile

from unseam.ir import Graph, Model, Op, opset
from unseam.ir.steps import before_steps
from unseam.lowering.orders import Order
from unseam.rewrites.editor import Editor
from unseam.rewrites.layout.regions import grown, seeds, trimmed
from unseam.rewrites.layout.reorder import Reorderer
from unseam.rewrites.rewrite import Context, Exactness, Example, model_rewrite
from unseam.rewrites.score import Score, judge

_NAME = "cancel-transposes"
_MAX_SWEEPS = 4
_SUMS = opset.names("MEAN REDUCE_PROD SUM")

_RESIDUAL = """
x = TRANSPOSE(f32[1, 6, 6, 16], [0, 3, 1, 2])
y = CONV_2D(TRANSPOSE(TANH(x), [0, 2, 3, 1]), const(f32[16, 3, 3, 16]), const(f32[16]))
TRANSPOSE(MUL(ADD(x, TRANSPOSE(y, [0, 3, 1, 2])), const(f32[16, 1, 1])), [0, 2, 3, 1])
"""


@model_rewrite(
    _NAME,
    Exactness.ROUNDING,
    clears="",
    on="TRANSPOSE",
    late=True,
    examples=[Example("xnnpack", _RESIDUAL), Example("gpu", _RESIDUAL)],
)
def cancel_transposes(model: Model, context: Context) -> list[str]:
    """Run the ops between transposes in the other order of axes, so that the transposes cancel.

        TRANSPOSE(ADD(TRANSPOSE(x, NCHW), TRANSPOSE(y, NCHW)), NHWC)  ->  ADD(x, y)

    From each transpose a region grows over the ops that can work in any order: elementwise ops,
    padding, concatenation, slicing, reductions, and reshapes that keep merged axes together. It is
    trimmed to the part that saves bytes, and rebuilt if that is estimated to pay. Inputs and
    outputs keep their layout. Only a reduction rounds differently, as it adds in another order,
    so one that leads to a step such as FLOOR stays as it is.
    """
    if not any(op.type == "TRANSPOSE" for op in model.ops()):
        return []
    changes, exact = [], before_steps(model)
    pinned = {op for op in model.ops() if op.type in _SUMS and op.output in exact}
    for graph in model.live_graphs():
        before = _count_transposes(graph)
        sweeps = (_sweep(graph, context, pinned) for _ in range(_MAX_SWEEPS))
        if sum(takewhile(bool, sweeps)):
            after = _count_transposes(graph)
            changes.append(
                f"reordered axes in {graph.name or 'a graph'}: {before} transposes became {after}"
            )
    return changes


def _count_transposes(graph: Graph) -> int:
    return sum(op.type == "TRANSPOSE" for op in graph.ops)


def _sweep(graph: Graph, context: Context, pinned: set[Op]) -> int:
    """Try the regions beside every transpose, each once. Returns how many were rebuilt."""
    editor, outputs = Editor(graph), set(graph.outputs)
    reorderer = Reorderer(editor, _NAME)
    on_cpu = any(target.on_cpu for target in context.targets)
    tried: set[tuple[Op, Order]] = set()
    rebuilt = 0
    for op in graph.ops:
        for tensor, order in seeds(op):
            if op.graph is None:
                break
            region = grown(tensor, order, on_cpu, tried, pinned)
            tried.update(region.items())
            if region := trimmed(region, outputs):
                rebuilt += _keep_if_it_pays(partial(reorderer.apply, region), editor, context)
    return rebuilt


def _keep_if_it_pays(edit: Callable[[], None], editor: Editor, context: Context) -> bool:
    """Which ops an edit touches is known only afterwards, so it is made once just to be judged."""
    editor.commit()
    edit()
    touched = list(editor.touched)
    after, findings_after = _judged(touched, context)
    editor.rollback(0)
    before, findings_before = _judged(touched, context)
    pays = after.beats(before) and findings_after <= findings_before
    if pays:
        edit()
    return pays


def _judged(ops: Iterable[Op], context: Context) -> tuple[Score, int]:
    score, findings = Score(), 0
    for op in ops:
        if op.graph:
            verdict = judge(op, context)
            score, findings = score.plus(verdict.score), findings + len(verdict.findings)
    return score, findings
