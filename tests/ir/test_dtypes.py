import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unseam.ir import DType, Quantization, Tensor
from unseam.ir.dtypes import pack
from unseam.ir.schema import ENUMS
from unseam.ir.values import dequantize, quantize


def test_types_are_numbered_as_in_the_schema():
    assert {dtype.name: dtype.value for dtype in DType} == ENUMS["TensorType"]


@pytest.mark.parametrize(
    ("dtype", "values", "stored"),
    [
        (DType.INT4, [1, -2, -8], b"\xe1\x08"),
        (DType.UINT4, [15, 1], b"\x1f"),
        (DType.INT2, [1, -1, 0, -2, 1], b"\x8d\x01"),
    ],
)
def test_small_elements_fill_the_low_bits_first(dtype, values, stored):
    assert pack(np.array(values), dtype) == stored


@given(st.sampled_from([DType.INT2, DType.INT4, DType.UINT4, DType.INT8, DType.INT64]), st.data())
def test_integers_survive_packing(dtype, data):
    values = data.draw(st.lists(st.integers(*dtype.limits), min_size=1, max_size=9))
    tensor = Tensor.constant(np.array(values), dtype)
    assert (tensor.ints(), len(tensor.data)) == (values, tensor.nbytes)


def test_quantisation_follows_its_axis_and_saturates():
    columns = Quantization.affine([0.5, 2.0], [1, 0], axis=1)
    stored = quantize(np.array([[1.0, 4.0], [99.0, -6.0]]), DType.INT8, columns)
    assert stored.tolist() == [[3, 2], [127, -3]]
    assert dequantize(stored.T, columns.along(0)).tolist() == [[1, 63], [4, -6]]
