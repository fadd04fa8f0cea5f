"""Running a graph whose Select TF ops go to TensorFlow, and all others to LiteRT's kernels.

Recent TensorFlow has no Flex delegate, so the graph is stepped through here, in a child process.
That works with any version.
"""

import os
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from unseam.execute import stock, tensorflow
from unseam.execute.jobs import Loaded
from unseam.ir import DType, Graph, Op, Tensor, flex
from unseam.ir.copying import extract, free_tensors
from unseam.tflite.reader import read_model
from unseam.tflite.writer import to_bytes

Values = list[Any]  # arrays, and TensorFlow's own tensors for lists


class _Step(NamedTuple):
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    run: Callable[[Values], Values]


def load(path: Path, graph_number: int) -> Loaded:
    return _SteppedGraph(read_model(path).graphs[graph_number])


@cache
def _tf() -> Any:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    # The Flex delegate has only the plain CPU kernels.
    os.environ.update(CUDA_VISIBLE_DEVICES="", TF_ENABLE_ONEDNN_OPTS="0")
    import tensorflow as tf

    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    return tf


class _SteppedGraph(Loaded):
    def __init__(self, graph: Graph) -> None:
        if any(t.is_variable or t.dtype is DType.RESOURCE for t in graph.tensors()):
            raise ValueError("a model with both state and Select TF ops needs the Flex delegate")
        self.graph = graph
        self.steps: list[_Step] = []
        for stepped, group in groupby(graph.ops, key=_is_stepped):
            ops = list(group)
            self.steps += map(_single_step, ops) if stepped else [_litert_step(ops, graph)]

    def run(self, sample: Values) -> Values:
        values = dict(zip(self.graph.inputs, sample, strict=True))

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
    graphs = {key: _SteppedGraph(g) for key, g in op.options.items() if isinstance(g, Graph)}
    if op.type not in ("IF", "WHILE"):
        raise ValueError(f"Select TF ops inside {op.type} need the Flex delegate")
    return _Step(op.inputs, op.outputs, partial(_loop if op.type == "WHILE" else _branch, graphs))


def _loop(graphs: dict[str, _SteppedGraph], variables: Values) -> Values:
    while graphs["cond_subgraph_index"].run(variables)[0]:
        variables = graphs["body_subgraph_index"].run(variables)
    return variables


def _branch(graphs: dict[str, _SteppedGraph], values: Values) -> Values:
    return graphs["then_subgraph_index" if values[0] else "else_subgraph_index"].run(values[1:])


def _litert_step(ops: list[Op], graph: Graph) -> _Step:
    inside = set(ops)
    outputs = [t for op in ops for t in op.outputs if not t.consumers.keys() <= inside]
    outputs += [t for t in graph.outputs if t.producer in inside or not ops]
    inputs = free_tensors(ops)
    loaded = stock.Cpu(bytes(to_bytes(extract(ops, outputs, inputs))), xnnpack=False)
    return _Step(inputs, outputs, loaded.run)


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
