"""Matrix products. One with constant weights is a FULLY_CONNECTED, which delegates pack."""

import math

import numpy as np

from unseam.ir import Builder, Tensor
from unseam.ir.shapes import padded_to_rank
from unseam.ir.values import stored_source
from unseam.lowering.functions import times
from unseam.webnn.lowering.held import Held, plain
from unseam.webnn.lowering.scope import Scope, lowers
from unseam.webnn.nodes import Node, Value


def dense(b: Builder, x: Tensor, weights: Tensor) -> Tensor:
    """`x` times the transpose of a matrix."""
    if not stored_source(weights):
        return _times_matrix(b, x, b.transpose(weights, (1, 0)))
    zeros = np.zeros(weights.shape[0], np.float32)
    return b.op("FULLY_CONNECTED", x, weights, zeros, keep_num_dims=True)


def _times_matrix(b: Builder, x: Tensor, matrix: Tensor) -> Tensor:
    """The batches of `x` become further rows, so that the matrix need not be repeated."""
    rows = b.reshape(x, (math.prod(x.shape[:-1]), x.shape[-1]))
    return b.reshape(b.op("BATCH_MATMUL", rows, matrix), (*x.shape[:-1], matrix.shape[1]))


def _product(scope: Scope, x: Tensor, matrix: Value, transposed: bool) -> Tensor:
    """`x` times an operand of rank 2."""
    held = scope.held(matrix).tensor
    if held.is_constant or held in scope.quantised:
        return dense(scope.b, x, scope.weights(matrix, (0, 1) if transposed else (1, 0)))
    return _times_matrix(scope.b, x, scope.read(matrix, (1, 0) if transposed else (0, 1)))


@lowers("matmul")
def matmul(node: Node, scope: Scope) -> Held:
    b, (left, right), shape = scope.b, node.inputs, node.outputs[0].shape
    x = scope.read(left)
    if len(right.shape) == 2:
        return plain(_product(scope, x, right, transposed=False))
    y = scope.read(right)
    if math.prod(y.shape[:-2]) == 1:
        matrix = b.reshape(y, y.shape[-2:])
        if y.is_constant:
            return plain(b.reshape(dense(b, x, b.transpose(matrix, (1, 0))), shape))
        return plain(b.reshape(_times_matrix(b, x, matrix), shape))
    x, y = (b.reshape(each, padded_to_rank(each.shape, len(shape))) for each in (x, y))
    return plain(b.op("BATCH_MATMUL", x, y))


@lowers("gemm")
def gemm(node: Node, scope: Scope) -> Held:
    b, options, (left, right) = scope.b, node.options, node.inputs
    x = scope.read(left, (1, 0) if options["a_transpose"] else (0, 1))
    y = times(b, _product(scope, x, right, options["b_transpose"]), options["alpha"])
    if options["c"]:
        y = b.op("ADD", y, times(b, scope.read(options["c"]), options["beta"]))
    return plain(y)
