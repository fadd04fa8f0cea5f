"""Flags that several commands share."""

import re
from collections.abc import Callable
from typing import Any, TypeVar, get_args

import click

from unseam.arguments.shapes import UNNAMED, BucketSpec
from unseam.errors import UnseamError
from unseam.optimise.request import AppPrecision
from unseam.rewrites.rewrite import OPT_INS

_Command = TypeVar("_Command", bound=Callable[..., Any])


def formats(*names: str) -> Callable[[_Command], _Command]:
    """`--format`, of which the first choice is the default."""
    return click.option(
        "--format",
        "output_format",
        type=click.Choice(names, case_sensitive=False),
        default=names[0],
        help="How to print the result.",
    )


output_format = formats("text", "json")
verbose = click.option(
    "-v",
    "--verbose",
    is_flag=True,
    help="List every op, layer and seam, and why each rewrite did not apply.",
)
precision = click.option(
    "--precision",
    type=click.Choice(get_args(AppPrecision), case_sensitive=False),
    default="default",
    show_default=True,
    help="float32 says that the app forces it, so float16 needs no guards and is not tested.",
)
runner = click.option(
    "--runner",
    metavar="COMMAND",
    help="Run models in the Python that this starts, such as old/bin/python or 'ssh board python3'."
    " It needs only NumPy, and LiteRT or tflite-runtime.",
)


def phone(command: _Command) -> _Command:
    adb = click.option(
        "--adb", is_flag=False, flag_value="", metavar="[SERIAL]", help="Run on an Android phone."
    )
    tool = click.option(
        "--benchmark-model", metavar="FILE", help="LiteRT's benchmark_model for Android, for --adb."
    )
    return adb(tool(command))


allow = click.option(
    "--allow", multiple=True, metavar="A,B", help=f"Opt in to more: {', '.join(OPT_INS)}."
)
prompt = click.option(
    "--prompt",
    "prompts",
    multiple=True,
    metavar="TEXT",
    help="Test a language model on this, as it is, with no chat template; repeat it for more."
    " Without a tokenizer, give token numbers.  [default: built in]",
)
shape = click.option(
    "--shape",
    "shapes",
    multiple=True,
    metavar="[NAME=]1,16,16,3",
    help="A size at which to test a dynamic input; static-shapes pins it there.",
)
inputs = click.option(
    "-i",
    "--input",
    "--inputs",
    "inputs",
    metavar="PATH",
    help="An .npy or .npz file, or a folder of them.  [default: drawn inputs]",
)

_SIZES = re.compile(r"[\[(]?\s*(\d{1,15}(?:\s*[,x]\s*\d{1,15})*)\s*,?\s*[\])]?", re.I | re.A)


def parse_buckets(given: tuple[str, ...]) -> list[BucketSpec]:
    """Commas part the buckets, so a shape is written with x, and several inputs are joined by +."""
    buckets: list[BucketSpec] = []
    for item in (item.strip() for text in given for item in re.split("[,;]", text)):
        shapes = parse_shapes(tuple(item.split("+")))
        is_size = shapes.keys() == {UNNAMED} and len(shapes[UNNAMED]) == 1
        buckets.append(shapes[UNNAMED][0] if is_size else shapes)
    return buckets


def parse_shapes(given: tuple[str, ...]) -> dict[str, list[int]]:
    shapes: dict[str, list[int]] = {}
    for item in given:
        name, _, text = item.rpartition("=")
        match = _SIZES.fullmatch(text.strip())
        if not match:
            raise UnseamError(f"{item!r} is not a shape; write it as 1,16,16,3 or NAME=1,16,16,3.")
        if (key := name.strip() or UNNAMED) in shapes:
            raise UnseamError("two shapes are for the same input; name each, as in NAME=1,16,16,3.")
        shapes[key] = [int(size) for size in re.findall(r"\d+", match[1])]
    return shapes
