"""Comparisons and logic. Results are uint8 0 or 1, and any uint8 but 0 counts as true."""

from __future__ import annotations

import numpy as np

from unseam.webnn.arguments import broadcast
from unseam.webnn.builder.call import Recorder, also_spelt
from unseam.webnn.nodes import Value
from unseam.webnn.operand import MLOperand


class Logic(Recorder):
    def equal(self, a: MLOperand, b: MLOperand, *, label: str = "") -> MLOperand:
        """a == b."""
        return self._relation("equal", a, b, label)

    def not_equal(self, a: MLOperand, b: MLOperand, *, label: str = "") -> MLOperand:
        """a != b."""
        return self._relation("notEqual", a, b, label)

    def greater(self, a: MLOperand, b: MLOperand, *, label: str = "") -> MLOperand:
        """a > b."""
        return self._relation("greater", a, b, label)

    def greater_or_equal(self, a: MLOperand, b: MLOperand, *, label: str = "") -> MLOperand:
        """a >= b."""
        return self._relation("greaterOrEqual", a, b, label)

    def lesser(self, a: MLOperand, b: MLOperand, *, label: str = "") -> MLOperand:
        """a < b."""
        return self._relation("lesser", a, b, label)

    def lesser_or_equal(self, a: MLOperand, b: MLOperand, *, label: str = "") -> MLOperand:
        """a <= b."""
        return self._relation("lesserOrEqual", a, b, label)

    def logical_and(self, a: MLOperand, b: MLOperand, *, label: str = "") -> MLOperand:
        """Whether both are true."""
        return self._relation("logicalAnd", a, b, label)

    def logical_or(self, a: MLOperand, b: MLOperand, *, label: str = "") -> MLOperand:
        """Whether either is true."""
        return self._relation("logicalOr", a, b, label)

    def logical_xor(self, a: MLOperand, b: MLOperand, *, label: str = "") -> MLOperand:
        """Whether exactly one is true."""
        return self._relation("logicalXor", a, b, label)

    @also_spelt(a="x")
    def logical_not(self, x: MLOperand, *, label: str = "") -> MLOperand:
        """Whether x is zero."""
        return self._predicate("logicalNot", x, label)

    @also_spelt(x="a")
    def is_nan(self, a: MLOperand, *, label: str = "") -> MLOperand:
        """Whether a is NaN."""
        return self._predicate("isNaN", a, label)

    @also_spelt(x="a")
    def is_infinite(self, a: MLOperand, *, label: str = "") -> MLOperand:
        """Whether a is infinite, of either sign."""
        return self._predicate("isInfinite", a, label)

    def where(
        self,
        condition: MLOperand,
        true_value: MLOperand,
        false_value: MLOperand,
        *,
        label: str = "",
    ) -> MLOperand:
        """`true_value` where `condition` is true, and `false_value` elsewhere. All broadcast."""
        with self._call("where", label) as call:
            mask = call.operand("condition", condition)
            chosen = call.operand("true_value", true_value)
            other = call.operand("false_value", false_value, like=chosen)
            shape = broadcast(mask.shape, chosen.shape, other.shape)
            return call.result([mask, chosen, other], shape, chosen.data_type)

    def where_(
        self,
        condition: MLOperand,
        true_value: MLOperand,
        false_value: MLOperand,
        *,
        label: str = "",
    ) -> MLOperand:
        """pywebnn's `where`, whose condition may also be of a wider integer type."""
        with self._call("where", label) as call:
            data_type = call.value("condition", condition).data_type
        if data_type in ("int32", "uint32", "int64", "uint64"):
            zero = Value(data_type, (), constant=np.zeros((), data_type))
            condition = self.not_equal(condition, MLOperand(self, zero), label=label)
        return self.where(condition, true_value, false_value, label=label)

    def _relation(self, op: str, a: MLOperand, b: MLOperand, label: str) -> MLOperand:
        with self._call(op, label) as call:
            left = call.operand("a", a)
            right = call.operand("b", b, like=left)
            return call.result([left, right], broadcast(left.shape, right.shape), "uint8")

    def _predicate(self, op: str, a: MLOperand, label: str) -> MLOperand:
        with self._call(op, label) as call:
            value = call.operand("a", a)
            return call.result([value], value.shape, "uint8")
