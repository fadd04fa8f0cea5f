"""The flags that steer planning and loading, which `compile` and `run` share."""

import re
from collections.abc import Callable
from typing import Any

import click

from unseam.cli import options
from unseam.errors import UnseamError

_BYTES = re.compile(r"(\d{1,15}(?:\.\d{1,6})?)\s*([kmg]?)(i?)b?", re.I | re.A)

_FLAGS = [
    click.option(
        "--threads",
        type=int,
        metavar="N",
        help="For each CPU back end; two run at once only with 2 or more.  [default: 1]",
    ),
    click.option(
        "-b",
        "--backend",
        "--backends",
        "backends",
        multiple=True,
        metavar="A,B",
        help="Choose among these; the CPU takes what they refuse.  [default: all that work here]",
    ),
    click.option(
        "--option", "options", multiple=True, metavar="KEY=VALUE", help="As in precision=fp16."
    ),
    click.option(
        "--objective",
        type=click.Choice(["latency", "energy"], case_sensitive=False),
        help="What to minimise. Energy is estimated, from relative power.  [default: latency]",
    ),
    click.option(
        "--device",
        metavar="NAME|PATH",
        help="Estimate from this profile, instead of timing; a named back end need not be here.",
    ),
    click.option("--max-partitions", type=int, metavar="N", help="The most, with the CPU's."),
    click.option("--min-size", type=int, metavar="OPS", help="The fewest ops in a partition."),
    click.option(
        "--memory",
        multiple=True,
        metavar="BACKEND=SIZE",
        help="A limit on its weights plus its largest op's tensors, as in gpu=64MB.",
    ),
    click.option(
        "--pin",
        "pins",
        multiple=True,
        metavar="OPS=BACKEND",
        help="Place ops by number or type, as in 3-9=gpu or SOFTMAX=xnnpack.",
    ),
    click.option(
        "--shape",
        "shapes",
        multiple=True,
        metavar="[NAME=]1,16,16,3",
        help="The size to plan a dynamic input for.",
    ),
    click.option(
        "--buckets", multiple=True, metavar="16,32,64", help="A plan for each size, or each shape."
    ),
    click.option("--pad", is_flag=True, default=None, help="Pad inputs up to the nearest bucket."),
    click.option(
        "--rewrite/--no-rewrite", default=None, help="Try the fixed model too.  [default: yes]"
    ),
    click.option("--samples", metavar="PATH", help="Check and time the candidates on your inputs."),
    click.option("--seconds", type=float, help="The solver's time limit.  [default: 3]"),
    click.option(
        "--random-split", type=int, metavar="SEED", help="Split unchecked, to test back ends."
    ),
    click.option("--cache", metavar="FOLDER", help="[default: UNSEAM_CACHE, or the user's cache]"),
    click.option("--no-cache", is_flag=True, help="Neither read nor write the compile cache."),
]


def planning_flags(command: Callable[..., None]) -> Callable[..., None]:
    for flag in reversed(_FLAGS):
        command = flag(command)
    return command


def planning_arguments(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were given, as the functions take them."""
    parsers: dict[str, Callable[[tuple[str, ...]], object]] = {
        "options": lambda given: _pairs(given, "--option", "KEY=VALUE"),
        "pins": lambda given: _pairs(given, "--pin", "3-9=gpu"),
        "memory": _memory_limits,
        "shapes": options.parse_shapes,
        "buckets": options.parse_buckets,
    }
    given = {key: value for key, value in flags.items() if value is not None and value != ()}
    if given.pop("no_cache"):
        given["cache"] = False
    return {key: parsers[key](value) if key in parsers else value for key, value in given.items()}


def _pairs(given: tuple[str, ...], flag: str, example: str) -> dict[str, str]:
    pairs = {}
    for item in given:
        key, _, value = (part.strip() for part in item.partition("="))
        if not (key and value):
            raise UnseamError(f"{flag} is {item!r}; write it as {example}.")
        pairs[key] = value
    return pairs


def _memory_limits(given: tuple[str, ...]) -> dict[str, int]:
    limits = {}
    for backend, text in _pairs(given, "--memory", "gpu=64MB").items():
        if not (match := _BYTES.fullmatch(text)):
            raise UnseamError(f"{text!r} is not a size; write it as 500kB, 64MB or 1GiB.")
        power = " kmg".index(match[2].lower() or " ")
        limits[backend] = int(float(match[1]) * (1024 if match[3] else 1000) ** power)
    return limits
