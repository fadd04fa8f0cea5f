from unseam.cost.work import RECURRENT
from unseam.ir import Builder, DType, Graph, Model, Op, Tensor
from unseam.rewrites.editor import Editor
from unseam.rewrites.recurrent.layers import written_out
from unseam.rewrites.recurrent.parts import State
from unseam.rewrites.recurrent.splicing import StatePort, splice
from unseam.rewrites.recurrent.stateless import FLOAT_LSTM
from unseam.rewrites.rewrite import Context, Exactness, Example, NotApplicable, model_rewrite


@model_rewrite(
    "explicit-recurrent-state",
    Exactness.ROUNDING,
    on=RECURRENT,
    clears="OP LOAD102 ATTR",
    opt_in="explicit-state",
    order=40,
    examples=[Example("gpu", FLOAT_LSTM)],
)
def explicit_recurrent_state(model: Model, context: Context) -> list[str]:
    """Write a fused LSTM, RNN or SVDF op out step by step, with its state as inputs and outputs.

        y = LSTM(x, state)  ->  y, state_0_out, state_1_out = steps(x, state_0_in, state_1_in)

    They come after the model's own inputs and outputs, and are in its signature under the same
    names. An LSTM has two: its last output, then its cell. Give zeros at the start of a stream,
    and after that what the last call returned. State is float32, in a quantised model too.
    """
    return [change for graph in model.entry_graphs for change in _expose(model, graph)]


def _expose(model: Model, graph: Graph) -> list[str]:
    ports: dict[Tensor, StatePort] = {}
    owners: dict[Tensor, str] = {}
    state: State = {}
    built: list[Op] = []
    for op in _convertible(graph):
        for variable in _variables(op):
            if variable not in ports:
                ports[variable] = StatePort(model, graph, f"state_{len(ports)}", variable)
                state[variable] = ports[variable].add_input()
                owners[variable] = f"the state of {op.label} ({op.output.name})"
        b = Builder()
        splice(op, b, written_out(op, b, state))
        built += b.ops
    for variable, port in ports.items():
        port.add_output(state[variable])
    Editor(graph).remove_unused(built)
    return [port.describe(owners[variable]) for variable, port in ports.items()]


def _variables(op: Op) -> list[Tensor]:
    return [tensor for tensor in op.inputs if tensor.is_variable]


def _convertible(graph: Graph) -> list[Op]:
    """All the ops that use a variable or none, since state that is half explicit helps nobody."""
    ops = [op for op in graph.ops if _variables(op)]
    for op in ops:
        variables = _variables(op)
        if op.type not in RECURRENT or any(t.is_dynamic or t.data for t in variables):
            return []
        try:
            written_out(op, Builder(), {t: Tensor("", DType.FLOAT32, t.shape) for t in variables})
        except NotApplicable:
            return []
    return ops
