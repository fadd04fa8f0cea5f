"""Holding a model that generates to the original: on real steps, and over whole sequences.

The judge gets single steps, with the cache that a real sequence has left, as it gets any sample.
Then each side runs the sequences with its own cache, and is given the reference's tokens.
"""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from unseam.compare.comparison import quantising_noise
from unseam.compare.divergence import (
    allowance_for,
    first_difference,
    gaps_between,
    log_probabilities,
    mean_divergence,
    ruin,
)
from unseam.compare.error import real
from unseam.compare.generator import Generator, Step, generator_of
from unseam.compare.inputs import Kind, draw_inputs
from unseam.compare.judge import Judge, Tolerance
from unseam.compare.noise import Precision
from unseam.compare.pairing import pairs
from unseam.compare.probes import Probe
from unseam.diagnose.conversation import Conversation
from unseam.diagnose.result import Continuation, Generated
from unseam.diagnose.transcript import (
    NotRun,
    Script,
    Transcript,
    require_room,
)
from unseam.errors import UnseamError
from unseam.execute import Sample, litert_lm
from unseam.execute.litert_lm import LiteRTLM
from unseam.execute.runner import Runner
from unseam.execute.sequences import CHOSEN
from unseam.ir import Array, Graph, Model

_DRAWN_LENGTHS = (3, 7)  # of the prompts that stand in for those, where there is no tokenizer
_LARGE_CACHE = 64 * 2**20  # bytes; each step's answers hold a copy


def checked_prompts(given: str | Iterable[str], models: Iterable[Model]) -> list[str]:
    prompts = [given] if isinstance(given, str) else list(given)
    if prompts and not any(map(generator_of, models)):
        raise UnseamError("--prompt is for a model that generates tokens, and this is not one.")
    if any(
        not prompt or "\0" in prompt or re.search("[\ud800-\udfff]", prompt) for prompt in prompts
    ):
        raise UnseamError("a prompt is empty, or is not text.")
    return prompts


