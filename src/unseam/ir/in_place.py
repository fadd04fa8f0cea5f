"""Where LiteRT's own kernels write over a tensor that is still needed, and how to prevent it.

LiteRT's arena (`arena_planner.cc`) gives a reshape its input's memory, and lets a few kernels write
over an input that nothing else reads. It counts the readers of only the first and the last tensor
in a chain that shares memory. So here the MUL destroys the `y` that the SUB is yet to read:

    y = ADD(x, TANH(x));  MUL(RESHAPE(y), 0.5);  SUB(x, y)

Delegation can put ops in any order that the data allows, so the order is not looked at.
"""

from collections.abc import Container, Iterator

from unseam.ir import opset
from unseam.ir.graph import Graph, Op
from unseam.ir.tensor import Tensor

_VIEWS = opset.RESHAPES | opset.names("BITCAST")
_OVERWRITTEN_INPUTS = {"ADD": 2, "SUB": 2, "MUL": 2, "DIV": 2}
_OVERWRITTEN_INPUTS |= {"SOFTMAX": 1, "DYNAMIC_UPDATE_SLICE": 1}
_SCALAR_BYTES = 4


def is_overwritten(graph: Graph, delegated: Container[Op] = ()) -> bool:
    """Whether LiteRT's own kernels may get the graph wrong in this way."""
    return any(_Arena(graph, delegated).forks())


def prevent_overwriting(graph: Graph) -> int:
    """Compute each such tensor once more, for the chain alone. Returns how many ops that adds.

    The two producers then read the same inputs, which LiteRT does see.
    """
    before = graph.op_count
    while is_overwritten(graph):  # a cure changes the counts of readers for other chains too
        for view in _Arena(graph).forks():
            shared, maker = view.inputs[0], view.inputs[0].producer
            assert maker
            own = shared.like(name=shared.name and f"{shared.name}/again{graph.op_count}")
            graph.insert(maker.copy(maker.inputs, [own]), maker.next)
            graph.rewire(view, [own, *view.inputs[1:]], view.outputs)
    return graph.op_count - before


class _Arena:
    def __init__(self, graph: Graph, delegated: Container[Op] = ()) -> None:
        self._ops, self._outputs, self._delegated = graph.ops, set(graph.outputs), delegated

    def forks(self) -> Iterator[Op]:
        found = (self._lost_through(x) for op in self._ops for x in self._reused_by(op))
        return filter(None, found)

    def _reused_by(self, op: Op) -> list[Tensor]:
        """The inputs that the op's kernel may write its result over."""
        count = _OVERWRITTEN_INPUTS.get(op.type, 0)
        if not count or op.output in self._outputs or op in self._delegated:
            return []
        return [
            x
            for x in op.inputs[:count]
            if x.producer and not self._is_shared(x)
            if x.is_dynamic or _SCALAR_BYTES < x.nbytes == op.output.nbytes
        ]

    def _lost_through(self, x: Tensor) -> Op | None:
        """The nearest view whose input others read too, if writing over `x` destroys that."""
        fork = None
        while (maker := x.producer) and self._is_view(maker):
            x = maker.inputs[0]
            fork = fork or (maker if self._is_shared(x) else None)
        is_seen = self._is_shared(x) and not (maker and self._reused_by(maker))
        return None if is_seen else fork

    def _is_view(self, op: Op) -> bool:
        has_memory = op.type in _VIEWS and op.inputs[0].producer is not None
        return has_memory and op.output not in self._outputs and op not in self._delegated

    def _is_shared(self, x: Tensor) -> bool:
        reads = sum(reader.inputs.count(x) for reader in x.consumers)
        return reads > 1 or x in self._outputs
