"""Ops are declared once, and read by name."""

import re
from pathlib import Path

import pytest

import unseam
from unseam.ir import opset
from unseam.ir.declaration import DECLARED
from unseam.ir.ops import declare
from unseam.ir.text import parse

LAYERS = {
    "CONV_2D": "CONV_2D(f32[1, 4, 4, 3], const(f32[2, 1, 1, 3]){})",
    "TRANSPOSE_CONV": "TRANSPOSE_CONV([1, 4, 4, 2], const(f32[2, 1, 1, 3]), f32[1, 4, 4, 3]{})",
}


def only_op(text):
    (op,) = parse(text).graphs[0].ops
    return op


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_has_the_same_names_in_any_order(layer):
    op = only_op(LAYERS[layer].format(", const(f32[2])"))
    assert [x.shape for x in (op.data, op.weights, op.bias)] == [(1, 4, 4, 3), (2, 1, 1, 3), (2,)]
    assert op.inputs_with(bias=None) == list(op.inputs[:-1])
    for left_out in ("", ", None"):
        bare = only_op(LAYERS[layer].format(left_out))
        assert bare.bias is None
        given = bare.inputs_with(data=op.data, weights=op.weights, bias=op.bias)
        assert given[-3:] == list(op.inputs[-3:])


def test_an_operand_that_the_op_lacks():
    op = only_op("TANH(f32[2])")
    assert op.get("axis") is None
    with pytest.raises(KeyError):
        op["axis"]


@pytest.mark.parametrize("op_type", ["ADD", "ADDD"])
def test_only_a_builtin_is_declared_and_only_once(op_type):
    with pytest.raises(ValueError, match=op_type):
        declare(op_type)


def test_each_family_that_an_op_names_exists():
    for op_type, declared in DECLARED.items():
        assert all(op_type in getattr(opset, family) for family in declared.families)


def test_the_source_reads_only_declared_names():
    """A rule that misspells one would report every op as malformed."""
    reads = re.compile(r'\b(?:op|layer|reader|producer)(?:\[|\.get\()"(\w+)"')
    root = Path(unseam.__file__).parent
    sources = [
        path for name in ("ir", "rewrites", "targets") for path in root.glob(f"{name}/**/*.py")
    ]
    used = {name for path in sources for name in reads.findall(path.read_text(encoding="utf-8"))}
    assert "axis" in used
    assert used <= {name for declared in DECLARED.values() for name in declared.positions}
