"""Plans with a placement of the test's choosing, and stock LiteRT's answers."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from unseam.compare.inputs import draw_inputs
from unseam.execute.interface import Part, Settings
from unseam.ir.text import parse
from unseam.plan.routes import Job, Variant, link, split_route
from unseam.plan.solver import Piece
from unseam.runtime.partition_runner import Conditions
from unseam.runtime.session import Session
from unseam.tflite import read_bytes, to_bytes

GPU = pytest.param("gpu", marks=pytest.mark.gpu)

CHAIN = """
    x = f32[1, 6, 6, 4]
    a = CONV_2D(x, const(f32[4, 3, 3, 4]), const(f32[4]))
    b = TANH(a)
    c = ADD(b, x)
    d = LOGISTIC(c)
"""
FORK = """
    x = f32[1, 6, 6, 4]
    a = ABS(x)
    left = TANH(a)
    right = LOGISTIC(a)
    y = MUL(left, right)
"""


def stored(text):
    return read_bytes(bytes(to_bytes(parse(text))))


def placed(text, *stages):
    """A stage is a back end's name for the next op, or a tuple of names for ops side by side."""
    model = stored(text)
    graph, ops = model.graphs[0], iter(model.graphs[0].ops)
    pieces = [
        [Piece(name, [next(ops)]) for name in ([stage] if isinstance(stage, str) else stage)]
        for stage in stages
    ]
    job = Job(0, tuple(tensor.shape for tensor in graph.inputs))
    route = split_route(Variant(model, {job: graph}), job, pieces)
    return link("model.tflite", Part(bytes(model.source)), [route], threads=1)


def session(plan, policy=None, test=False, **conditions):
    return Session(plan, Conditions(Settings(), **conditions), policy, test)


def sample(plan, seed=0):
    return draw_inputs(plan.original.model.graphs[0], seed)


def stock(content, *calls):
    """The outputs of the last of some calls to one interpreter."""
    interpreter = Interpreter(model_content=bytes(content))
    for inputs in calls:
        for detail, value in zip(interpreter.get_input_details(), inputs, strict=True):
            if tuple(detail["shape"]) != value.shape:
                interpreter.resize_tensor_input(detail["index"], value.shape)
        interpreter.allocate_tensors()
        for detail, value in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(detail["index"], value)
        interpreter.invoke()
    return [interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()]


def assert_close(outputs, expected):
    for actual, wanted in zip(outputs.values(), expected, strict=True):
        assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_allclose(actual, wanted, rtol=0, atol=1e-4 * np.abs(wanted).max())


def assert_right(loaded, plan, seed=0):
    inputs = sample(plan, seed)
    assert_close(loaded.run(inputs), stock(plan.original.data, inputs))


def backends(loaded):
    return [partition.backend for partition in loaded.partitions]
