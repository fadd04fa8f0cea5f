"""Real sequences in LiteRT-LM, which hands out texts and their scores, but no logits."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from unseam.compare.divergence import first_difference, gaps_between
from unseam.diagnose.result import Continuation
from unseam.diagnose.trace import brief
from unseam.diagnose.transcript import LAST_TOKENS, NEW_TOKENS, NotRun, require_room
from unseam.execute import Engine, litert_lm_jobs
from unseam.execute.litert_lm import MOST_TOKENS, LiteRTLM
from unseam.execute.litert_lm_jobs import Answer
from unseam.ir import Array

PROMPTS = ("Here is a riddle:", "Once upon a time, there was")
_SURE = math.log(0.9)


@dataclass(frozen=True)
class Conversation:
    """What it makes of the original, on the CPU. The last prompt nearly fills the cache."""

    client: LiteRTLM
    capacity: int
    prompts: list[list[int]]
    asked: list[tuple[str, int]]  # each prompt's text, and the tokens to follow it
    answers: list[Answer]

    @staticmethod
    def of(client: LiteRTLM, capacity: int, texts: Sequence[str]) -> "Conversation":
        """Raises `NotRun`."""
        capacity = min(capacity, MOST_TOKENS)
        room = max(capacity - LAST_TOKENS - 1, capacity // 2)
        job = litert_lm_jobs.prompts
        *prompts, long = _ask(client, job, "xnnpack", capacity, list(texts or PROMPTS), room)
        if not texts:  # a tiny cache has no room for the built-in ones
            prompts = [each for each in prompts if len(each[1]) <= room] or [long]
        tokens = [own for _, own in prompts]
        require_room(tokens, capacity - 1)
        asked = [(text, min(NEW_TOKENS, capacity - len(own))) for text, own in [*prompts, long]]
        answers = _ask(client, litert_lm_jobs.generate, "xnnpack", capacity, asked, None)
        return Conversation(client, capacity, tokens, asked, answers)

    def with_file(self, tested: LiteRTLM, engine: Engine) -> tuple[Array, int, list[Continuation]]:
        """The gaps between the scores of the original's texts; how many tokens both sides chose
        after the same history; and what they chose. Raises `NotRun`."""
        texts = [each.text for each in self.answers]
        answers = _ask(tested, litert_lm_jobs.generate, engine, self.capacity, self.asked, texts)
        ours, theirs = (
            np.array([score for each in side for score in each.scores])
            for side in (self.answers, answers)
        )
        gaps = gaps_between(ours, theirs) if len(ours) == len(theirs) else np.array([np.inf])
        both = list(zip(self.answers, answers, strict=True))
        firsts = [first_difference(expected.tokens, actual.tokens) for expected, actual in both]
        others = self._scores(answers) if any(first is not None for first in firsts) else []
        compared, found = 0, []
        for number, ((expected, actual), first) in enumerate(zip(both, firsts, strict=True)):
            margin = None
            compared += len(expected.tokens) if first is None else first + 1
            if first is not None:
                margin = _margin(expected.scores, others[number] if others else [], first)
                if any(score > _SURE for score in actual.scores[first : first + 1]):
                    gaps = np.append(gaps, np.inf)  # it chose against its own scores
            prompt = self.asked[number][0]
            found.append(Continuation(prompt, expected.text, actual.text, first, margin))
        return gaps, compared, found

    def _scores(self, answers: list[Answer]) -> list[list[float]]:
        """The original's, for another's texts. They only explain a verdict."""
        asked = [(text, each.text) for (text, _), each in zip(self.asked, answers, strict=True)]
        return self.client.call(litert_lm_jobs.score, "xnnpack", self.capacity, asked).value or []


def _ask(
    client: LiteRTLM, job: Callable[..., Any], engine: Engine, capacity: int, *arguments: object
) -> Any:
    reply = client.call(job, engine, capacity, *arguments)
    if reply.failure:
        raise NotRun(brief(reply.failure))
    return reply.value


def _margin(own: list[float], other: list[float], place: int) -> float | None:
    margin = own[place] - other[place] if place < min(len(own), len(other)) else math.nan
    return margin if math.isfinite(margin) else None
