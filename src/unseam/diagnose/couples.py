"""The models that `verify` compares, from one file or two, and all that it finds about each two."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from unseam.arguments.sources import container_at, load
from unseam.compare.dataset import Dataset
from unseam.compare.generator import generator_of
from unseam.compare.labels import Labels
from unseam.compare.pairing import Pair
from unseam.diagnose.answers import NoReference
from unseam.diagnose.examiner import Examiner
from unseam.diagnose.generation import Generation
from unseam.diagnose.result import Generated, SignatureResult
from unseam.diagnose.sampling import Sampling
from unseam.errors import UnseamError
from unseam.execute.litert_lm import client_for
from unseam.execute.runner import Runner
from unseam.ir import Model
from unseam.tflite.containers import Container


class File(NamedTuple):
    source: Path | bytes
    container: Container | None
    models: dict[str, Model]  # by name; a bare model has none

    @staticmethod
    def read(source: Path | bytes) -> "File":
        container = container_at(source)
        models = (
            {n: container.model(n) for n in container.names} if container else {"": load(source)}
        )
        for model in models.values():
            model.unknown_fields = []  # pieces are written, and nobody keeps them as the model
        return File(source, container, models)


@dataclass(frozen=True, eq=False)
class Couple:
    files: tuple[File, File]
    names: tuple[str, str]

    @property
    def first(self) -> Model:
        return self.files[0].models[self.names[0]]

    @property
    def second(self) -> Model:
        return self.files[1].models[self.names[1]]


def couples_of(first: File, second: File) -> list[Couple]:
    """By their names, unless each file has one model."""
    if len(first.models) == len(second.models) == 1:
        return [Couple((first, second), (next(iter(first.models)), next(iter(second.models))))]
    if found := [Couple((first, second), (n, n)) for n in first.models if n in second.models]:
        return found
    ours, theirs = (", ".join(each.models) or "one model" for each in (first, second))
    raise UnseamError(
        f"the files cannot be compared: the first has {ours}, and the second {theirs}."
    )


@dataclass
class Examined:
    signatures: list[SignatureResult] = field(default_factory=list)
    skipped: dict[str | None, NoReference] = field(default_factory=dict)  # by signature
    generated: list[Generated] = field(default_factory=list)


@dataclass
class Examination:
    examiner: Examiner
    given: Mapping[Pair, Dataset]
    labels: Mapping[Pair, Labels]
    prompts: Sequence[str]
    needs_steps: bool  # for the user's samples, metrics or gates

    def __call__(self, couple: Couple, chosen: list[Pair], sampling: Sampling) -> Examined:
        found, examiner, is_two = Examined(), self.examiner, couple.first is not couple.second
        generation = self._generation(couple)
        if generation and any(p.reference == generation.generator.decode.side for p in chosen):
            if self._passes_in_client(couple, generation, found) and not self.needs_steps:
                # Another build has nothing to add about the GPU, but two models may still differ.
                cpu = examiner.engine.on("xnnpack")
                examiner = replace(examiner, engine=cpu, in_float16=False)
                chosen = chosen * is_two
            if chosen and not examiner.engine.child:
                examiner.progress("Running sequences", 0, 1)
                on_stock = generation.on_stock(couple.second, _as_in_an_app(examiner))
                found.generated += [on_stock] if on_stock else []
        on_cpu = examiner.engine.is_stock_cpu and examiner.reference.is_stock_cpu
        for pair in chosen:
            steps = generation.probes(pair.reference.graph) if generation else []
            data = self.given.get(pair) or sampling.drawn(pair, examiner.reference, on_cpu, steps)
            try:
                result = examiner.result(pair, data, pair not in self.given, self.labels.get(pair))
            except NoReference as reason:
                if pair in self.given:
                    raise
                found.skipped[pair.tested.key] = reason
                continue
            result.model, result.backend = couple.names[0] or None, examiner.engine.name
            result.inputs = "generated" if steps and pair not in self.given else result.inputs
            found.signatures.append(result)
        examiner.not_checked += generation.not_checked if generation else []
        return found

    def _passes_in_client(self, couple: Couple, generation: Generation, found: Examined) -> bool:
        """Says whether LiteRT-LM has found the model right on the GPU."""
        engine, second = self.examiner.engine, couple.files[1]
        tested = client_for(second.source, second.container, couple.names[1], engine.litert)
        is_needed = engine.name == "gpu" or (
            engine.name == "xnnpack" and couple.first is not couple.second
        )
        if not (tested and is_needed and generation.has_client):
            return False
        self.examiner.progress("Running in LiteRT-LM", 0, 1)
        found.generated.append(generation.on_client(tested, _as_in_an_app(self.examiner)))
        return engine.name == "gpu" and found.generated[-1].passed

    def _generation(self, couple: Couple) -> Generation | None:
        if (generator := generator_of(couple.first)) is None:
            return None
        first, cpu = couple.files[0], self.examiner.engine.on("xnnpack")
        client = client_for(first.source, first.container, couple.names[0], cpu.litert)
        heard = next(
            (data[0] for p, data in self.given.items() if p.reference == generator.encoder), None
        )
        limits = self.examiner.tolerance
        return Generation(generator, cpu, self.prompts, client, limits, heard, couple.second)


def _as_in_an_app(examiner: Examiner) -> Runner:
    engine = examiner.engine
    return engine.on("gpu16") if engine.name == "gpu" and examiner.in_float16 else engine
