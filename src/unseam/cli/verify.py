import re
from pathlib import Path
from typing import Any

import click

from unseam.arguments.sources import check_destination
from unseam.cli import options
from unseam.cli.output import GATE_FAILED, emit, progress_bar
from unseam.errors import UnseamError
from unseam.report.as_json import as_json, plain_fields
from unseam.report.verify_text import verify_text

_GATE = re.compile(
    r"\s*([\w-]+)\s*([<>]?)=\s*(\d+\.?\d*(?:e-?\d{1,3})?|\.\d+)\s*(%?)\s*", re.A | re.I
)


_DATA_HELP = """
An .npy file of samples holds one, or several along a further first axis. An .npz file holds the
same for each input, by name. Each file goes to the signatures that it fits, and the others get
drawn inputs. Pictures fit an input with its channels first or last.

Labels in text or CSV are a class number on each line, or `name,class`; with more columns, head one
`label`. An .npy file, or the key `labels` of an .npz, holds class numbers, one-hot rows or masks,
in the samples' order. A folder holds masks named as the samples, with a class number in each pixel;
255 is ignored. Give --label-offset 1 if class 0 is the model's background, or -1 for COCO's numbers
and a detector that counts from 0.

`topK` is the share of samples whose label is among the K highest scores on the last axis. `iou` is
intersection over union, averaged over classes, from a class or scores for each pixel. `cosine` is
the least cosine similarity of any sample, and `flips` the share of values that cross --threshold.
`map` is COCO's mean average precision over overlaps of 0.5 to 0.95. It needs the outputs of
TFLite_Detection_PostProcess, or rows of left, top, right, bottom, score and class, as a detector's
raw heads are not decoded.
"""


@click.command(
    short_help="Check that the numbers are right, and find the op that is not.", epilog=_DATA_HELP
)
@click.argument("model")
@click.argument("other", required=False)
@click.option(
    "--on",
    default="xnnpack",
    show_default=True,
    metavar="BACKEND",
    help="The back end to test: gpu, xnnpack, builtin, or another that `unseam targets` lists.",
)
@click.option(
    "--against",
    metavar="BACKEND",
    help="The back end to trust.  [default: xnnpack; builtin for one model on xnnpack]",
)
@click.option(
    "--samples",
    "--inputs",
    "--data",
    "samples",
    metavar="PATH",
    help="Your inputs: .npy, .npz, or a folder of arrays or pictures.  [default: drawn]",
)
@options.prompt
@click.option(
    "--labels",
    metavar="PATH",
    help="Classes as text or an array, masks as a folder or an array, or boxes as COCO JSON.",
)
@click.option("--label-offset", default=0, metavar="N", help="Added to each label's class.")
@click.option(
    "--range",
    "value_range",
    metavar="LOW,HIGH",
    help="What black and white become, or the word imagenet.  [default: 0,1; for an 8-bit input,"
    " its whole range]",
)
@click.option(
    "--resize",
    type=click.Choice(["stretch", "crop"], case_sensitive=False),
    default="stretch",
    show_default=True,
    help="How a picture is made to fit.",
)
@click.option(
    "--shape",
    "shapes",
    multiple=True,
    metavar="[NAME=]1,16,16,3",
    help="The size at which to try a dynamic input.",
)
@click.option("--signature", metavar="KEY", help="Only this one.  [default: every signature]")
@click.option(
    "--tolerance",
    type=float,
    metavar="ERROR",
    help="The largest error, over the largest output.  [default: what rounding explains]",
)
@click.option(
    "--metric",
    "metrics",
    multiple=True,
    metavar="A,B",
    help="Also measure: top1, top5 or any topK, map, iou, cosine, flips.",
)
@click.option("--metric-output", metavar="NAME", help="Measure this output alone.")
@click.option(
    "--threshold",
    default=0.5,
    show_default=True,
    help="Where a score becomes a decision: for flips, masks, and the reference's detections.",
)
@click.option(
    "--require",
    multiple=True,
    metavar="top1=0.99,...",
    help="Exit with 1 unless a metric is at least this; for flips, at most.",
)
@click.option(
    "--max-drop",
    type=float,
    metavar="FRACTION",
    help="Exit with 1 if a score on the labels is this much below the reference's.",
)
@options.precision
@click.option("--require-float16", is_flag=True, help="Exit with 1 if float16 would do harm.")
@click.option("--require-repeatable", is_flag=True, help="Exit with 1 if runs differ in any bit.")
@click.option(
    "--reset-state", is_flag=True, help="Start each sample from zero state, instead of carrying it."
)
@click.option(
    "--outputs-only", is_flag=True, help="Do not look inside; quicker, and can miss faults."
)
@click.option(
    "--reproducer",
    metavar="FILE",
    help="Where a fault's reproducer goes.  [default: NAME.repro.tflite in the current folder]",
)
@click.option("--no-reproducer", is_flag=True, help="Write none.")
@options.runner
@options.formats("text", "json", "html")
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), metavar="FILE", help="Write the report here."
)
@click.option("-v", "--verbose", is_flag=True, help="List the error of every output and op.")
def verify(
    shapes: tuple[str, ...],
    require: tuple[str, ...],
    reproducer: str | None,
    no_reproducer: bool,
    output_format: str,
    output: Path | None,
    verbose: bool,
    **arguments: Any,
) -> None:
    """Compare MODEL on two back ends, or OTHER with MODEL, on stock LiteRT.

    If the answers differ, find the first op that goes wrong, tell rounding from a fault, and write
    a small model that reproduces it. Also say whether runs repeat to the bit, and try float16.
    """
    from unseam.api import verify as workflow

    if reproducer and no_reproducer:
        raise UnseamError("--reproducer and --no-reproducer exclude each other.")
    if output:
        read = (arguments[name] for name in ("model", "other", "samples", "labels"))
        check_destination(output, [Path(path) for path in read if path])
    with progress_bar() as progress:
        result = workflow.verify(
            shapes=options.parse_shapes(shapes),
            require=_parse_gates(require),
            reproducer=reproducer or not no_reproducer,
            progress=progress,
            **arguments,
        )
    if output_format == "html":
        emit(result.to_html().encode(), output)
    elif output_format == "json":
        emit(as_json(**plain_fields(result)), output)
    else:
        emit(verify_text(result, verbose), output)
    if not result.passed:
        if output:
            click.echo(
                f"unseam: verification failed; see {click.format_filename(output)}.", err=True
            )
        raise SystemExit(GATE_FAILED)


def _parse_gates(given: tuple[str, ...]) -> dict[str, float]:
    gates = {}
    for item in (item for text in given for item in text.split(",")):
        match = _GATE.fullmatch(item)
        if not match or match[2] not in ("", "<" if match[1].lower().startswith("flip") else ">"):
            raise UnseamError(
                f"{item!r} is not a gate; write top1=0.99 for at least, or flips=0.01 for at most."
            )
        gates[match[1]] = float(match[3]) / (100 if match[4] else 1)
    return gates
