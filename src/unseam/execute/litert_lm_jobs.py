"""What the child process is asked to do with LiteRT-LM, on which apps run a `.litertlm`.

It hands out text, and the log-probability of each token of a given text, but no logits.
"""

import random
import sys
from bisect import bisect
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

from unseam.execute.host import pin
from unseam.execute.protocol import COMPILED_MARK
from unseam.execute.timer import Pace, repeat

_SPARE_TOKENS = 2  # a text can be read back as fewer tokens, and would seem to have ended


class Setup(NamedTuple):
    path: str
    engine: str  # "xnnpack", "gpu" for float32, or "gpu16"
    capacity: int | None  # by default, the file's own
    threads: int = 1


class Answer(NamedTuple):
    """A text that ends early ends with the token that stopped it."""

    text: str
    tokens: list[int]
    scores: list[float]  # log-probabilities


def load(setup: Setup) -> None:
    _engine(setup).close()


def prompts(setup: Setup, texts: list[str], room: int) -> list[tuple[str, list[int]]]:
    """Each text with its tokens; and last, one that is made of them and fills `room` tokens."""
    with _engine(setup) as engine:
        start = [] if engine.bos_token_id is None else [engine.bos_token_id]
        joined = " ".join(texts) + " "
        repeats = room // max(len(engine.tokenize(joined)) - 1, 1) + 1
        long = _shortened(engine, joined * repeats, room - len(start))
        return [(text, start + engine.tokenize(text)) for text in [*texts, long]]


def generate(
    setup: Setup, asked: list[tuple[str, int]], given: Sequence[str] | None
) -> list[Answer]:
    """For each prompt and count of tokens. The scores are those of the `given` text, if any."""
    found = []
    with _engine(setup) as engine:
        stop = next(
            (engine.detokenize(each) for each in engine.eos_token_ids if len(each) == 1), ""
        )
        for number, (prompt, count) in enumerate(asked):
            with _session(engine, prompt, count + _SPARE_TOKENS) as session:
                (text,) = session.run_decode().texts or [""]
            text = _shortened(engine, text + stop * (len(engine.tokenize(text)) < count), count)
            scored = _scored(engine, prompt, given[number] if given else text)
            found.append(Answer(text, engine.tokenize(text), scored))
    return found


def score(setup: Setup, asked: list[tuple[str, str]]) -> list[list[float]]:
    """Each is a prompt and the text that follows it."""
    with _engine(setup) as engine:
        return [_scored(engine, prompt, text) for prompt, text in asked]


def benchmark(
    setups: Sequence[Setup],
    prompt_tokens: int,
    new_tokens: int,
    pace: Pace,
    cores: list[int] | None,
) -> list[list[tuple[float, float]]]:
    """For each, by round: LiteRT-LM's own seconds to the first token, and for each further one."""
    import litert_lm

    pin(cores)
    rounds, rng = [list[tuple[float, float]]() for _ in setups], random.Random(0)
    counts = {"prefill_tokens": prompt_tokens, "decode_tokens": new_tokens}
    with ExitStack() as stack:
        engines = [
            stack.enter_context(litert_lm.Benchmark(each.path, **counts, **_options(each)))
            for each in setups
        ]

        def one_round() -> None:
            for number in rng.sample(range(len(engines)), len(engines)):
                info = engines[number].run()
                each = 1 / info.last_decode_tokens_per_second
                rounds[number].append((info.time_to_first_token_in_second, each))

        one_round()
        count = len(setups)
        repeat(one_round, pace.runs, pace.min_seconds * count, pace.max_seconds * count)
    return [each[1:] for each in rounds]


def _engine(setup: Setup) -> Any:
    import litert_lm

    engine = litert_lm.Engine(setup.path, **_options(setup))
    print(COMPILED_MARK, file=sys.stderr, flush=True)
    return engine


def _options(setup: Setup) -> dict[str, Any]:
    from litert_lm import ActivationDataType, Backend

    on_cpu = setup.engine == "xnnpack"
    return {
        "backend": Backend.CPU(thread_count=setup.threads) if on_cpu else Backend.GPU(),
        "activation_data_type": ActivationDataType.FLOAT32 if setup.engine == "gpu" else None,
        "max_num_tokens": setup.capacity,
        "cache_dir": ":nocache",  # or it writes beside the file
    }


def _session(engine: Any, prompt: str, count: int) -> Any:
    from litert_lm import SamplerConfig

    session = engine.create_session(
        apply_prompt_template=False, max_output_tokens=count, sampler_config=SamplerConfig(top_k=1)
    )
    session.run_prefill([prompt])
    return session


def _scored(engine: Any, prompt: str, text: str) -> list[float]:
    if not (tokens := engine.tokenize(text)):
        return []
    with _session(engine, prompt, len(tokens)) as session:
        (scores,) = session.run_text_scoring([text], True).token_scores or [[]]
    return list(scores)


def _shortened(engine: Any, text: str, most_tokens: int) -> str:
    """The longest start of it that fits."""
    ends = range(1, len(text) + 1)
    if len(engine.tokenize(text)) <= most_tokens:
        return text
    return text[: bisect(ends, most_tokens, key=lambda end: len(engine.tokenize(text[:end])))]
