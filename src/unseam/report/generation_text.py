"""Sequences of tokens, for a terminal."""

import math
from collections.abc import Iterator, Sequence

from unseam.diagnose.result import Continuation, Generated
from unseam.report.wording import printable

_END_OF_PROMPT = 60  # characters


def generation_lines(results: Sequence[Generated], verbose: bool) -> Iterator[str]:
    """Texts are given where they differ; and where there is a tokenizer, the first is anyway."""
    has_text = any(result.has_text and result.continuations for result in results)
    for result in results:
        yield f"Sequences {result.where}, up to position {result.length:,}:"
        if result.why_not_run is not None:
            yield f"  not run: {printable(result.why_not_run)}"
            continue
        yield f"  {result.agreement:.1%} of {result.tokens:,} tokens agree, given the same history"
        apart = "" if result.divergence is None else f"; KL divergence {result.divergence:.2g}"
        yield f"  error {result.error:.2g} (limit {result.limit:.2g}){apart}"
        for number, each in enumerate(result.continuations):
            is_news = each.first_divergence is not None or (has_text and not number)
            if verbose or (is_news and result.has_text == has_text):
                yield from (f"  {printable(line)}" for line in _texts(each))


def _texts(found: Continuation) -> Iterator[str]:
    cut = len(found.prompt) > _END_OF_PROMPT
    yield f"after {'...' * cut}{found.prompt[-_END_OF_PROMPT:]!r}"
    if found.first_divergence is None:
        yield f"  both      {found.expected!r}"
        return
    yield f"  expected  {found.expected!r}"
    yield f"  got       {found.actual!r}"
    odds = ""
    if found.margin is not None:
        times = math.exp(min(found.margin, 700))
        odds = f", where the original found its own {times:.3g} times as likely"
    yield f"  they part at token {found.first_divergence + 1}{odds}"
