"""Vendors' compilers as judges. Each is an extra, and runs in a child process.

A tool is a module here with a function `ask_many(paths, target, python)`, which gives a
`ToolVerdict` for each model. `python` is the interpreter of an environment that has the tool; it
need not have Unseam.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Annotated


@dataclass(frozen=True)
class ToolCost:
    """A compiler's own estimate for one call. It does not time the ops that it leaves."""

    system: Annotated[str, "the chip and memory that it assumed"]
    cycles: int
    ms: float
    sram_bytes: int
    other_memory_bytes: Annotated[int, "flash and DRAM"]
    cpu_ops: int


@dataclass(frozen=True)
class ToolVerdict:
    """What a tool did with the first subgraph."""

    left: frozenset[int] = frozenset()  # the ops that it leaves on the CPU
    partitions: int = 0
    reasons: dict[int, str] = field(default_factory=dict)  # its own words, where it gives any
    version: str | None = None
    failure: str | None = None  # it ran, and rejected the model or crashed
    unavailable: str | None = None  # it is not there; says how to get it
    cost: ToolCost | None = None


def ask_tool(tool: str, path: Path, target: str, python: Path | None = None) -> ToolVerdict:
    return ask_tool_about(tool, [path], target, python)[0]


def ask_tool_about(
    tool: str, paths: Sequence[Path], target: str, python: Path | None = None
) -> list[ToolVerdict]:
    module = import_module(f"{__name__}.{tool}")
    return list(module.ask_many(paths, target, python or Path(sys.executable)))
