"""The model whose answers `fix` is to keep, where the file's own are wrong on every CPU."""

from unseam.ir import Model
from unseam.ir.copying import copy_model
from unseam.ir.in_place import is_overwritten, prevent_overwriting
from unseam.partition import mirror
from unseam.targets import TARGETS

_NOTE = (
    "LiteRT's own kernels could write over a tensor that the original still needed. It is now"
    " computed twice, so the answers may differ from the original's, and are the right ones."
)


def without_overwriting(model: Model, notes: list[str]) -> tuple[Model, list[str]]:
    """The model itself, unless XNNPACK leaves the ops in question to those kernels."""
    if not any(map(is_overwritten, model.live_graphs())):
        return model, notes
    plans = mirror(model, TARGETS["xnnpack"]).graphs
    if not any(is_overwritten(graph, plan.delegated) for graph, plan in plans.items()):
        return model, notes
    copy = copy_model(model)
    for graph in copy.graphs:
        prevent_overwriting(graph)
    return copy, [*notes, _NOTE]
