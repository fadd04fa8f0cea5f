"""Cutting a model in two, so that what a delegate refuses becomes one tail for the CPU."""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from unseam.errors import UnseamError
from unseam.ir import ABSENT, DType, Graph, Model, Op, Signature, Tensor, opset
from unseam.ir.copying import extract
from unseam.ir.graph import called_graphs
from unseam.partition.plan import Plan
from unseam.targets import Effect

_DEFAULT_KEY = "serving_default"
_CANNOT_MOVE = (Effect.REFUSED, Effect.UNKNOWN, Effect.FAILS)

_Port = tuple[str, Tensor]  # an input or output, with its name in the signature


class Cut(NamedTuple):
    """Each input of the tail has the name of an output of the head, or of an original input.

    Each original output keeps its name, in the model that computes it. Neither model has the
    original's metadata, which describes an interface that is gone.
    """

    head: Model
    tail: Model


def cut(model: Model, plan: Plan) -> Cut:
    """The head is every op that does not depend on one that the plan's target refuses."""
    if len(model.signatures) > 1 or len(model.entry_graphs) > 1:
        raise UnseamError("cannot cut a model that has several signatures.")
    graph = model.graphs[0]
    late = _dependants(graph, plan)
    if not late:
        raise UnseamError(f"there is nothing to cut: {plan.target.name} refuses no op.")
    # Ops that only unpack weights go wherever they are read, so that no weights cross the cut.
    unpacking = constant_ops(graph) - late
    early = set(graph.ops) - late - unpacking
    if not early:
        first = next(op for op in graph.ops if op in late)
        raise UnseamError(
            f"there is nothing to cut: {plan.target.name} refuses {first.label}, "
            "and no op can run before it."
        )
    _check_state(early, late)

    signature = model.signatures[0] if model.signatures else _plain_signature(graph)
    inputs, outputs = (
        _ports(graph.inputs, signature.inputs),
        _ports(graph.outputs, signature.outputs),
    )
    read_late = dict.fromkeys(tensor for op in graph.ops if op in late for tensor in op.inputs)
    crossing = _named([t for t in read_late if t.producer in early], inputs, outputs)
    kept = [port for port in outputs if port[1].producer not in late]
    head_outputs = kept + [port for port in crossing if port not in kept]
    if not head_outputs:
        raise UnseamError(
            "there is nothing to cut: no output needs the ops before the refused one."
        )
    tail_outputs = [port for port in outputs if port[1].producer in late]
    if not tail_outputs:
        raise UnseamError("there is nothing to cut: no output depends on a refused op.")
    head = _part(graph, early, unpacking, inputs, head_outputs, signature.key)
    tail = _part(graph, late, unpacking, crossing + inputs, tail_outputs, signature.key)
    head.unknown_fields = tail.unknown_fields = model.unknown_fields
    return Cut(head, tail)


def _dependants(graph: Graph, plan: Plan) -> set[Op]:
    """The refused ops and all that follow from them. An op that is merely stranded is not one."""
    late: set[Op] = set()
    for op in graph.ops:
        suspect = op in plan.first.findings
        refused = suspect and any(f.effect in _CANNOT_MOVE for f in plan.target.findings(op))
        if refused or any(tensor.producer in late for tensor in op.inputs):
            late.add(op)
    return late


def constant_ops(graph: Graph) -> set[Op]:
    found: set[Op] = set()
    for op in graph.ops:
        known = all(t.is_constant or t is ABSENT or t.producer in found for t in op.inputs)
        varies = op.type == "CUSTOM" or op.type in opset.RANDOM or uses_resources(op)
        if known and op.inputs and not (varies or op.subgraphs):
            found.add(op)
    return found


def uses_resources(op: Op) -> bool:
    ops = [op, *(inner for graph in called_graphs(op.subgraphs) for inner in graph.ops)]
    return any(tensor.dtype is DType.RESOURCE for each in ops for tensor in each.tensors)


def _check_state(early: set[Op], late: set[Op]) -> None:
    """Two models cannot share a variable, a table or a list."""
    before, after = ({t for op in side for t in op.tensors} for side in (early, late))
    shared = sorted(t.name for t in before & after if t.is_variable or t.dtype is DType.VARIANT)
    if shared:
        raise UnseamError(f"cannot cut the model: both parts would need the state in {shared[0]}.")
    if any(map(uses_resources, early)) and any(map(uses_resources, late)):
        raise UnseamError("cannot cut the model: both parts would need its variables or tables.")


def _plain_signature(graph: Graph) -> Signature:
    inputs = _named(graph.inputs, [], [])
    return Signature(_DEFAULT_KEY, graph, inputs, _named(graph.outputs, inputs, []))


def _ports(tensors: Sequence[Tensor], named: Sequence[_Port]) -> list[_Port]:
    """A signature's names in the graph's order, with a name for any tensor that it leaves out."""
    order = {tensor: position for position, tensor in enumerate(tensors)}
    ports = [*named, *_named([t for t in order if all(t is not u for _, u in named)], named, [])]
    return sorted(ports, key=lambda port: order.get(port[1], len(order)))


def _named(
    tensors: Sequence[Tensor], inputs: Sequence[_Port], outputs: Sequence[_Port]
) -> list[_Port]:
    """Each tensor under its name among `outputs`, or else under one that no port has."""
    known = {tensor: name for name, tensor in outputs}
    taken = {name for name, _ in (*inputs, *outputs)}
    ports = []
    for tensor in dict.fromkeys(tensors):
        stem = tensor.name or "tensor"
        choices = (f"{stem}_{number}" if number else stem for number in count())
        name = known.get(tensor) or next(choice for choice in choices if choice not in taken)
        taken.add(name)
        ports.append((name, tensor))
    return ports


def _part(
    graph: Graph,
    own: set[Op],
    unpacking: set[Op],
    offered: list[_Port],
    outputs: list[_Port],
    key: str,
) -> Model:
    """A model of the ops `own`, whose inputs are those of the `offered` that they read."""
    needed, ops = {tensor for _, tensor in outputs}, []
    for op in reversed(graph.ops):
        if op in own or (op in unpacking and not needed.isdisjoint(op.outputs)):
            needed.update(op.inputs)
            ops.append(op)
    inputs = [port for port in offered if port[1] in needed]
    sources, sinks = (list(dict.fromkeys(t for _, t in ports)) for ports in (inputs, outputs))
    model = extract(ops[::-1], sinks, sources)
    part = model.graphs[0]
    part.name = graph.name
    copies = dict(zip(sources + sinks, part.inputs + part.outputs, strict=True))
    named_inputs, named_outputs = (
        [(n, copies[t]) for n, t in ports] for ports in (inputs, outputs)
    )
    model.signatures = [Signature(key, part, named_inputs, named_outputs)]
    return model
