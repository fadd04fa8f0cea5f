"""What the child process is asked to do with a model, on any engine: run it, or time it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import Any, TypeVar

from unseam.execute.protocol import Sample

_Times = TypeVar("_Times")
_Place = TypeVar("_Place")


class Loaded(ABC):
    """One entry point of a model, on one engine."""

    @abstractmethod
    def run(self, sample: Sample) -> Sample:
        """The outputs are the caller's to keep. State is carried to the next call."""

    def timed_call(self, sample: Sample) -> Callable[[], object]:
        """What a timer repeats, with as little around the engine's own work as can be."""
        return partial(self.run, sample)

    def close(self) -> None:  # noqa: B027 - most hold nothing but memory
        pass


def paired(places: Sequence[_Place], sample: Sample) -> list[tuple[_Place, Any]]:
    """A strict `zip`, which the oldest Python of a runner lacks."""
    if len(places) != len(sample):
        raise ValueError(f"the model takes {len(places)} inputs, not {len(sample)}")
    return list(zip(places, sample))


Load = Callable[[], Loaded]
"""It is sent to the child, and called there."""


def run(load: Load, samples: list[Sample], carried: Sequence[tuple[int, int]] = ()) -> list[Sample]:
    """`carried` has each output that is an input of the next call, and that input."""
    results: list[Sample] = []
    with closing(load()) as loaded:
        for sample in map(list, samples):
            for output, position in carried if results else ():
                sample[position] = results[-1][output]
            results.append(loaded.run(sample))
    return results


def time(
    loads: Sequence[Load],
    samples: Sequence[Sample],
    timer: Callable[[Sequence[Callable[[], object]]], _Times],
) -> _Times:
    """Each on its own sample. `timer` is a function of `unseam.execute.timer`."""
    with ExitStack() as stack:
        loaded = [stack.enter_context(closing(load())) for load in loads]
        return timer([each.timed_call(x) for each, x in zip(loaded, samples)])
