"""An executable made of one compiled graph for each entry graph."""

from collections.abc import Callable, Sequence
from typing import Protocol

from unseam.execute.engines.wiring import Wiring
from unseam.execute.interface import BackendError, Executable, Part, cause_of
from unseam.ir import Array


class CompiledGraph(Protocol):
    """Runs the plain graph of a `Wiring`."""

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array | None]) -> Sequence[Array]: ...

    def close(self) -> None: ...


class CompiledExecutable(Executable):
    """`compile_entry` is not asked for an entry that computes nothing."""

    def __init__(
        self, engine: str, part: Part, compile_entry: Callable[[int, Wiring], CompiledGraph]
    ) -> None:
        self._engine = engine
        self._entries: list[tuple[Wiring, CompiledGraph | None]] = []
        try:
            if part.model.has_state:
                raise BackendError("it does not keep variables")
            for entry, graph in enumerate(part.model.entry_graphs):
                wiring = Wiring(part, graph)
                compiled = compile_entry(entry, wiring) if wiring.outputs else None
                self._entries.append((wiring, compiled))
        except Exception as error:  # the engines' errors share no narrower class
            self.close()
            raise BackendError(f"{engine} cannot prepare it: {self._explain(error)}") from None

    def invoke(
        self, inputs: Sequence[Array], outputs: Sequence[Array | None], entry: int = 0
    ) -> Sequence[Array]:
        if not self._entries:
            raise BackendError("the partition is closed")
        wiring, compiled = self._entries[entry]
        try:
            if compiled and wiring.is_direct:
                return compiled.run(inputs, outputs)
            computed = compiled.run(*wiring.narrow(inputs, outputs)) if compiled else []
            return wiring.widen(inputs, outputs, computed)
        except Exception as error:
            raise BackendError(f"{self._engine} cannot run it: {self._explain(error)}") from None

    def close(self) -> None:
        super().close()
        entries, self._entries = self._entries, []
        for _, compiled in entries:
            if compiled:
                compiled.close()

    def _explain(self, error: Exception) -> str:
        return cause_of(error)
