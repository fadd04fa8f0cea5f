"""Resource variables: where each is used, and putting plain tensors in its place."""

from collections.abc import Callable
from dataclasses import dataclass, field

from unseam.ir import Builder, Graph, Model, Op, Tensor, same_quantization
from unseam.ir.shapes import is_sized
from unseam.rewrites.editor import Editor
from unseam.rewrites.recurrent.splicing import splice

_READ, _ASSIGN = "READ_VARIABLE", "ASSIGN_VARIABLE"


@dataclass
class Variable:
    name: str
    handles: list[Op] = field(default_factory=list)
    setup: list[Op] = field(default_factory=list)  # the assignments that CALL_ONCE runs
    uses: dict[Graph, list[Op]] = field(default_factory=dict)  # in execution order
    at_top_level: bool = True  # no loop or branch uses it

    @property
    def initial(self) -> Tensor | None:
        return self.setup[-1]["value"] if self.setup else None

    @property
    def ops(self) -> list[Op]:
        return [op for ops in self.uses.values() for op in ops]

    @property
    def values(self) -> list[Tensor]:
        """Every tensor that is stored in it or read from it."""
        return [op.output if op.type == _READ else op["value"] for op in self.ops + self.setup]

    @property
    def is_written(self) -> bool:
        return any(op.type == _ASSIGN for op in self.ops)

    def carries_into(self, graph: Graph) -> bool:
        """Whether the graph reads what was there before it ran."""
        return self.uses[graph][0].type == _READ

    def forward(self, graph: Graph, start: Callable[[Builder], Tensor]) -> Tensor | None:
        """Hand each read the value that was last assigned. Returns the last assigned, if any."""
        assigned = None
        for op in self.uses[graph]:
            b = Builder()
            if op.type == _ASSIGN:
                assigned = op["value"]
            splice(op, b, [assigned or start(b)] if op.type == _READ else [])
        return assigned

    def remove(self, model: Model) -> None:
        """Remove what is left once its uses are gone, and any CALL_ONCE that has nothing to do."""
        for op in self.setup + self.handles:
            graph = op.graph
            assert graph
            graph.remove(op)
        for graph in model.live_graphs():
            for op in graph.ops:
                if op.type == "CALL_ONCE" and not _has_work(op.subgraphs[0]):
                    graph.remove(op)


def plain_variables(model: Model) -> list[Variable]:
    """Those of one static type, which are only read and assigned, and start from a constant."""
    graphs, found = model.live_graphs(), dict[tuple[str, str], Variable]()
    callees = model.callees()
    setups = {op.subgraphs[0] for graph in graphs for op in graph.ops if op.type == "CALL_ONCE"}
    for graph in graphs:
        held: dict[Tensor, Variable] = {}
        for op in graph.ops:
            if op.type == "VAR_HANDLE":
                key = op.options["container"] or "", op.options["shared_name"] or ""
                held[op.output] = found.setdefault(key, Variable(key[1] or "variable"))
                held[op.output].handles.append(op)
            elif op.type in (_READ, _ASSIGN) and (variable := held.get(op.inputs[0])):
                if graph in setups:
                    variable.setup.append(op)
                else:
                    variable.uses.setdefault(graph, []).append(op)
                    variable.at_top_level &= graph not in callees
    return list(filter(_is_plain, found.values()))


def _is_plain(variable: Variable) -> bool:
    for handle in variable.handles:
        escapes = any(op.type not in (_READ, _ASSIGN) for op in handle.output.consumers)
        if escapes or (handle.graph and handle.output in handle.graph.outputs):
            return False
    if not all(op.type == _ASSIGN and op["value"].is_constant for op in variable.setup):
        return False
    # A read may be marked dynamic though all that is ever assigned has one shape.
    stored = [op["value"] for op in variable.ops + variable.setup if op.type == _ASSIGN]
    return (
        bool(stored and stored[0].dtype.bits)
        and all(is_sized(tensor) and tensor.shape == stored[0].shape for tensor in stored)
        and all(tensor.dtype is stored[0].dtype for tensor in variable.values)
        and all(same_quantization(t.quantization, stored[0].quantization) for t in variable.values)
    )


def _has_work(setup: Graph) -> bool:
    Editor(setup).remove_unused(setup.ops)
    return bool(setup.op_count)
