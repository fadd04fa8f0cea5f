"""The model in memory. It knows LiteRT's ops, and nothing about bytes on disk or targets."""

from unseam.ir.builder import Builder
from unseam.ir.dtypes import Array, DType, Shape
from unseam.ir.graph import ABSENT, Graph, Metadata, Model, Op, Origin, Signature
from unseam.ir.tensor import Buffer, Quantization, Tensor, same_quantization

__all__ = [
    "ABSENT",
    "Array",
    "Buffer",
    "Builder",
    "DType",
    "Graph",
    "Metadata",
    "Model",
    "Op",
    "Origin",
    "Quantization",
    "Shape",
    "Signature",
    "Tensor",
    "same_quantization",
]
