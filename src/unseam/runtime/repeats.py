"""Making a call like the last one, with other values.

This is all the overhead that a model of a few microseconds sees, so it is written out flat. A
repeat that meets anything unusual gives None, and the session makes the call with every check.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from numpy import ndarray

from unseam.execute.engines.interpreter import LITERT_ERRORS, InterpreterExecutable
from unseam.ir import Array
from unseam.runtime.executor import Call, Executor
from unseam.runtime.ports import Interface, Outputs

Repeat: TypeAlias = Callable[[Any], Outputs | None]


@dataclass(slots=True)
class Turns:
    """A session's calls take turns, until it is closed."""

    lock: threading.RLock = field(default_factory=threading.RLock)
    are_over: bool = False


def repeat_of(interface: Interface, executor: Executor, last: list[Array], turns: Turns) -> Repeat:
    if sole := executor.sole_call():
        executable = sole.runner.now.executable
        if isinstance(executable, InterpreterExecutable):
            return _on_interpreter(interface, sole, executable, last, turns)
    return _on_any(interface, executor, last, turns)


def _on_any(interface: Interface, executor: Executor, last: list[Array], turns: Turns) -> Repeat:
    pick, aliases, lock = interface.picker(), interface.output_aliases, turns.lock
    expected = [(position, array.dtype, array.shape) for position, array in enumerate(last)]
    call, positions = executor.shortest_call()
    wanted = list(zip(positions, interface.output_names, strict=True))

    def repeat(inputs: Any) -> Outputs | None:
        arrays = pick(inputs) if type(inputs) is dict else inputs
        if type(arrays) is not list or len(inputs) != len(expected):
            return None
        for position, dtype, shape in expected:
            array = arrays[position]
            is_alike = type(array) is ndarray and array.dtype is dtype and array.shape == shape
            if not (is_alike and array.flags.c_contiguous):
                return None
        outputs = Outputs()
        outputs.aliases = aliases
        with lock:
            if turns.are_over:
                return None
            results = call(arrays)
            for position, name in wanted:
                outputs[name] = results[position].copy()
        return outputs

    return repeat


def _on_interpreter(
    interface: Interface,
    call: Call,
    executable: InterpreterExecutable,
    last: list[Array],
    turns: Turns,
) -> Repeat:
    """Straight to LiteRT's native calls, which check the shapes but not the byte order."""
    pick, aliases, lock = interface.picker(), interface.output_aliases, turns.lock
    runner, entry, names = call.runner, call.entry, interface.output_names
    prepared, journal, handles = runner.now, runner.journal, executable.handles
    write, run, graph, sources, _, copies = handles[entry]
    feeds = [(position, last[position].dtype, index) for position, index in enumerate(sources)]
    wanted = list(zip(names, copies, strict=True))

    def repeat(inputs: Any) -> Outputs | None:
        arrays = pick(inputs) if type(inputs) is dict else inputs
        if type(arrays) is not list or len(inputs) != len(feeds):
            return None
        outputs = Outputs()
        outputs.aliases = aliases
        with lock:
            if turns.are_over or runner.now is not prepared or executable.handles is not handles:
                return None
            try:
                for position, dtype, index in feeds:
                    array = arrays[position]
                    if type(array) is not ndarray or array.dtype is not dtype:
                        return None
                    write(index, array, graph)
            except ValueError:
                return None
            try:
                run(graph)
                try:
                    for name, copy in wanted:
                        outputs[name] = copy()
                except ValueError:
                    outputs.update(zip(names, executable.copied_outputs(entry), strict=True))
            except LITERT_ERRORS as error:
                arrays = interface.accept(arrays)
                results = runner.recover(executable.failure("run", error), arrays, entry)
                outputs.update(zip(names, map(ndarray.copy, results), strict=True))
                return outputs
            if journal:
                journal.record(executable, arrays, entry)
        return outputs

    return repeat
