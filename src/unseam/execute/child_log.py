"""What a child prints, call by call."""

import os
import threading

from unseam.execute.child import END_OF_CALL

_LAST_WORDS = 2.0  # seconds; a process that the child started may hold the pipe for ever


class ChildLog:
    """Give `inlet` to the child as its stderr, and then close it."""

    def __init__(self) -> None:
        outlet, self.inlet = os.pipe()
        self._text, self._changed = bytearray(), threading.Condition()
        self.is_closed = False
        threading.Thread(target=self._collect, args=(outlet,), daemon=True).start()

    def of_call(self, seconds: float) -> str | None:
        """What was printed until the call ended. None if its end does not come."""
        with self._changed:
            self._changed.wait_for(lambda: END_OF_CALL in self._text or self.is_closed, seconds)
            text, found, rest = self._text.partition(END_OF_CALL)
            self._text = rest if found else text
        return _decoded(text) if found else None

    def rest(self) -> str:
        """Of a child that has ended."""
        with self._changed:
            self._changed.wait_for(lambda: self.is_closed, _LAST_WORDS)
            return _decoded(self._text.replace(END_OF_CALL, b""))

    def _collect(self, outlet: int) -> None:
        while not self.is_closed:
            chunk = os.read(outlet, 1 << 16)
            with self._changed:
                self._text += chunk
                self.is_closed = not chunk
                self._changed.notify()
        os.close(outlet)


def _decoded(text: bytearray) -> str:
    return text.decode(errors="replace").replace("\r\n", "\n")
