"""Running a graph whose Select TF ops go to TensorFlow, and all others to LiteRT's kernels.

Only the child process imports this module. Recent TensorFlow has no Flex delegate, so the graph is
stepped through here. That works with any version.
"""

import os
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from unseam.compare.inputs import Sample
from unseam.execute import tensorflow
from unseam.ir import DType, Graph, Op, Tensor, flex
from unseam.ir.copying import extract, free_tensors
from unseam.tflite.reader import read_model
from unseam.tflite.writer import to_bytes

Values = list[Any]  # arrays, and TensorFlow's own tensors for lists


class _Step(NamedTuple):
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    run: Callable[[Values], Values]


def run(path: str, graph_number: int, samples: list[Sample]) -> list[Sample]:
    return list(map(Program(read_model(Path(path)).graphs[graph_number]), samples))


@cache
def _tf() -> Any:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    # The Flex delegate has only the plain CPU kernels.
    os.environ.update(CUDA_VISIBLE_DEVICES="", TF_ENABLE_ONEDNN_OPTS="0")
    import tensorflow as tf

    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    return tf


class Program:
    def __init__(self, graph: Graph) -> None:
        if any(t.is_variable or t.dtype is DType.RESOURCE for t in graph.tensors()):
            raise ValueError("a model with both state and Select TF ops needs the Flex delegate")
        self.graph = graph
        self.steps: list[_Step] = []
        for stepped, group in groupby(graph.ops, key=_is_stepped):
            ops = list(group)
            self.steps += map(_single_step, ops) if stepped else [_litert_step(ops, graph)]

    def __call__(self, arguments: Values) -> Values:
        values = dict(zip(self.graph.inputs, arguments, strict=True))

        def read(tensors: Sequence[Tensor]) -> Values:
            return [values[tensor] if tensor in values else _stored(tensor) for tensor in tensors]

        for step in self.steps:
            values.update(zip(step.outputs, step.run(read(step.inputs)), strict=True))
        return read(self.graph.outputs)


def _stored(tensor: Tensor) -> Any:
    return (
        tensor.value
        if tensor.value is not None
        else _litert_step([], Graph([], [tensor])).run([])[0]
    )


def _is_stepped(op: Op) -> bool:
    passes_list = any(tensor.dtype is DType.VARIANT for tensor in op.tensors)
    return op.is_flex or (
        bool(op.subgraphs) and (passes_list or tensorflow.is_needed(*op.subgraphs))
    )


def _single_step(op: Op) -> _Step:
    if op.is_flex:
        return _Step(op.inputs, op.outputs, _tensorflow_op(op))
    programs = {key: Program(g) for key, g in op.options.items() if isinstance(g, Graph)}
    if op.type not in ("IF", "WHILE"):
        raise ValueError(f"Select TF ops inside {op.type} need the Flex delegate")
    return _Step(op.inputs, op.outputs, partial(_loop if op.type == "WHILE" else _branch, programs))


def _loop(programs: dict[str, Program], variables: Values) -> Values:
    while programs["cond_subgraph_index"](variables)[0]:
        variables = programs["body_subgraph_index"](variables)
    return variables


def _branch(programs: dict[str, Program], values: Values) -> Values:
    return programs["then_subgraph_index" if values[0] else "else_subgraph_index"](values[1:])


def _litert_step(ops: list[Op], graph: Graph) -> _Step:
    inside = set(ops)
    outputs = [t for op in ops for t in op.outputs if not t.consumers.keys() <= inside]
    outputs += [t for t in graph.outputs if t.producer in inside or not ops]
    inputs = free_tensors(ops)
    session = Interpreter(
        model_content=to_bytes(extract(ops, outputs, inputs)),
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )

    def invoke(values: Values) -> Values:
        feeds = list(zip(session.get_input_details(), values, strict=True))
        for detail, value in feeds:
            session.resize_tensor_input(detail["index"], np.array(value.shape, np.int32))
        session.allocate_tensors()
        for detail, value in feeds:
            session.set_tensor(detail["index"], value)
        session.invoke()
        return [session.get_tensor(detail["index"]) for detail in session.get_output_details()]

    return _Step(inputs, outputs, invoke)


def _tensorflow_op(op: Op) -> Callable[[Values], Values]:
    """TensorFlow parses the NodeDef itself, so that a slip in our reader cannot go unnoticed."""
    tf, name = _tf(), op.label.removeprefix(flex.PREFIX)
    node = tf.compat.v1.NodeDef.FromString(flex.node_def(op) if op.custom_options else b"")

    def build(*operands: Any) -> Any:
        graph = tf.compat.v1.get_default_graph()
        attributes = _implied_attributes(graph.op_def_for_type(name), operands) | dict(node.attr)
        return graph.create_op(name, list(operands), attrs=attributes).outputs

    function = tf.function(build, autograph=False)

    def invoke(values: Values) -> Values:
        try:
            results = function(*map(tf.convert_to_tensor, values))
        except tf.errors.OpError as error:
            # The cause stands between a Python stack and the name of the node.
            cause = error.message.partition("[[")[0].strip().rpartition("\n")[2]
            raise ValueError(f"TensorFlow cannot run {name}: {cause}") from None
        return [x if x.dtype == tf.variant else np.asarray(x.numpy()) for x in results]

    return invoke


def _implied_attributes(definition: Any, operands: Sequence[Any]) -> dict[str, Any]:
    """The types and the count of the operands, for a node that does not spell them out."""
    value, implied, position = _tf().compat.v1.AttrValue, {}, 0
    list_length = len(operands) - len(definition.input_arg) + 1
    for argument in definition.input_arg:
        if argument.type_attr:
            implied[argument.type_attr] = value(type=operands[position].dtype.as_datatype_enum)
        if argument.number_attr:
            implied[argument.number_attr] = value(i=list_length)
        position += list_length if argument.number_attr or argument.type_list_attr else 1
    return implied
