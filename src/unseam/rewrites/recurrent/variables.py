"""Rewrites of resource variables, which TensorFlow's converter writes for `tf.Variable`."""

from functools import partial

from unseam.ir import Builder, Graph, Model, Tensor
from unseam.ir.values import real_value
from unseam.rewrites.recurrent.resources import Variable, plain_variables
from unseam.rewrites.recurrent.splicing import StatePort
from unseam.rewrites.rewrite import Context, Exactness, Example, model_rewrite, need

_OPS = "ASSIGN_VARIABLE CALL_ONCE READ_VARIABLE VAR_HANDLE"
_READS = """
def setup():
    ASSIGN_VARIABLE(VAR_HANDLE(shared_name="v", out=resource[()]), const(f32[1, 2, 3, 4]{}), out=[])
CALL_ONCE(init_subgraph_index=setup, out=[])
v = VAR_HANDLE(shared_name="v", out=resource[()])
y = ADD(f32[1, 2, 3, 4], READ_VARIABLE(v, out=f32[1, 2, 3, 4]))
"""
_ACCUMULATES = _READS.format(", 0") + "ASSIGN_VARIABLE(v, y, out=[])\nreturn TANH(y)"


@model_rewrite(
    "variables-as-values",
    Exactness.EXACT,
    on=_OPS,
    clears="OP TYPE",
    order=30,
    examples=[Example("gpu", _READS.format(""))],
)
def variables_as_values(model: Model, context: Context) -> list[str]:
    """Remove a resource variable that carries nothing from one call to the next.

        READ_VARIABLE(v)  ->  constant

    That is so if only the model's set-up writes it, or if every call writes it before reading it.
    """
    changes = []
    for variable in plain_variables(model):
        if not variable.is_written:
            changes.append(f"Made the variable {variable.name} a constant, as nothing writes it.")
        elif variable.at_top_level and not any(map(variable.carries_into, variable.uses)):
            changes.append(f"Removed the variable {variable.name}, as each call writes it first.")
        else:
            continue
        _start_afresh(model, variable)
    return changes


@model_rewrite(
    "reset-variables",
    Exactness.FIRST_CALL,
    on=_OPS,
    clears="OP TYPE",
    opt_in="stateless",
    examples=[Example("gpu", _ACCUMULATES)],
)
def reset_variables(model: Model, context: Context) -> list[str]:
    """Start a resource variable from its initial value at every call.

        y = x + READ_VARIABLE(v); ASSIGN_VARIABLE(v, y)  ->  y = x + initial

    This changes the model's answers: every call is like the first. A model that is fed a stream
    piece by piece needs `--allow explicit-state` instead.

    A variable through which several signatures or a loop's iterations talk is left alone.
    """
    changes = []
    for variable in plain_variables(model):
        alone = len(variable.uses) == 1 and variable.at_top_level
        if alone and variable.initial and any(map(context.findings, variable.ops)):
            _start_afresh(model, variable)
            changes.append(f"The variable {variable.name} starts afresh at every call.")
    return changes


@model_rewrite(
    "explicit-variables",
    Exactness.EXACT,
    on=_OPS,
    clears="OP TYPE",
    opt_in="explicit-state",
    order=40,
    examples=[Example("gpu", _ACCUMULATES)],
)
def explicit_variables(model: Model, context: Context) -> list[str]:
    """Turn a resource variable that starts at zero into an input and an output.

        y = x + READ_VARIABLE(v); ASSIGN_VARIABLE(v, y)  ->  y = x + v_in; v_out = y

    They come after the model's own, in each signature that reads or writes the variable. One that
    starts from other values is left alone, since the file would lose them.
    """
    changes = []
    for variable in plain_variables(model):
        start = real_value(variable.initial) if variable.initial else None
        if variable.at_top_level and start is not None and not start.any():
            changes += [_expose(model, graph, variable) for graph in variable.uses]
            variable.remove(model)
    return list(dict.fromkeys(changes))


def _initial(variable: Variable) -> Tensor:
    return need(variable.initial, "it is read before it is written")


def _start_afresh(model: Model, variable: Variable) -> None:
    for graph in variable.uses:
        variable.forward(graph, lambda _: _initial(variable).copy())
    variable.remove(model)


def _expose(model: Model, graph: Graph, variable: Variable) -> str:
    like = _initial(variable)
    port = StatePort(model, graph, variable.name, like)
    given = port.add_input() if variable.carries_into(graph) else like
    if last := variable.forward(graph, partial(Builder.quantize, x=given, like=like)):
        port.add_output(last)
    return port.describe(f"the variable {variable.name}")
