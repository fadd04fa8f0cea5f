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

from unseam.backends import tensorflow
from unseam.backends.protocol import Sample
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
    return list(map(_Program(read_model(Path(path)).graphs[graph_number]), samples))


@cache
def _tf() -> Any:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # the Flex delegate has only the CPU kernels
    import tensorflow as tf

    return tf


class _Program:
    def __init__(self, graph: Graph) -> None:
        if any(t.is_variable or t.dtype is DType.RESOURCE for t in graph.tensors()):
            raise ValueError("a model with both state and Select TF ops needs the Flex delegate")
        self.graph = graph
        self.steps: list[_Step] = []
        for stepped, ops in groupby(graph.ops, key=_is_stepped):
            self.steps += map(_single_step, ops) if stepped else [_litert_step(list(ops), graph)]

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
    programs = {key: _Program(g) for key, g in op.options.items() if isinstance(g, Graph)}
    if op.type not in ("IF", "WHILE"):
        raise ValueError(f"Select TF ops inside {op.type} need the Flex delegate")
    return _Step(op.inputs, op.outputs, partial(_loop if op.type == "WHILE" else _branch, programs))


def _loop(programs: dict[str, _Program], variables: Values) -> Values:
    while programs["cond_subgraph_index"](variables)[0]:
        variables = programs["body_subgraph_index"](variables)
    return variables


def _branch(programs: dict[str, _Program], values: Values) -> Values:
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
    definition, function = tf.Graph().op_def_for_type(name), getattr(tf.raw_ops, name)
    signature = definition.input_arg
    inferred = {key for a in signature for key in (a.type_attr, a.number_attr, a.type_list_attr)}
    options = {
        each.name: _attribute(node.attr[each.name], each.type)
        for each in definition.attr
        if each.name in node.attr and each.name not in inferred
    }
    list_length = len(op.inputs) - len(signature) + 1

    def invoke(values: Values) -> Values:
        operands = map(tf.convert_to_tensor, values)
        arguments = {
            each.name: [next(operands) for _ in range(list_length)]
            if each.number_attr or each.type_list_attr
            else next(operands)
            for each in signature
        }
        results = tf.nest.flatten(function(**arguments, **options)) if op.outputs else []
        return [x if x.dtype == tf.variant else np.asarray(x.numpy()) for x in results]

    return invoke


def _attribute(value: Any, kind: str) -> Any:
    item = kind.removeprefix("list(").removesuffix(")")
    field = {"string": "s", "int": "i", "float": "f", "bool": "b"}.get(item, item)
    return getattr(value, field) if item == kind else list(getattr(value.list, field))
