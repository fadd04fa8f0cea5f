"""Whether a model really needs TensorFlow's runtime for its Select TF (Flex) ops."""

from collections.abc import Callable
from typing import NamedTuple

from unseam.ir import Graph, Model, Op, flex
from unseam.ir.graph import called_graphs, has_side_effect


class SelectOps(NamedTuple):
    """A model's Flex ops, in its order. `fix` can remove all but the `needed` ones."""

    needed: list[Op]  # they can run, and have no builtin form
    lowerable: list[Op]  # they can run, and some rewrite knows their kind
    dead: list[Op]  # in a subgraph that nothing calls, or feeding no output


def select_ops(model: Model, has_builtin_form: Callable[[Op], bool]) -> SelectOps:
    found = SelectOps([], [], [])
    ops = [op for op in model.ops() if op.is_flex]
    live = _live_ops(model) if ops else set()
    for op in ops:
        usable = found.lowerable if has_builtin_form(op) else found.needed
        (usable if op in live else found.dead).append(op)
    return found


def _live_ops(model: Model) -> set[Op]:
    live: set[Op] = set()
    graphs: list[Graph] = model.entry_graphs
    for graph in graphs:
        needed = set(graph.outputs)
        for op in reversed(graph.ops):
            if not needed.isdisjoint(op.outputs) or acts(op):
                needed.update(op.inputs)
                live.add(op)
                graphs += [callee for callee in op.subgraphs if callee not in graphs]
    return live


def acts(op: Op) -> bool:
    """Whether the op, or one that it calls, matters even if nothing reads its outputs."""
    ops = [op, *(inner for graph in called_graphs(op.subgraphs) for inner in graph.ops)]
    return any(
        (each.type == "CUSTOM" and not flex.only_computes(each))
        or (has_side_effect(each) and not each.subgraphs)
        or any(tensor.is_variable for tensor in each.tensors)
        for each in ops
    )
