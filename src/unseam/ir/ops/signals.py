"""Ops that make or read complex numbers."""

from unseam.ir.dtypes import DType
from unseam.ir.ops import declare
from unseam.ir.shapes import data_shape
from unseam.ir.signals import transform_shape

declare("RFFT2D", "data | length", shape=transform_shape, gives=DType.COMPLEX64)
declare("COMPLEX_ABS IMAG REAL", shape=data_shape, gives=DType.FLOAT32)
