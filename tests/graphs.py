"""Small models that several tests share."""

from unseam.ir import Signature
from unseam.ir.text import parse
from unseam.tflite import write_model

WHOLE = "TANH(f32[1, 4, 4, 8])"
SHUFFLE = """
    x = RESHAPE(TANH(f32[1, 4, 4, 8]), [1, 4, 4, 2, 4])
    y = RESHAPE(TRANSPOSE(x, [0, 1, 2, 4, 3]), [1, 4, 4, 8])
    LOGISTIC(ABS(y))
"""
"""The GPU refuses the three ops of rank 5, which strands the TANH."""

WRONG_ON_GPU = "PAD(f32[4, 6, 8], [[0, 0], [0, 2], [0, 0]])"
WITH_TAIL = "UNIQUE(RESHAPE(TANH(ABS(f32[1, 8])), [8]), out=[f32[-1], i32[8]], idx_out_type=i32)"
WIDE_OUTPUT = "ARG_MAX(TANH(f32[1, 8]), [1], output_type=i64)"
DYNAMIC = """
    x = f32[1, -1, 8]
    rows = SLICE(SHAPE(x, out_type=i32), [1], [1])
    y: f32[-1, 2, 4] = RESHAPE(x, CONCATENATION(rows, [2, 4], axis=0))
    z: f32[-1, 2, 4] = TANH(y)
"""


def saved(folder, text, name="model.tflite"):
    model = parse(text) if isinstance(text, str) else text
    graph = model.graphs[0]
    inputs, outputs = (
        [(f"{side}{number}", tensor) for number, tensor in enumerate(tensors)]
        for side, tensors in (("in", graph.inputs), ("out", graph.outputs))
    )
    model.signatures = [Signature("serving_default", graph, inputs, outputs)]
    write_model(model, folder / name)
    return folder / name
