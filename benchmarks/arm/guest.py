"""Runs on the emulated core. Each line of input names the kernels for the model in the folder."""

import os
import sys

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

_RESOLVERS = {
    "xnnpack": OpResolverType.AUTO,
    "builtin": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
}


def run(kernel: str) -> None:
    session = Interpreter(
        "model.tflite", num_threads=1, experimental_op_resolver_type=_RESOLVERS[kernel]
    )
    with np.load("inputs.npz") as stored:
        inputs = list(zip(session.get_input_details(), stored.values(), strict=True))
    for detail, value in inputs:
        if tuple(detail["shape"]) != value.shape:
            session.resize_tensor_input(detail["index"], value.shape)
    session.allocate_tensors()
    for _ in range(2):  # the first call also unpacks weights
        for detail, value in inputs:
            session.set_tensor(detail["index"], value)
        os.getsid(0)
        session.invoke()
        os.getsid(0)


if __name__ == "__main__":
    for line in sys.stdin:
        try:
            run(line.strip())
            print("done", flush=True)
        except (RuntimeError, ValueError):
            print("failed", flush=True)
