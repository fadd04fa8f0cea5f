"""Time to the first token, and tokens a second, for the models that generate."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import numpy as np

from unseam.arguments.sources import container_at
from unseam.benchmark import intervals
from unseam.benchmark.case import BenchCase
from unseam.benchmark.configs import Choices
from unseam.benchmark.harness import Harness
from unseam.benchmark.result import Comparison, TokenRate
from unseam.compare.generator import Generator, generator_of
from unseam.compare.inputs import draw_inputs
from unseam.diagnose.trace import brief
from unseam.diagnose.transcript import NotRun
from unseam.display import Member
from unseam.execute import Engine, LiteRT, litert_lm, litert_lm_jobs
from unseam.execute.litert_lm import LiteRTLM, client_for
from unseam.execute.litert_lm_jobs import Setup
from unseam.execute.timer import medians_by_round

_PROMPT_TOKENS, _NEW_TOKENS = 256, 32


class _Timed(NamedTuple):
    case: BenchCase
    generator: Generator
    client: LiteRTLM | None


class _Times(NamedTuple):
    """In milliseconds, by round."""

    prompt_tokens: int
    first: list[float]
    each: list[float]


def token_rates(
    harness: Harness, cases: Sequence[BenchCase], choices: Choices, warnings: list[str]
) -> tuple[list[TokenRate], list[Comparison]]:
    """On each back end, the files take turns. LiteRT-LM runs them if it can run them all."""
    found = {case.name: generator_of(case.model) for case in cases if not case.bundle}
    rates: list[TokenRate] = []
    comparisons: list[Comparison] = []
    if not any(found.values()):
        return rates, comparisons
    with LiteRT(runner=harness.runner) as litert:
        timed = [_Timed(c, g, _client(c, litert)) for c in cases if (g := found.get(c.name))]
        in_client = all(each.client for each in timed)
        if in_client and not litert_lm.is_installed():
            in_client = False
            warnings.append(f"{litert_lm.NOT_INSTALLED}.")
        for backend in (name for name in choices.wanted if name in ("xnnpack", "gpu")):
            in_half = backend == "gpu" and choices.options.get("precision") != "fp32"
            engine: Engine = "gpu16" if in_half else "gpu" if backend == "gpu" else "xnnpack"
            threads = (choices.threads or 1) if in_client else 1
            try:
                times = (
                    _in_client(harness, timed, engine, threads)
                    if in_client
                    else _on_stock(harness, litert, timed, engine)
                )
            except NotRun as reason:
                warnings.append(f"Generating was not timed on {backend}: {reason}.")
                continue
            is_software = backend == "gpu" and not litert.gpu_is_real
            runtime = litert_lm.TITLE if in_client else "LiteRT"
            rates += [
                TokenRate(
                    each.case.name, runtime, backend, is_software, threads, own.prompt_tokens,
                    len(own.each), float(np.median(own.first)), 1e3 / float(np.median(own.each)),
                )
                for each, own in zip(timed, times, strict=True)
            ]  # fmt: skip
            comparisons += _compared(timed, times, backend, is_software)
    return rates, comparisons


def _client(case: BenchCase, litert: LiteRT) -> LiteRTLM | None:
    if not isinstance(source := case.source, Member):
        return None
    return client_for(source.file, container_at(source.file), source.name, litert)


def _in_client(harness: Harness, timed: list[_Timed], engine: Engine, threads: int) -> list[_Times]:
    """By LiteRT-LM's own benchmark, which stops at no token."""
    capacity = min(litert_lm.MOST_TOKENS, *(each.generator.capacity for each in timed))
    prompt, new = min(_PROMPT_TOKENS, capacity // 4), min(_NEW_TOKENS, capacity // 2)
    with ExitStack() as stack:
        setups = [
            Setup(
                stack.enter_context(each.client.as_file()),
                engine,
                min(each.generator.capacity, litert_lm.MOST_TOKENS),
                threads,
            )
            for each in timed
            if each.client
        ]
        reply = harness.call(
            litert_lm_jobs.benchmark, setups, prompt, new, harness.pace, harness.cores
        )
    if reply.failure:
        raise NotRun(brief(litert_lm.explained(reply)))
    return [_Times(prompt, *(np.array(own).T * 1e3).tolist()) for own in reply.value]


def _on_stock(
    harness: Harness, litert: LiteRT, timed: list[_Timed], engine: Engine
) -> list[_Times]:
    """One call of the encoder, if there is one, of the first prefill, and of decode."""
    calls, owners = [], list[int]()
    for number, (case, generator, _) in enumerate(timed):
        cache = generator.empty_cache()
        for step in [*generator.prefills[:1], generator.decode]:
            calls.append((case.model, step.side.graph, generator.sample(step, 0, [], cache, {})))
        if encoder := generator.encoder:
            calls.insert(-1, (case.model, encoder.graph, draw_inputs(encoder.graph, 0)))
        owners += [number] * (len(calls) - len(owners))
    reply = litert.time_entries(calls, engine, partial(medians_by_round, pace=harness.pace))
    if reply.failure:
        raise NotRun(brief(reply.failure))
    found = []
    for number, each in enumerate(timed):
        own = np.array(
            [ms for ms, owner in zip(reply.value, owners, strict=True) if owner == number]
        )
        prompt = sum(step.length for step in each.generator.prefills[:1]) + 1
        found.append(_Times(prompt, own.sum(axis=0).tolist(), own[-1].tolist()))
    return found


def _compared(
    timed: list[_Timed], times: list[_Times], backend: str, is_software: bool
) -> list[Comparison]:
    doubt = "the CPU imitates the GPU" if is_software else None
    found = []
    for what, rounds in (
        ("the first token", [t.first for t in times]),
        ("decoding", [t.each for t in times]),
    ):
        baseline, *others = (
            (f"{what} of {each.case.name} on {backend}", list(np.array(own)[:, None]))
            for each, own in zip(timed, rounds, strict=True)
        )
        found += [intervals.compare(baseline, other, doubt) for other in others]
    return found
