"""The real TFLite Micro, from the `tflite-micro` package, in a child process: it can crash."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from unseam.execute.process import ChildProcess
from unseam.ir.dtypes import Array

_HEAD = re.compile(r"Arena allocation head (\d+) bytes")


class MicroRun(NamedTuple):
    outputs: list[bytes]  # of every call
    head: int  # the planned part of the arena, as Micro reports it


class MicroFailed(Exception):
    pass


def run_on_micro(
    child: ChildProcess, model: bytes, calls: Sequence[Sequence[Array]], room: int = 2**22
) -> MicroRun:
    """Invoke one interpreter, with an arena of `room` bytes, on each list of inputs in turn."""
    outputs, failure, log = child.call(_invoke, model, calls, room)
    if failure:
        raise MicroFailed(f"{failure}\n{log}")
    return MicroRun(outputs, int(_HEAD.findall(log)[-1]))


def _invoke(model: bytes, calls: Sequence[Sequence[Array]], room: int) -> list[bytes]:
    from tflite_micro import runtime

    count = runtime.schema_fb.Model.GetRootAs(model).Subgraphs(0).OutputsLength()
    interpreter = runtime.Interpreter.from_bytes(model, arena_size=room)
    outputs = []
    for inputs in calls:
        for index, value in enumerate(inputs):
            interpreter.set_input(value, index)
        interpreter.invoke()
        outputs += [interpreter.get_output(index).tobytes() for index in range(count)]
    interpreter.print_allocations()
    return outputs
