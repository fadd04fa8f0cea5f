"""The figures that both `benchmark_model` tools print, from the code that they share."""

import re
from typing import NamedTuple

_NUMBER = r"(\d{1,12}(?:\.\d+)?(?:e[+-]\d\d)?)"
_CALLS = re.compile(r"\bcount=[1-9].*")  # once for the warm-up, and once for the calls that count
_FIELD = re.compile(rf"(\w+)={_NUMBER}")
_LOADED = re.compile(rf"Initialized session in {_NUMBER}ms")
_FOOTPRINT = re.compile(rf"(?:\boverall=|Overall footprint: +){_NUMBER}")


class Figures(NamedTuple):
    calls: int
    mean_ms: float
    min_ms: float
    max_ms: float
    load_ms: float  # with the delegate's compiling
    first_call_ms: float
    memory_bytes: int  # gained since the tool started; 0 if it does not say


def read_figures(log: str) -> Figures | None:
    """Of one start of the tool. None unless it finished its warm-up and its calls."""
    loaded, lines = _LOADED.search(log), _CALLS.findall(log)
    if not loaded or len(lines) < 2:
        return None
    warmup, timed = ({k: float(v) for k, v in _FIELD.findall(line)} for line in lines[-2:])
    if "curr" not in warmup or "curr" not in timed:
        return None
    # Where all calls took as long, only the last is given. A call never takes no time.
    mean, least, most = (max(timed.get(k, timed["curr"]), 1) / 1000 for k in ("avg", "min", "max"))
    first, memory = warmup.get("first", warmup["curr"]) / 1000, _FOOTPRINT.search(log)
    footprint = round(float(memory[1]) * 2**20) if memory else 0
    return Figures(int(timed["count"]), mean, least, most, float(loaded[1]), first, footprint)
