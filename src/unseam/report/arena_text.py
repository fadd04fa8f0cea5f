"""An arena as text."""

from collections import Counter
from collections.abc import Iterator

from unseam.memory.arena.result import ArenaResult, PlacedBuffer
from unseam.report.wording import counted, printable

_SHOWN = 8
_NOUNS = {"tensor": "tensor", "scratch": "scratch buffer", "row": "buffer"}


def arena_text(result: ArenaResult, verbose: bool = False) -> str:
    paragraphs = [
        [printable(line) for line in _summary(result)],
        list(_listing(result.buffers, verbose)),
        [printable(line) for line in (*result.notes, *_next_step(result))],
    ]
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def _summary(result: ArenaResult) -> Iterator[str]:
    kinds = Counter(buffer.kind for buffer in result.buffers)
    content = " and ".join(counted(count, _NOUNS[kind]) for kind, count in kinds.items())
    yield f"{result.source}: an arena of {counted(result.size, 'byte')} for {content or 'nothing'}"
    if result.size == result.lower_bound:
        yield "  That is the lower bound."
    else:
        gap = f"{result.gap:.1%}" if result.gap >= 0.001 else "under 0.1%"
        yield f"  That is {gap} over the lower bound of {result.lower_bound:,}."
    if result.micro_size is not None:
        saved = result.micro_size - result.size
        change = f"{abs(saved):,} {'more' if saved > 0 else 'fewer'}" if saved else "the same"
        yield f"  TFLite Micro's own planner would need {result.micro_size:,}: {change}."
    if result.state_size:
        yield f"  Variable tensors take another {counted(result.state_size, 'byte')}."


def _listing(buffers: list[PlacedBuffer], verbose: bool) -> Iterator[str]:
    if not buffers:
        return
    if verbose:
        shown = sorted(buffers, key=lambda buffer: (buffer.start, buffer.offset))
    else:
        step = _busiest_step(buffers)
        alive = [buffer for buffer in buffers if buffer.start <= step < buffer.end]
        shown = sorted(alive, key=lambda buffer: -buffer.size)[:_SHOWN]
        which = f"the largest {_SHOWN} of {len(alive):,}; " if len(alive) > _SHOWN else ""
        yield f"  Alive at step {step}, the busiest ({which}-v lists every buffer):"
    rows = [("offset", "bytes", "steps", "")]
    rows += [(f"{b.offset:,}", f"{b.size:,}", _steps(b), _name(b)) for b in shown]
    widths = [max(len(row[column]) for row in rows) for column in range(3)]
    for *numbers, name in rows:
        yield "  ".join(["", *map(str.rjust, numbers, widths), name]).rstrip()


def _busiest_step(buffers: list[PlacedBuffer]) -> int:
    changes = [(b.start, b.size) for b in buffers] + [(b.end, -b.size) for b in buffers]
    busiest, most, load = buffers[0].start, 0, 0
    for step, change in sorted(changes):
        load += change
        if load > most:
            busiest, most = step, load
    return busiest


def _steps(buffer: PlacedBuffer) -> str:
    last = buffer.end - 1
    return f"{buffer.start} to {last}" if last > buffer.start else str(last)


def _name(buffer: PlacedBuffer) -> str:
    name = printable(buffer.name, 60)
    number = f"{buffer.subgraph}:{buffer.index}" if buffer.subgraph else buffer.index
    if buffer.kind == "scratch":
        return f"scratch of #{number} {name}"
    return f"tensor {number} {name}" if buffer.kind == "tensor" else name


def _next_step(result: ArenaResult) -> Iterator[str]:
    is_model = result.micro_size is not None
    if result.output:
        yield f"Wrote {result.output}, with {'the offline plan' if is_model else 'the offsets'}."
    elif is_model:
        yield "-o OUT.tflite writes the model with this plan, for TFLite Micro."
    else:
        yield "-o OUT.csv writes the table with its offsets."
