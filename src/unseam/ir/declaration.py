"""What is known about one type of op. `ir.ops` fills the table, and `ir.opset` sums it up."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from unseam.ir.dtypes import DType, Shape
from unseam.ir.schema import ENUMS, FIELDS

_TABLES_BY_OP = {table.upper().removesuffix("OPTIONS"): table for table in FIELDS}


def usual_options_table(op_type: str) -> str | None:
    """Most tables are named after their op."""
    return _TABLES_BY_OP.get(op_type.replace("_", ""))


@dataclass(frozen=True, slots=True)
class Declaration:
    positions: dict[str, int]  # of the inputs, by name
    least_inputs: int
    least_outputs: int
    options_table: str | None
    families: frozenset[str] = frozenset()
    shape: Callable[[Any], Shape | list[Shape]] | None = None
    gives: DType | str | None = None


class _Declared(dict[str, Declaration]):
    def __missing__(self, op_type: str) -> Declaration:
        """Any other builtin has data and a result. Of a newer op, not even that is known."""
        known = int(op_type in ENUMS["BuiltinOperator"])
        return Declaration({"data": 0}, known, known, usual_options_table(op_type))


DECLARED = _Declared()
