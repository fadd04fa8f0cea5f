"""The part of a context that its builders, graphs and tensors know."""

from typing import Protocol
from weakref import WeakSet

from unseam.webnn.errors import InvalidStateError, named


class _Owned(Protocol):
    def destroy(self) -> None: ...


class Owner:
    def __init__(self, backend: str, threads: int | None) -> None:
        self._backend, self._threads = backend, threads
        self._owned: WeakSet[_Owned] = WeakSet()
        self._lost = False

    def _doing(self, action: str) -> named:
        if self._lost:
            raise InvalidStateError(f"{action}: the context has been destroyed")
        return named(action)
