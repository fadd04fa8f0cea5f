"""Reading rows of a quantised table, which stays as it is stored."""

import numpy as np

from unseam.ir import Array, Builder, DType, Quantization, Tensor
from unseam.lowering.movement import take


def looked_up(b: Builder, table: Tensor, ids: Tensor) -> Tensor:
    """The real values of the rows `ids` of a signed matrix, whatever its scales and zero points.

    The lookup gives whole numbers, and the scales and zero points of the same rows are put to them.
    That is the kernels' own arithmetic, so no bit changes.
    """
    scales, (rows, width) = table.quantization, table.shape
    assert scales
    ones = Quantization.affine(np.ones(rows))
    whole = Tensor("", table.dtype, table.shape, ones, buffer=table.buffer)
    steps = b.op("EMBEDDING_LOOKUP", ids, whole, out=Tensor("", DType.FLOAT32, (ids.size, width)))
    if scales.per_block:
        stored, blocks = scales.details["scales"], width // scales.details["block_size"]
        by_row = Tensor("", stored.dtype, (rows, blocks), buffer=stored.buffer)
        factors = b.reshape(b.cast(take(b, by_row, 0, ids), DType.FLOAT32), (1, -1, blocks, 1))
        scaled = b.op("MUL", b.reshape(steps, (1, ids.size, blocks, -1)), factors)
        return b.reshape(scaled, steps.shape)

    def chosen(values: Array) -> Tensor:
        constant = b.constant(values, DType.FLOAT32)
        return take(b, constant, 0, ids) if len(values) > 1 else constant

    factor, offset = scales.broadcast(2)
    if offset.any():
        steps = b.op("SUB", steps, chosen(offset))
    return b.op("MUL", steps, chosen(factor))
