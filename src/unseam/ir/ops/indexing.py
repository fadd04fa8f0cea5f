"""Ops that read or write by position."""

from unseam.ir.dtypes import Shape
from unseam.ir.graph import Op
from unseam.ir.ops import declare
from unseam.ir.shapes import data_shape, known_ints, stated_shape, with_dim, with_new_dim


def _gather(op: Op) -> Shape:
    x, indices = op.inputs
    return with_dim(x.shape, op.options["axis"], *indices.shape[op.options["batch_dims"] :])


def _gather_nd(op: Op) -> Shape:
    indices = op["indices"].shape
    return indices[:-1] + op.data.shape[indices[-1] :]


def _lookup(op: Op) -> Shape:
    return op["indices"].shape + op.data.shape[1:]


def _one_hot(op: Op) -> Shape:
    return with_new_dim(op["indices"].shape, op.options["axis"], known_ints(op["depth"])[0])


declare("GATHER", "data indices", "SELECTIONS", _gather)
declare("GATHER_ND", "data indices", "SELECTIONS", _gather_nd)
declare("EMBEDDING_LOOKUP", "indices data/weights", "SELECTIONS", _lookup)
declare("ONE_HOT", "indices depth on/data off", "SELECTIONS", _one_hot)
declare("DYNAMIC_UPDATE_SLICE", "data update begin", "SELECTIONS", data_shape)
declare("SCATTER_ND", "indices data shape", shape=stated_shape)
declare("SPARSE_TO_DENSE", "indices shape values default", "SELECTIONS")
declare("MATRIX_DIAG", "data", "SELECTIONS")
declare("MATRIX_SET_DIAG", "data | diagonal", "SELECTIONS", data_shape)
declare("STABLEHLO_GATHER", "data | indices")
declare("STABLEHLO_SCATTER", "data | indices update")
