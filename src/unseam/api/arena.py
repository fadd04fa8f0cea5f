"""`arena`: one offset for every buffer, fixed ahead of time."""

import math
import os
from dataclasses import replace
from pathlib import Path

from unseam.arguments.sources import ModelSource, StrPath, check_destination, load
from unseam.errors import UnseamError
from unseam.memory import pack, validate
from unseam.memory.arena import table
from unseam.memory.arena.micro import model_arena, plan_for_micro
from unseam.memory.arena.result import ArenaResult, PlacedBuffer
from unseam.memory.micro import ALIGNMENT
from unseam.optimise.files import accept_loss
from unseam.tflite import write_model


def arena(
    source: ModelSource,
    output: StrPath | None = None,
    *,
    seconds: float = 10.0,
    alignment: int | None = None,
    drop_unknown_fields: bool = False,
) -> ArenaResult:
    """Pack a model's tensors, or the rows of a CSV file of lifetimes, into one arena.

    `output` gets the model with TFLite Micro's offline memory plan, or the table with offsets. The
    search lasts up to `seconds`, and ends as soon as it reaches the lower bound. `alignment` is for
    tables, where it is 1 by default; a model has Micro's 16.
    """
    if not 0 <= seconds < math.inf:
        raise UnseamError(f"the time to search is {seconds} seconds; give a finite one, 0 or more.")
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    destination = None if output is None else Path(output)
    if destination:
        check_destination(destination, [path])
    if path and path.suffix.lower() in table.SUFFIXES:
        result = _of_table(path, destination, seconds, 1 if alignment is None else alignment)
    elif alignment in (None, ALIGNMENT):
        result = _of_model(source, destination, seconds, drop_unknown_fields)
    else:
        raise UnseamError(f"a model is aligned to {ALIGNMENT} bytes, as TFLite Micro requires.")
    return replace(result, output=str(destination)) if destination else result


def _of_model(
    source: ModelSource, destination: Path | None, seconds: float, drop_unknown_fields: bool
) -> ArenaResult:
    model = load(source)
    if destination is None:
        return model_arena(model, seconds)
    if destination.suffix.lower() in table.SUFFIXES:
        raise UnseamError(
            "a model's plan is written as a .tflite; --format json lists its offsets."
        )
    if any(tensor.external for graph in model.graphs for tensor in graph.tensors()):
        raise UnseamError("the model has weights in other files, which TFLite Micro cannot read.")
    losses = accept_loss(model, drop_unknown_fields)
    planned, result = plan_for_micro(model, seconds)
    write_model(planned, destination)
    return replace(result, notes=[*result.notes, *losses])


def _of_table(path: Path, destination: Path | None, seconds: float, alignment: int) -> ArenaResult:
    if destination and destination.suffix.lower() == ".tflite":
        raise UnseamError("a table's offsets are written as a table; name a .csv file.")
    named, other_columns = table.read_table(path)
    blocks = list(named.values())
    packing = pack(blocks, alignment, seconds)
    if faults := validate(blocks, packing.offsets, packing.size, alignment):
        raise AssertionError(f"the packer is at fault: {faults[0]}")
    buffers = [
        PlacedBuffer(name, "row", block.start, block.end, block.size, offset)
        for (name, block), offset in zip(named.items(), packing.offsets, strict=True)
    ]
    if destination:
        table.write_table(buffers, destination)
    notes = [f"The column {name} is ignored." for name in other_columns]
    return ArenaResult(
        str(path), packing.size, packing.lower_bound, packing.gap, alignment, buffers, notes=notes
    )
