"""LiteRT-LM, as the judge of a `.litertlm`. It is another build of LiteRT, and an extra."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from unseam.execute import gpu_log
from unseam.execute.litert import DEFAULT_TIME_LIMIT, LiteRT
from unseam.execute.litert_lm_jobs import Setup
from unseam.execute.process import ChildProcess, Reply
from unseam.execute.protocol import Engine
from unseam.ir import Model
from unseam.tflite.containers import Container

TITLE = "LiteRT-LM"
DECODER = "tf_lite_prefill_decode"
"""The section that holds the language model itself."""

NOT_INSTALLED = 'LiteRT-LM is not installed; `pip install ".[litert-lm]"` adds it'
MOST_TOKENS = 8192
"""Of a sequence. A larger cache is often a placeholder, which the runtime resizes."""


def client_for(
    source: Path | bytes, container: Container | None, name: str, litert: LiteRT
) -> "LiteRTLM | None":
    """If the model of that name is one that LiteRT-LM runs, and the user has named no runner."""
    if not container or (container.suffix, name) != (".litertlm", DECODER) or litert.has_runner:
        return None
    return LiteRTLM(container, source if isinstance(source, Path) else None, litert)


def is_installed() -> bool:
    return find_spec("litert_lm") is not None


def explained(reply: Reply) -> str:
    """Why a job failed. For a file that does not load, only the log says."""
    seen = gpu_log.observe(reply.log, reply.failure)
    if seen.outcome == "fails" and seen.splits:
        return "it needs the GPU to take every op"
    return seen.failure or reply.failure or ""


@dataclass(frozen=True)
class LiteRTLM:
    """Runs one file, with `models` in place of its own. Each call has a process of its own."""

    container: Container
    path: Path | None  # of the container
    litert: LiteRT
    models: Mapping[str, Model] = field(default_factory=dict)

    def with_models(self, models: Mapping[str, Model]) -> "LiteRTLM":
        return replace(self, models={**self.models, **models})

    def call(
        self, job: Callable[..., Any], engine: Engine, capacity: int | None, *rest: object
    ) -> Reply:
        """`job` is from `litert_lm_jobs`."""
        with self.as_file() as path, ChildProcess(DEFAULT_TIME_LIMIT, TITLE) as child:
            child.deadline = self.litert.deadline
            reply = child.call(
                job, Setup(path, engine, capacity and min(capacity, MOST_TOKENS)), *rest
            )
        return reply._replace(failure=explained(reply)) if reply.failure else reply

    @contextmanager
    def as_file(self) -> Iterator[str]:
        if self.path and not self.models:
            yield str(self.path)
            return
        write = partial(self.container.write, self.models)
        with self.litert.scratch_file(".litertlm", write) as path:
            yield path
