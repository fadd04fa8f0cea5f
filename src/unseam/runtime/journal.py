"""Enough of a stateful partition's past to rebuild its state on another back end."""

from collections.abc import Sequence

from unseam.backends.interface import BackendError, Executable
from unseam.ir import Array

_MOST_CALLS = 256
_MOST_BYTES = 16 * 2**20


class Journal:
    """A checkpoint of the variables, and the inputs of each call since.

    A call that fails may have changed half of the state, so none is taken from the back end then.
    """

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._checkpoint: list[Array] | None = None
        self._calls: list[tuple[list[Array], int]] = []
        self._bytes = 0
        self._whole = True

    def record(self, executable: Executable, inputs: Sequence[Array], entry: int) -> None:
        """After a call that succeeded."""
        if not self._whole:
            return
        copies = []
        for value in inputs:
            copies.append(value.copy())
            self._bytes += value.nbytes
        self._calls.append((copies, entry))
        if len(self._calls) >= _MOST_CALLS or self._bytes > _MOST_BYTES:
            self.clear()
            self._checkpoint = executable.save_state()
            self._whole = self._checkpoint is not None

    def replay(self, executable: Executable, output_counts: Sequence[int]) -> None:
        if not self._whole:
            raise BackendError("the model's state cannot be moved; `reset` starts it afresh")
        if self._checkpoint is not None:
            executable.restore_state(self._checkpoint)
        for inputs, entry in self._calls:
            executable.invoke(inputs, [None] * output_counts[entry], entry)
