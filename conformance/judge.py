"""What stock LiteRT says about a case, remembered on disk so that rules are cheap to recheck."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

from conformance.cases import Case, generate
from unseam.compare.error import relative_error, steps_apart
from unseam.execute import Engine, GpuSplit, LiteRT, Observation, Sample
from unseam.ir import Array, Model, Tensor
from unseam.tflite import to_bytes

CACHE = Path(__file__).parent.parent / ".conformance_cache"
SAMPLE_COUNT = 3
FLOAT_LIMIT = 1e-3
STEP_LIMIT = 3
_MOST_DISCARDS_IN_A_ROW = 30
_TIMED_OUT = "gave no answer"


class Judge:
    """Stock LiteRT. With `cache=None` every question is put to it afresh."""

    def __init__(self, litert: LiteRT, cache: Path | None = CACHE) -> None:
        self._litert = litert
        self._folder = cache and cache / (
            litert.host.version if litert.has_runner else version("ai-edge-litert")
        )
        self.discarded = 0

    def runnable(self, op_type: str, first_seed: int = 0) -> Iterator[Case]:
        """Endless cases for an op, in order of seed, without those that the CPU cannot run."""
        last_good = first_seed
        for seed in count(first_seed):
            case = generate(op_type, seed)
            if (failure := self.cpu_failure(case)) is None:
                last_good = seed
                yield case
                continue
            self.discarded += 1
            if seed - last_good > _MOST_DISCARDS_IN_A_ROW:
                if self._litert.has_runner:  # the op is newer than its runtime
                    return
                raise RuntimeError(f"the CPU runs no {op_type} case: {failure}\n{case.text}")

    def cpu_failure(self, case: Case) -> str | None:
        """Why LiteRT's own kernels do not give the outputs that the case declares, if so."""
        model = case.model()
        samples = case.samples(model, SAMPLE_COUNT)

        def ask() -> str | None:
            run = self._litert.run(model, samples, "builtin")
            if run.failure:
                return run.failure
            for tensor, array in zip(model.graphs[0].outputs, run.outputs[0], strict=True):
                if array.shape != tensor.shape and not tensor.is_dynamic:
                    return f"{tensor!r} came out as {list(array.shape)}"
            return None

        failure: str | None = self._remembered("builtin", model, samples, ask)
        return failure

    def observe(self, model: Model, engine: Engine) -> Observation:
        fields = self._remembered(
            engine, model, [], lambda: asdict(self._litert.observe(model, engine))
        )
        return Observation(**fields | {"splits": [GpuSplit(*split) for split in fields["splits"]]})

    def wrong_answer(self, case: Case, engine: Engine) -> str | None:
        """How the delegate's outputs differ from those of LiteRT's own kernels, if they do."""
        model = case.model()
        samples = case.samples(model, SAMPLE_COUNT)

        def ask() -> str | None:
            expected = self._litert.run(model, samples, "builtin")
            actual = self._litert.run(model, samples, engine)
            if failure := expected.failure or actual.failure:
                return f"it does not run: {failure}"
            differences = (
                difference(tensor, a, b)
                for pair in zip(expected.outputs, actual.outputs, strict=True)
                for tensor, a, b in zip(model.graphs[0].outputs, *pair, strict=True)
            )
            return next(filter(None, differences), None)

        question = f"{engine}-values-{FLOAT_LIMIT}-{STEP_LIMIT}"
        answer: str | None = self._remembered(question, model, samples, ask)
        return answer

    def _remembered(
        self, question: str, model: Model, samples: list[Sample], ask: Callable[[], Any]
    ) -> Any:
        if self._folder is None:
            return ask()
        digest = hashlib.sha256(to_bytes(model))
        for array in (array for sample in samples for array in sample):
            digest.update(
                repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
            )
        path = self._folder / question / digest.hexdigest()[:32]
        # A file that another process is still writing is not yet JSON, so it counts as missing.
        with suppress(OSError, ValueError):
            return json.loads(path.read_text())
        answer = ask()
        if _TIMED_OUT not in (text := json.dumps(answer)):
            with suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text)
        return answer


def difference(tensor: Tensor, expected: Array, actual: Array) -> str | None:
    if tensor.quantization and tensor.dtype.bits <= 8:
        steps = steps_apart(expected, actual)
        return f"{tensor!r} is off by {steps:g} steps" if steps > STEP_LIMIT else None
    error = relative_error(expected, actual, tensor)
    if tensor.quantization and steps_apart(expected, actual) <= STEP_LIMIT:
        return None
    return f"{tensor!r} has a relative error of {error:.2g}" if error > FLOAT_LIMIT else None
