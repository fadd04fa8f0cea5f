"""The peak memory of the processes that this one starts."""

import itertools
import threading
from contextlib import suppress
from typing import Self

import psutil

_SECONDS_BETWEEN_SAMPLES = 0.02
_SAMPLES_BETWEEN_LISTINGS = 10  # finding the descendants reads every process on the machine


class PeakMemory:
    """Samples the summed resident sizes of all descendants. A page that two share counts twice."""

    def __init__(self) -> None:
        self.bytes = 0
        self._done = threading.Event()
        self._sampler = threading.Thread(target=self._sample)

    def __enter__(self) -> Self:
        self._sampler.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._sampler.join()

    def _sample(self) -> None:
        for count in itertools.count():
            if self._done.wait(_SECONDS_BETWEEN_SAMPLES):
                return
            if count % _SAMPLES_BETWEEN_LISTINGS == 0:
                descendants = psutil.Process().children(recursive=True)
            total = 0
            for process in descendants:
                with suppress(psutil.NoSuchProcess):
                    total += process.memory_info().rss
            self.bytes = max(self.bytes, total)
