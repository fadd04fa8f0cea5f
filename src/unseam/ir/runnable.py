"""A tiny file can declare enormous tensors. It can be checked, but running it is refused."""

import math
from collections.abc import Iterable, Sequence
from functools import cache

from unseam.errors import UnseamError
from unseam.ir.dtypes import Shape
from unseam.ir.graph import Graph, called_graphs

MOST_COMPUTED_ELEMENTS = 2**30  # in one tensor
MOST_DRAWN_ELEMENTS = 2**29  # in all the inputs of one call
MOST_UNFOLDED_OPS = 2_000_000  # counting a subgraph once for each op that calls it


def require_runnable(graphs: Sequence[Graph]) -> None:
    """Of these graphs and all that they call. Stored weights can be of any size."""
    require_few_calls(graphs)
    for graph in called_graphs(graphs):
        for tensor in graph.tensors():
            if tensor.size > MOST_COMPUTED_ELEMENTS and not tensor.is_constant:
                raise UnseamError(
                    f"the tensor {tensor.name[:200]!r} has {tensor.size:,} elements; the limit for"
                    f" running a model is {MOST_COMPUTED_ELEMENTS:,}. `check` has no such limit."
                )


def require_few_calls(graphs: Sequence[Graph]) -> None:
    """If each subgraph calls the next one twice, fifty of them hold more work than can be done."""

    @cache
    def unfolded(graph: Graph) -> int:
        return sum(1 + sum(map(unfolded, op.subgraphs)) for op in graph.ops)

    if any(unfolded(graph) > MOST_UNFOLDED_OPS for graph in graphs):
        raise UnseamError(
            f"the model's calls unfold to over {MOST_UNFOLDED_OPS:,} ops, which is the limit for"
            " rewriting or running it."
        )


def require_drawable(shapes: Iterable[Shape]) -> None:
    if (count := sum(map(math.prod, shapes))) > MOST_DRAWN_ELEMENTS:
        raise UnseamError(
            f"the inputs have {count:,} elements; the limit for drawing them is"
            f" {MOST_DRAWN_ELEMENTS:,}. Give smaller shapes, or inputs of your own."
        )