@dataclass
class Generation:
    generator: Generator
    cpu: Runner
    prompts: Sequence[str] = ()  # the user's
    client: LiteRTLM | None = None  # with the original's file
    tolerance: Tolerance = Tolerance()  # noqa: RUF009
    encoder_input: Sample | None = None
    other: Model | None = None  # of any two: it may be a quantised form of the original
    not_checked: list[str] = field(default_factory=list)

    @property
    def model(self) -> Model:
        return self.generator.decode.side.model

    @property
    def has_client(self) -> bool:
        return self._by_client is not None

    @cached_property
    def has_large_cache(self) -> bool:
        return sum(each.nbytes for each in self.generator.empty_cache()) >= _LARGE_CACHE

    def probes(self, graph: Graph) -> list[Probe]:
        """There are none unless it reads tokens. If the model does not run, an empty cache."""
        generator = self.generator
        step = next((each for each in generator.steps if each.side.graph is graph), None)
        if step is None:
            return []
        empty, ran = generator.empty_cache(), self._transcript
        if ran is None:
            sample = generator.sample(step, 0, self._script.prompts[0], empty, {})
            return [Probe("an empty cache", sample, is_generated=True)]
        if not step.cache:
            samples = [generator.sample(step, 0, each, [], ran.known) for each in ran.histories]
            return [
                Probe(f"sequence {n}", each, is_generated=True) for n, each in enumerate(samples)
            ]
        return [
            Probe(
                f"position {start}",
                generator.sample(
                    step, start, ran.histories[-1], ran.cache if start else empty, ran.known
                ),
                is_generated=True,
            )
            for start in self._starts(step)
        ]

    def on_stock(self, model: Model, runner: Runner) -> Generated | None:
        """None if the original does not run."""
        script, expected = self._script, self._transcript
        if expected is None:
            return None
        result = self._result("LiteRT", runner)
        try:
            actual = script.run(model, runner, expected)
            ours, theirs = (
                log_probabilities(np.concatenate(each.logits)) for each in (expected, actual)
            )
            agree = ours.argmax(axis=-1) == theirs.argmax(axis=-1)
            own = expected if agree.all() else script.run(model, runner, to_the_end=False)
        except NotRun as reason:
            result.why_not_run = str(reason)
            return result
        result.tokens, result.agreement = len(agree), float(agree.mean())
        result.divergence = mean_divergence(ours, theirs)
        gaps = gaps_between(ours, theirs)
        chosen = np.take_along_axis(gaps, ours.argmax(axis=-1)[:, None], axis=-1)
        self._judge(result, gaps, chosen, runner.precision)
        result.continuations = list(
            map(partial(self._continuation, expected, own), range(len(script.prompts)))
        )
        return result

    def on_client(self, tested: LiteRTLM, runner: Runner) -> Generated:
        """`runner` says on which of its engines."""
        assert self._by_client
        result = self._result(litert_lm.TITLE, runner)
        try:
            gaps, result.tokens, found = self._by_client.with_file(tested, runner.engine)
        except NotRun as reason:
            result.why_not_run = str(reason)
            return result
        apart = sum(each.first_divergence is not None for each in found)
        result.agreement, result.continuations = 1 - apart / max(result.tokens, 1), found
        self._judge(result, gaps, gaps, runner.precision)
        return result

    def _result(self, runtime: str, runner: Runner) -> Generated:
        precision = "float16" if runner.precision.is_half else "float32"
        return Generated(runtime, runner.name.partition("16")[0], precision, self._script.length)

    def _judge(self, result: Generated, gaps: Array, chosen: Array, precision: Precision) -> None:
        """`chosen` has the gaps for the tokens that the original chooses."""
        logits = (
            np.concatenate(self._transcript.logits)
            if self._transcript
            else np.full(1, math.log(self.generator.vocabulary))
        )
        largest = float(np.abs(logits[np.abs(logits) < 1e4]).max(initial=1e-30))
        result.error = float(gaps.max(initial=0)) / largest
        if self.tolerance.error is not None and result.error <= self.tolerance.error:
            result.limit = self.tolerance.error
            return
        allowed = allowance_for(gaps, logits, precision, partial(self._noise, precision))
        excess = max(allowed.excess(gaps), ruin(chosen) if precision.is_half else 0)
        result.limit = result.error / excess if 0 < excess < math.inf else allowed.most / largest

    def _noise(self, precision: Precision) -> list[tuple[Array, Array]]:
        decode, judge = self.generator.decode, self._step_judge
        if judge is None or decode.logits is None:
            return []
        found = judge.rounded_otherwise(decode.logits, precision)
        logits = [
            real(each[decode.logits], judge.graph.outputs[decode.logits]) for each in judge.expected
        ]
        for pair in pairs(self.model, self.other, is_any_two=True) if self.other else ():
            for copy in (pair.reference == decode.side and quantising_noise(judge, pair)) or ():
                moves = (each[decode.logits] for each in copy)
                found += [
                    (y, y + move.reshape(y.shape)) for y, move in zip(logits, moves, strict=True)
                ]
        return found

    @cached_property
    def _step_judge(self) -> Judge | None:
        graph = self.generator.decode.side.graph
        samples = [probe.sample for probe in self.probes(graph)]
        run = self.cpu.run(self.model, samples, graph)
        return None if run.failure else Judge(graph, samples, run.outputs, self.cpu.evaluate)

    def _starts(self, step: Step) -> list[int]:
        """The first position and the last; and for decoding, the prompt's end and the middle."""
        last = max(self._script.length - step.length, 0)
        inner = [len(self._script.prompts[-1]), last // 2]
        has_inner = step is self.generator.decode and not self.has_large_cache
        return sorted({0, last, *(min(each, last) for each in inner if has_inner)})

    def _continuation(self, expected: Transcript, own: Transcript, number: int) -> Continuation:
        prompt, history = self._script.prompts[number], self._script.histories(False)[number]
        span = slice(len(prompt), len(prompt) + history.count(CHOSEN))
        ours, theirs = expected.histories[number][span], own.histories[number][span]
        margin = None
        if (first := first_difference(ours, theirs)) is not None:
            row = expected.logits[number][first]
            margin = float(row[ours[first]] - row[theirs[first]])
        words = (" ".join(map(str, each)) for each in (prompt, ours, theirs))
        return Continuation(next(words), next(words), next(words), first, margin)

    @cached_property
    def _transcript(self) -> Transcript | None:
        try:
            return self._script.run(self.model, self.cpu)
        except NotRun as reason:
            self.not_checked.append(
                f"Sequences, as stock LiteRT does not run the original ({reason})."
            )
            return None

    @cached_property
    def _script(self) -> Script:
        generator, encoder = self.generator, self.generator.encoder
        if self._by_client:
            prompts = self._by_client.prompts
        elif self.prompts:
            prompts = list(map(self._numbers, self.prompts))
        else:
            rng = np.random.default_rng(0)
            lengths = (min(each, generator.capacity - 1) for each in _DRAWN_LENGTHS)
            prompts = [rng.integers(generator.vocabulary, size=each).tolist() for each in lengths]
        drawn = draw_inputs(encoder.graph, 0, kind=Kind.POSITIVE) if encoder else []
        script = Script(generator, prompts, self.encoder_input or drawn)
        require_room(prompts, script.length)
        if script.length < generator.capacity - generator.decode.length:
            self.not_checked.append(f"Positions past {script.length:,}, of {generator.capacity:,}.")
        return script

    @cached_property
    def _by_client(self) -> Conversation | None:
        if self.client is None:
            return None
        if not litert_lm.is_installed():
            self.not_checked.append(f"The file in the app's runtime: {litert_lm.NOT_INSTALLED}.")
            return None
        try:
            return Conversation.of(self.client, self.generator.capacity, self.prompts)
        except NotRun as reason:
            why = f"it does not run the original on the CPU ({reason})"
            self.not_checked.append(f"The file in {litert_lm.TITLE}, as {why}.")
            return None

    def _numbers(self, prompt: str) -> list[int]:
        words, count = prompt.replace(",", " ").split(), self.generator.vocabulary
        if all(word.isdecimal() and len(word) < 10 and int(word) < count for word in words):
            return list(map(int, words))
        why = f" {self.not_checked[-1]}" if self.not_checked else ""
        raise UnseamError(
            f"there is no tokenizer here for --prompt; give token numbers below {count:,}, as in"
            f" '1 42 7'.{why}"
        )
