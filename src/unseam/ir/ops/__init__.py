"""Each builtin op, declared once. Any module here is found by itself."""

from collections.abc import Callable

from unseam.ir.declaration import DECLARED, Declaration, usual_options_table
from unseam.ir.dtypes import DType, Shape
from unseam.ir.graph import Op
from unseam.ir.schema import ENUMS


def declare(
    op_types: str,
    operands: str = "data",
    families: str = "",
    shape: Callable[[Op], Shape | list[Shape]] | None = None,
    *,
    gives: DType | str | None = None,
    options: str | None = None,
    least_outputs: int = 1,
) -> None:
    """Declare ops that have the same form.

    `operands` names the inputs in order, as in "left right/weights | bias". A slash gives one a
    second role, and a file that lacks those after the bar is still read. The one that the op works
    on is `data`: by default, the first. `families` names sets of `ir.opset`.

    `shape` gives that of the output, or a list for several, from static inputs. Outputs have the
    type of the data, but the last has the type that `gives` is, or names an option for. `options`
    is the schema's table, unless that is named after the op.
    """
    names = operands.replace("|", " ").split()
    positions = {role: at for at, name in enumerate(names) for role in name.split("/")}
    least_inputs = len(operands.partition("|")[0].split())
    for op_type in op_types.split():
        if op_type in DECLARED or op_type not in ENUMS["BuiltinOperator"]:
            raise ValueError(f"{op_type} is declared twice, or is not a builtin op")
        DECLARED[op_type] = Declaration(
            {"data": 0} | positions, least_inputs, least_outputs,
            options or usual_options_table(op_type), frozenset(families.split()), shape, gives,
        )  # fmt: skip
