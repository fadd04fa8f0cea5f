"""Reading the cases, and building one as a user would."""

import json
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from unseam import webnn
from unseam.ir import Array, DType

_SPECIAL = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf, "-0": -0.0}
_BIG_INTEGER = re.compile(r"-?\d+n")


@dataclass(frozen=True)
class Case:
    file: str  # without its extension
    name: str
    graph: dict[str, Any]
    metric: str
    tolerance: float

    @property
    def id(self) -> str:
        return f"{self.file}: {self.name}"

    @property
    def operations(self) -> frozenset[str]:
        return frozenset(operator["name"] for operator in self.graph["operators"])


def read_cases(path: Path) -> list[Case]:
    return [
        Case(path.stem, c["name"], c["graph"], c["tolerance"]["metric"], c["tolerance"]["value"])
        for c in json.loads(path.read_text(encoding="utf-8"))["cases"]
    ]


def _number(value: Any) -> Any:
    """What JSON cannot hold comes as a string. Any other value is returned as it is."""
    if not isinstance(value, str):
        return value
    return int(value[:-1]) if _BIG_INTEGER.fullmatch(value) else _SPECIAL.get(value, value)


def array_of(operand: dict[str, Any]) -> Array:
    data, descriptor = operand["data"], operand["descriptor"]
    dtype = DType[descriptor["dataType"].upper()].numpy
    with np.errstate(over="ignore"):
        if not isinstance(data, list):
            return np.broadcast_to(np.array(_number(data), dtype), descriptor["shape"])
        return np.array(list(map(_number, data)), dtype).reshape(descriptor["shape"])


def snake_case(name: str) -> str:
    return re.sub(r"NaN|ND|[A-Z]", lambda word: "_" + word[0].lower(), name)


def build(case: Case, context: webnn.MLContext) -> webnn.MLGraph:
    builder, given = context.create_graph_builder(), case.graph["inputs"]
    operands: dict[str, webnn.MLOperand] = {}

    def resolve(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(resolve, value))
        if isinstance(value, str) and value in given and value not in operands:
            operands[value] = _declare(builder, value, given[value])
        return operands[value] if isinstance(value, str) and value in operands else _number(value)

    for operator in case.graph["operators"]:
        arguments, options = [], {}
        for argument in operator["arguments"]:
            ((key, value),) = argument.items()
            if key == "options":
                options = {snake_case(name): resolve(each) for name, each in value.items()}
            else:
                arguments.append(resolve(value))
        result = getattr(builder, snake_case(operator["name"]))(*arguments, **options)
        names = operator["outputs"]
        operands.update(
            {names: result} if isinstance(names, str) else zip(names, result, strict=True)
        )
    return builder.build({name: operands[name] for name in case.graph["expectedOutputs"]})


def _declare(builder: webnn.MLGraphBuilder, name: str, operand: dict[str, Any]) -> webnn.MLOperand:
    shape, data_type = operand["descriptor"]["shape"], operand["descriptor"]["dataType"]
    if operand.get("constant"):
        return builder.constant(array_of(operand), shape, data_type)
    return builder.input(name, shape, data_type)
