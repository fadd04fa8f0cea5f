"""What to tell someone whose model needs Flex, where there is none."""

from collections.abc import Iterable

from unseam.ir import Model, Op
from unseam.ir.graph import called_graphs

INSTALL_FLEX = (
    'install a TensorFlow that has the Flex delegate (`pip install "tensorflow-cpu==2.18.*"`), '
    "or name the delegate's library as the back end `flex:PATH`"
)
_MOST_NAMED = 12


def flex_ops(ops: Iterable[Op]) -> list[str]:
    """The distinct Select TF ops among these, and inside them."""
    ops = list(ops)
    inner = called_graphs(graph for op in ops for graph in op.subgraphs)
    ops += [op for graph in inner for op in graph.ops]
    return sorted({op.label for op in ops if op.is_flex})


def flex_advice(model: Model) -> str:
    names = flex_ops(op for graph in model.entry_graphs for op in graph.ops)
    shown = [name[:80].encode("unicode_escape").decode() for name in names[:_MOST_NAMED]]
    more = f" and {len(names) - len(shown)} more" if len(names) > len(shown) else ""
    return (
        f"the model has Select TF ops ({', '.join(shown)}{more}), and there is no Flex delegate to "
        f"run them. Either replace them with builtin ops (`unseam fix MODEL -t xnnpack -o OUT`), "
        f"or {INSTALL_FLEX}."
    )
