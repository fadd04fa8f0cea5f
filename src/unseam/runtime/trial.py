"""Preparing a partition in a child process first, where a crash or a hang costs nothing."""

from contextlib import closing, suppress

from unseam.compare.inputs import draw_inputs
from unseam.execute.cache import Cache
from unseam.execute.engines.loaded import OnBackend
from unseam.execute.interface import Device, Part, Settings
from unseam.execute.process import ChildProcess

DEFAULT_SECONDS = 120.0


class Trials:
    """A pass is remembered for the same part, engine and device. A failure is tried again."""

    def __init__(self, cache: Cache, seconds: float = DEFAULT_SECONDS) -> None:
        self._cache, self._child = cache, ChildProcess(seconds)

    def failure(
        self, name: str, device: Device, part: Part, settings: Settings, artefact: bytes | None
    ) -> str | None:
        key = trial_key(name, device, part, settings, artefact)
        if self._cache.get(key) is not None:
            return None
        failure = self._child.call(_try, name, part, settings, artefact).failure
        if failure:
            return failure
        self._cache.put(key, b"passed")
        return None

    def close(self) -> None:
        """Ends the child. A later trial starts another."""
        self._child.stop()


def trial_key(
    name: str, device: Device, part: Part, settings: Settings, artefact: bytes | None
) -> object:
    compiled = Part(artefact).digest if artefact else None
    return ["trial", name, device, part.digest, compiled, settings.threads, dict(settings.options)]


def _try(name: str, part: Part, settings: Settings, artefact: bytes | None) -> None:
    # Some engines compile at the first call. An error in that is no verdict: the inputs are drawn.
    with closing(OnBackend(name, part, settings, 0, artefact)) as loaded, suppress(Exception):
        loaded.run(draw_inputs(part.model.entry_graphs[0], 1))
