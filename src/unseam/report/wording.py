"""Small pieces of text that the reports share."""

import math
import re
import shlex
from collections import Counter
from collections.abc import Sequence

from unseam.partition.summary import OpRef, Summary

_NUMBER = re.compile(r"\d+")


def printable(text: str, limit: int = 2000) -> str:
    """Text from a model, with anything that could steer a terminal shown as an escape."""
    if len(text) > limit:
        text = f"{text[: limit // 2]}...{text[-limit // 2 :]}"
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def command_word(path: str) -> str:
    """A path as it can be pasted into a shell."""
    return printable(shlex.quote(f"./{path}" if path.startswith("-") else path))


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def size(count: float) -> str:
    for unit, factor in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= factor:
            return f"{count / factor:.1f} {unit}"
    return counted(int(count), "byte")


def percent(share: float) -> str:
    """Never rounded to all or nothing."""
    if 0.995 <= share < 1:
        return "over 99%"
    return "under 1%" if 0 < share <= 0.005 else f"{share:.0%}"


def placement(summary: Summary) -> str:
    if summary.outcome == "fails":
        return "the model does not load"
    if summary.outcome == "whole":
        text = f"whole, all {counted(summary.total_ops, 'op')} delegated"
    elif summary.whole_but_for_suppression:
        text = f"whole up to the suppression of boxes, {summary.delegated_ops:,} ops delegated"
    else:
        text = (
            f"{counted(summary.partitions, 'partition')}, {summary.delegated_ops:,} of"
            f" {counted(summary.total_ops, 'op')}, {percent(summary.compute_share)} of the compute"
        )
    return f"{text}, WRONG ANSWERS likely" if summary.hazards else text


def op_name(op: OpRef) -> str:
    return str(OpRef(op.subgraph, op.index, printable(op.type, 60)))


def op_list(ops: Sequence[OpRef], limit: int | None) -> str:
    """Each op, or if there are too many, their types and the first of them."""
    if limit is None or len(ops) <= limit:
        return ", ".join(map(op_name, ops))
    common = Counter(op.type for op in ops).most_common()
    kinds = [f"{count:,} {printable(kind, 60)}" for kind, count in common]
    return f"{some(kinds, 6)} (first {op_name(ops[0]).split()[0]})"


def layer_list(layers: Sequence[str], limit: int | None) -> str:
    """Layers that differ only in their numbers, as repeated blocks do, are named once."""
    alike: dict[str, list[str]] = {}
    for layer in layers:
        alike.setdefault(_NUMBER.sub("*", layer) if limit else layer, []).append(layer)
    return some([printable(_starred(group), 120) for group in alike.values()], limit)


def _starred(layers: list[str]) -> str:
    """The first, with a star for each number in which they differ."""
    columns = zip(*map(_NUMBER.findall, layers), strict=False)
    return _NUMBER.sub(
        lambda match: "*" if len(set(next(columns, ()))) > 1 else match[0], layers[0]
    )


def some(items: Sequence[str], limit: int | None) -> str:
    more = f" and {len(items) - limit:,} more" if limit and len(items) > limit else ""
    return ", ".join(items[:limit]) + more


def two_digits(value: float) -> str:
    """Two significant digits, with no exponent."""
    if value <= 0:
        return "0"
    rounded = float(f"{value:.2g}")
    return f"{rounded:,.{max(1 - math.floor(math.log10(rounded)), 0)}f}"
