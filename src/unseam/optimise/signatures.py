"""Keeping only some of a model's signatures, as when `infer` ships without `train`."""

from collections.abc import Collection, Sequence

from unseam.errors import UnseamError
from unseam.ir import Graph, Model
from unseam.ir.copying import copy_model
from unseam.ir.graph import called_graphs
from unseam.textfile.toml import nearest_hint


def require_signatures(models: Sequence[Model], keys: Collection[str]) -> None:
    known = list(dict.fromkeys(each.key for model in models for each in model.signatures))
    for key in keys:
        if key not in known:
            hint = nearest_hint(key, known) if known else "The model has none."
            raise UnseamError(f"there is no signature {key!r}. {hint}")


def with_signatures(model: Model, keys: Collection[str]) -> tuple[Model, list[str]]:
    """And notes for the user. A model with none of `keys`, or with no others, stays as it is."""
    dropped = [each for each in model.signatures if each.key not in keys]
    if len(dropped) in (0, len(model.signatures)):
        return model, []
    copy = copy_model(model)
    copy.signatures = [each for each in copy.signatures if each.key in keys]
    entries = [graph for graph in copy.graphs if any(s.graph is graph for s in copy.signatures)]
    notes = [f"Left out the signatures {', '.join(each.key for each in dropped)}."]
    if entries[0] is not copy.graphs[0]:
        first = next(each.key for each in copy.signatures if each.graph is entries[0])
        notes.append(f"An app that names no signature now gets {first}.")
    if model.in_litertlm and _called_by_litert_lm(copy) != _called_by_litert_lm(model):
        raise UnseamError("LiteRT-LM needs decode and a prefill; name both in --signature.")
    copy.graphs = called_graphs(entries)
    for graph in copy.graphs:
        graph.edited = True
    if any(op.type == "READ_VARIABLE" for op in copy.ops()) and (
        writers := [each.key for each in dropped if _assigns(each.graph)]
    ):
        notes.append(f"Without {', '.join(writers)}, variables start from the values in the file.")
    return copy, notes


def _called_by_litert_lm(model: Model) -> set[str]:
    return {w for w in ("prefill", "decode") for s in model.signatures if s.key.startswith(w)}


def _assigns(graph: Graph) -> bool:
    """At each call, and not only to set a variable up."""
    ops = [op for op in graph.ops if op.type != "CALL_ONCE"]
    ops += [op for each in called_graphs(g for op in ops for g in op.subgraphs) for op in each.ops]
    return any(op.type == "ASSIGN_VARIABLE" for op in ops)
