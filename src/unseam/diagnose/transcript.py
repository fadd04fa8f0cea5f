"""Real sequences on stock LiteRT: a prompt, the model's own tokens, and on to the cache's end."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from unseam.compare.error import real
from unseam.compare.generator import Generator, Step
from unseam.compare.pairing import Pair, Side, pairs
from unseam.diagnose.trace import brief
from unseam.errors import UnseamError
from unseam.execute import Sample
from unseam.execute.litert_lm import MOST_TOKENS
from unseam.execute.runner import Runner
from unseam.execute.sequences import CHOSEN, Call
from unseam.ir import Array, Model

NEW_TOKENS = 16  # after each prompt
LAST_TOKENS = 8  # at the end of the cache
_MOST_SINGLE_CALLS = 512  # to fill a cache, where there is no prefill


class NotRun(Exception):
    """A runtime does not run the sequences. The text says why."""


def require_room(prompts: list[list[int]], most: int) -> None:
    for tokens in prompts:
        if not 0 < len(tokens) <= most:
            raise UnseamError(f"a prompt has {len(tokens):,} tokens; give 1 to {most:,}.")


class Transcript(NamedTuple):
    histories: list[list[int]]
    logits: list[Array]  # for each history, a row for each token that the model chose
    cache: Sample  # after the last
    known: Mapping[str, Array]  # what the encoder gave


@dataclass(frozen=True)
class Script:
    """The last prompt is followed by copies of itself, which prefill reads, up to `length`."""

    generator: Generator
    prompts: list[list[int]]
    encoder_input: Sample

    @property
    def prefill(self) -> Step | None:
        """The longest that leaves room for a second call."""
        half = self.generator.capacity // 2
        ranked = sorted(
            self.generator.prefills, key=lambda s: (s.length > half, abs(half - s.length))
        )
        return next(iter(ranked), None)

    @property
    def length(self) -> int:
        """The position of the last token to be chosen."""
        generator = self.generator
        if not generator.decode.cache:
            return generator.capacity
        most = MOST_TOKENS if self.prefill else _MOST_SINGLE_CALLS
        return min(generator.capacity - generator.decode.length + 1, most)

    def histories(self, to_the_end: bool = True) -> list[list[int]]:
        found = [[*prompt, *[CHOSEN] * NEW_TOKENS][: self.length + 1] for prompt in self.prompts]
        if to_the_end:
            room = self.length + 1 - len(found[-1])
            found[-1] += islice(cycle(self.prompts[-1]), max(room - LAST_TOKENS, 0))
            found[-1] += [CHOSEN] * min(room, LAST_TOKENS)
        return found

    def run(
        self, model: Model, runner: Runner, like: Transcript | None = None, to_the_end: bool = True
    ) -> Transcript:
        """`model` is given the tokens of `like`, or else chooses its own. Raises `NotRun`."""
        generator, histories = self.generator, self.histories(to_the_end)
        steps = [generator.decode, *filter(None, [self.prefill])]
        paired = [_pair(step.side, model) for step in steps]
        known, empty = self._encoded(model, runner), generator.empty_cache()

        def call(signature: int, start: int, predicts: int | None) -> Call:
            step, pair = steps[signature], paired[signature]
            sample = pair.for_tested(generator.sample(step, start, [], empty, known))
            for place, _ in _wired(step, pair)[1]:  # only the first call needs it
                sample[place] = np.zeros(0)
            return Call(signature, sample, start, predicts)

        first = paired[0].for_tested(generator.sample(generator.decode, 0, [], empty, known))
        sequences = [
            (
                like.histories[number] if like else history,
                [call(*each) for each in self._calls(history)],
            )
            for number, history in enumerate(histories)
        ]
        wired = [
            (pair.tested.graph, *_wired(step, pair))
            for step, pair in zip(steps, paired, strict=True)
        ]
        start = [first[place] for place, _ in wired[0][2]]
        reply = runner.litert.generate(model, runner.engine, wired, start, sequences)
        if reply.failure:
            raise NotRun(brief(reply.failure))
        found, cache = reply.value
        stored = paired[0].outputs[generator.decode.logits or 0]
        return Transcript(
            [h for h, _ in found], [real(rows, stored) for _, rows in found], cache, known
        )

    def _calls(self, history: list[int]) -> Iterator[tuple[int, int, int | None]]:
        """The signature, where its tokens start, and the position that it predicts."""
        generator, prefill, read = self.generator, self.prefill, 0
        for position in (n for n, token in enumerate(history) if token == CHOSEN):
            while generator.decode.cache and (left := position - 1 - read):
                # The short chunk comes first, while there is room for its padding.
                fits = prefill is not None and read + prefill.length <= generator.capacity
                yield int(fits), read, None
                read += (left % prefill.length or prefill.length) if prefill and fits else 1
            yield 0, read, position
            read += bool(generator.decode.cache)

    def _encoded(self, model: Model, runner: Runner) -> dict[str, Array]:
        """With the encoder's padding masks, which the decoder may need too."""
        if (encoder := self.generator.encoder) is None:
            return {}
        pair, decode = _pair(encoder, model), self.generator.decode
        run = runner.run(model, [pair.for_tested(self.encoder_input)], pair.tested.graph)
        if run.failure:
            raise NotRun(brief(run.failure))
        answer = pair.in_order(run.outputs[0])
        shapes = {decode.names[n]: decode.side.graph.inputs[n].shape for n in decode.masks}
        inputs = zip(encoder.names(encoder.graph.inputs), self.encoder_input, strict=True)
        masks = {name: x for name, x in inputs if x.ndim <= 2 and shapes.get(name) == x.shape}
        return masks | {name: answer[place] for name, place in self.generator.encoded.items()}


def _pair(side: Side, model: Model) -> Pair:
    for pair in pairs(side.model, model):
        if pair.reference == side:
            return pair
    raise NotRun(f"it has no signature {side.key}")


def _wired(step: Step, pair: Pair) -> tuple[int | None, list[tuple[int, int]], int | None]:
    """The places of the tokens, the cache and the logits, on the tested side."""
    graph = pair.tested.graph
    inputs = list(map(graph.inputs.index, pair.inputs))
    outputs = list(map(graph.outputs.index, pair.outputs))
    return (
        None if step.tokens is None else inputs[step.tokens],
        [(inputs[source], outputs[result]) for source, result in step.cache],
        None if step.logits is None else outputs[step.logits],
    )
