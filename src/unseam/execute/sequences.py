"""The job of running a model that generates: call after call, with its cache fed back.

Like `stock`, this needs only NumPy.
"""

from contextlib import ExitStack, closing
from typing import Any, NamedTuple, Optional

import numpy as np
from numpy.typing import NDArray

from unseam.execute.jobs import Load
from unseam.execute.protocol import Sample

CHOSEN = -1
"""In a history, a token that the model is to choose."""


class Wiring(NamedTuple):
    """Of one signature, by the places of its inputs and outputs."""

    load: Load
    tokens: Optional[int]
    cache: list[tuple[int, int]]
    logits: Optional[int]


class Call(NamedTuple):
    signature: int
    sample: Sample  # but for the cache, and the tokens
    start: int  # the position of its first token
    predicts: Optional[int]  # the position of the token whose logits are wanted


def run(
    wirings: list[Wiring], empty: Sample, sequences: list[tuple[list[int], list[Call]]]
) -> tuple[list[tuple[list[int], NDArray[Any]]], Sample]:
    """For each history, its tokens and the logits; and the cache at the end of the last."""
    found, cache = [], empty
    with ExitStack() as stack:
        loaded = [stack.enter_context(closing(each.load())) for each in wirings]
        for history, calls in sequences:
            history, cache, rows = list(history), empty, []
            for call in calls:
                wiring = wirings[call.signature]
                answer = loaded[call.signature].run(_filled(call, wiring, history, cache))
                cache = [answer[output] for _, output in wiring.cache]
                if call.predicts is not None and wiring.logits is not None:
                    logits = answer[wiring.logits]
                    row = call.predicts - 1 - call.start
                    rows.append(logits.reshape(-1, logits.shape[-1])[row].copy())
                    if history[call.predicts] == CHOSEN:
                        history[call.predicts] = int(rows[-1].argmax())
            found.append((history, np.stack(rows)))
    return found, cache


def _filled(call: Call, wiring: Wiring, history: list[int], cache: Sample) -> Sample:
    sample = list(call.sample)
    for (place, _), value in zip(wiring.cache, cache):
        sample[place] = value
    if wiring.tokens is not None:
        tokens = sample[wiring.tokens] = np.zeros_like(sample[wiring.tokens])
        known = history[call.start : call.start + tokens.shape[-1]]
        tokens[..., : len(known)] = np.maximum(known, 0)
    return sample
