"""Holding a model that generates to the original: on real steps, and over whole sequences.

The judge gets single steps, with the cache that a real sequence has left, as it gets any sample.
Then each side runs the sequences with its own cache, and is given the reference's tokens.
"""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from unseam.compare.divergence import (
    allowance_for,
    gaps_between,
    log_probabilities,
    mean_divergence,
)
from unseam.compare.generator import Generator, Step, generator_of
from unseam.compare.inputs import Kind, draw_inputs
from unseam.compare.judge import Judge, Tolerance
from unseam.compare.noise import Precision
from unseam.compare.probes import Probe
from unseam.diagnose.result import Continuation, Generated
from unseam.diagnose.trace import brief
from unseam.diagnose.transcript import LAST_TOKENS, NEW_TOKENS, NotRun, Script, Transcript
from unseam.errors import UnseamError
from unseam.execute import Sample, litert_lm, litert_lm_jobs
from unseam.execute.litert_lm import LiteRTLM
from unseam.execute.runner import Runner
from unseam.execute.sequences import CHOSEN
from unseam.ir import Array, Graph, Model

PROMPTS = ("Here is a riddle:", "Once upon a time, there was")
_DRAWN_LENGTHS = (3, 7)  # of the prompts that stand in for those, where there is no tokenizer
_LARGE_CACHE = 64 * 2**20  # bytes; each step's answers hold a copy
_SURE = math.log(0.9)


def checked_prompts(given: str | Iterable[str], models: Iterable[Model]) -> list[str]:
    prompts = [given] if isinstance(given, str) else list(given)
    if prompts and not any(map(generator_of, models)):
        raise UnseamError("--prompt is for a model that generates tokens, and this is not one.")
    if any(
        not prompt or "\0" in prompt or re.search("[\ud800-\udfff]", prompt) for prompt in prompts
    ):
        raise UnseamError("a prompt is empty, or is not text.")
    return prompts


class _Reference(NamedTuple):
    """What LiteRT-LM makes of the original, on the CPU. The last prompt nearly fills the cache."""

    prompts: list[tuple[str, list[int]]]
    asked: list[tuple[str, int]]
    answers: list[litert_lm_jobs.Generated]


