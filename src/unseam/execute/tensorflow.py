"""Whether TensorFlow is there to run Select TF ops. It is never imported in this process."""

from importlib.util import find_spec

from unseam.ir import Graph
from unseam.ir.graph import called_graphs
from unseam.ir.randomness import is_random

NOT_INSTALLED = (
    "only TensorFlow runs Select TF ops, and it is not installed; "
    "Unseam's extra `tensorflow` provides it"
)
NOT_REPEATABLE = "TensorFlow's random ops give other numbers at every run"


def is_installed() -> bool:
    return find_spec("tensorflow") is not None


def is_needed(*graphs: Graph) -> bool:
    return any(op.is_flex for graph in called_graphs(graphs) for op in graph.ops)


def draws_at_random(graph: Graph) -> bool:
    return any(op.is_flex and is_random(op) for each in called_graphs([graph]) for op in each.ops)