@dataclass
class Generation:
    generator: Generator
    cpu: Runner
    prompts: Sequence[str] = ()  # the user's
    client: LiteRTLM | None = None  # with the original's file
    tolerance: Tolerance = Tolerance()  # noqa: RUF009
    encoder_input: Sample | None = None
    not_checked: list[str] = field(default_factory=list)

    @property
    def model(self) -> Model:
        return self.generator.decode.side.model

    @property
    def has_client(self) -> bool:
        return self._by_client is not None

    def probes(self, graph: Graph) -> list[Probe]:
        """None for a signature that reads no tokens. If the model does not run, an empty cache."""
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
            for start in self._starts(step, sum(each.nbytes for each in empty))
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
        self._judge(result, gaps_between(ours, theirs), runner.precision)
        result.continuations = list(
            map(partial(self._continuation, expected, own), range(len(script.prompts)))
        )
        return result

    def on_client(self, tested: LiteRTLM, runner: Runner) -> Generated:
        """`runner` says on which of its engines."""
        reference, result = self._by_client, self._result(litert_lm.TITLE, runner)
        assert reference and self.client
        texts, capacity = [each.text for each in reference.answers], self.generator.capacity
        reply = tested.call(
            litert_lm_jobs.generate, runner.engine, capacity, reference.asked, texts
        )
        if reply.failure:
            result.why_not_run = brief(reply.failure)
            return result
        both = list(zip(reference.answers, reply.value, strict=True))
        ours = np.array([score for each in reference.answers for score in each.scores])
        theirs = np.array([score for each in reply.value for score in each.scores])
        gaps = gaps_between(ours, theirs) if len(ours) == len(theirs) else np.array([np.inf])
        firsts = [_first_difference(a.tokens, b.tokens) for a, b in both]
        for (expected, actual), first in zip(both, firsts, strict=True):
            # Up to where they part, both had the same history.
            result.tokens += len(expected.tokens) if first is None else first + 1
            if first is not None and any(each > _SURE for each in actual.scores[first : first + 1]):
                gaps = np.append(gaps, np.inf)  # it chose against its own scores
        result.agreement = 1 - sum(first is not None for first in firsts) / max(result.tokens, 1)
        self._judge(result, gaps, runner.precision)
        others = (
            self._scores_for([actual.text for _, actual in both]) if result.agreement < 1 else None
        )
        for number, ((expected, actual), first) in enumerate(zip(both, firsts, strict=True)):
            margin = (
                None
                if first is None or not others
                else _margin(expected.scores, others[number], first)
            )
            prompt = reference.prompts[number][0]
            result.continuations.append(
                Continuation(prompt, expected.text, actual.text, first, margin)
            )
        return result

    def _result(self, runtime: str, runner: Runner) -> Generated:
        precision = "float16" if runner.precision.is_half else "float32"
        return Generated(runtime, runner.name.partition("16")[0], precision, self._script.length)

    def _judge(self, result: Generated, gaps: Array, precision: Precision) -> None:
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
        excess = allowed.excess(gaps)
        result.limit = result.error / excess if 0 < excess < math.inf else allowed.most / largest

    def _noise(self, precision: Precision) -> list[tuple[Array, Array]]:
        judge = self._step_judge
        return (
            judge.rounded_otherwise(self.generator.decode.logits or 0, precision) if judge else []
        )

    @cached_property
    def _step_judge(self) -> Judge | None:
        graph = self.generator.decode.side.graph
        samples = [probe.sample for probe in self.probes(graph)]
        run = self.cpu.run(self.model, samples, graph)
        return None if run.failure else Judge(graph, samples, run.outputs, self.cpu.evaluate)

    def _starts(self, step: Step, cache_bytes: int) -> list[int]:
        """The first position and the last; and for decoding, the prompt's end and the middle."""
        last = max(self._script.length - step.length, 0)
        inner = [len(self._script.prompts[-1]), last // 2]
        has_inner = step is self.generator.decode and cache_bytes < _LARGE_CACHE
        return sorted({0, last, *(min(each, last) for each in inner if has_inner)})

    def _continuation(self, expected: Transcript, own: Transcript, number: int) -> Continuation:
        prompt, history = self._script.prompts[number], self._script.histories(False)[number]
        span = slice(len(prompt), len(prompt) + history.count(CHOSEN))
        ours, theirs = expected.histories[number][span], own.histories[number][span]
        margin = None
        if (first := _first_difference(ours, theirs)) is not None:
            row = expected.logits[number][first]
            margin = float(row[ours[first]] - row[theirs[first]])
        words = (" ".join(map(str, each)) for each in (prompt, ours, theirs))
        return Continuation(next(words), next(words), next(words), first, margin)

    def _scores_for(self, texts: list[str]) -> list[list[float]] | None:
        assert self.client and self._by_client
        asked = [
            (prompt, text) for (prompt, _), text in zip(self._by_client.asked, texts, strict=True)
        ]
        reply = self.client.call(litert_lm_jobs.score, "xnnpack", self.generator.capacity, asked)
        return None if reply.failure else list(reply.value)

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
            prompts = [tokens for _, tokens in self._by_client.prompts[:-1]]
        elif self.prompts:
            prompts = list(map(self._numbers, self.prompts))
        else:
            rng = np.random.default_rng(0)
            lengths = (min(each, generator.capacity - 1) for each in _DRAWN_LENGTHS)
            prompts = [rng.integers(generator.vocabulary, size=each).tolist() for each in lengths]
        drawn = draw_inputs(encoder.graph, 0, kind=Kind.POSITIVE) if encoder else []
        script = Script(generator, prompts, self.encoder_input or drawn)
        self._require_room(prompts, script.length)
        if script.length < generator.capacity - generator.decode.length:
            self.not_checked.append(f"Positions past {script.length:,}, of {generator.capacity:,}.")
        return script

    @cached_property
    def _by_client(self) -> _Reference | None:
        if self.client is None:
            return None
        if not litert_lm.is_installed():
            self.not_checked.append(f"The file in the app's runtime: {litert_lm.NOT_INSTALLED}.")
            return None
        capacity = min(self.generator.capacity, litert_lm.MOST_TOKENS)
        room = max(capacity - LAST_TOKENS - 1, capacity // 2)
        reply = self.client.call(
            litert_lm_jobs.prompts, "xnnpack", capacity, list(self.prompts or PROMPTS), room
        )
        if not reply.failure:
            prompts = reply.value
            if not self.prompts:  # a tiny cache has no room for the built-in ones
                prompts[:-1] = [each for each in prompts[:-1] if len(each[1]) <= room] or prompts[
                    -1:
                ]
            self._require_room([tokens for _, tokens in prompts], capacity - 1)
            asked = [(text, min(NEW_TOKENS, capacity - len(tokens))) for text, tokens in prompts]
            reply = self.client.call(litert_lm_jobs.generate, "xnnpack", capacity, asked, None)
        if reply.failure:
            why = f"it does not run the original on the CPU ({brief(reply.failure)})"
            self.not_checked.append(f"The file in {litert_lm.TITLE}, as {why}.")
            return None
        return _Reference(prompts, asked, reply.value)

    def _numbers(self, prompt: str) -> list[int]:
        words, count = prompt.replace(",", " ").split(), self.generator.vocabulary
        if all(word.isdecimal() and len(word) < 10 and int(word) < count for word in words):
            return list(map(int, words))
        why = f" {self.not_checked[-1]}" if self.not_checked else ""
        raise UnseamError(
            f"there is no tokenizer here for --prompt; give token numbers below {count:,}, as in"
            f" '1 42 7'.{why}"
        )

    def _require_room(self, prompts: list[list[int]], most: int) -> None:
        for tokens in prompts:
            if not 0 < len(tokens) <= most:
                raise UnseamError(f"a prompt has {len(tokens):,} tokens; give 1 to {most:,}.")


def _first_difference(ours: list[int], theirs: list[int]) -> int | None:
    shared = min(len(ours), len(theirs))
    return (
        None if ours == theirs else next((n for n in range(shared) if ours[n] != theirs[n]), shared)
    )


def _margin(own: list[float], other: list[float], place: int) -> float | None:
    margin = own[place] - other[place] if place < min(len(own), len(other)) else math.nan
    return margin if math.isfinite(margin) else None
