import os
from pathlib import Path
from typing import Any, get_args

import click

from unseam.api import fix as workflow
from unseam.arguments.sources import check_destination
from unseam.cli import options
from unseam.cli.gates import exit_on_gates, gated, report_gates
from unseam.cli.output import GATE_FAILED, emit, progress_bar
from unseam.errors import UnseamError
from unseam.optimise.files import output_paths
from unseam.optimise.quantise.quantise import ACTIVATIONS
from unseam.optimise.request import DEFAULT_MAX_GROWTH
from unseam.optimise.verifier import Depth
from unseam.report.as_json import as_json, plain_fields
from unseam.report.fix_text import fix_text


@click.command(short_help="Rewrite a model so that it does not fall back.")
@click.argument("model")
@click.option(
    "-t",
    "--target",
    "targets",
    multiple=True,
    default=["gpu"],
    show_default=True,
    help="A target, or the path of a target file; repeat it for one model that serves several.",
)
@click.option(
    "-o", "--output", metavar="OUT", help="[default: NAME.fixed.tflite, or the like, beside MODEL]"
)
@options.allow
@options.shape
@click.option(
    "--buckets",
    multiple=True,
    metavar="16,32,64",
    help="One static signature for each size of the dynamic dimension, or for each shape, as in"
    " 1x16x64,1x32x64.",
)
@click.option(
    "--cut", is_flag=True, help="Also write the delegated head and the CPU tail as separate models."
)
@click.option(
    "--signature",
    "signatures",
    multiple=True,
    metavar="A,B",
    help="Keep only these signatures.  [default: all]",
)
@click.option("--only", multiple=True, metavar="A,B", help="Use only these rewrites.")
@click.option("--skip", multiple=True, metavar="A,B", help="Leave these rewrites out.")
@click.option("--tune", is_flag=True, help="Time the alternatives here, instead of estimating.")
@click.option(
    "--device",
    metavar="NAME|PATH",
    help="Be fast on this device profile alone.  [default: no slower on any phone's CPU]",
)
@click.option(
    "--time-limit",
    type=float,
    metavar="SECONDS",
    help="Stop after about this long, with the best model that has been verified.",
)
@click.option(
    "--max-growth",
    default=DEFAULT_MAX_GROWTH,
    show_default=True,
    metavar="FACTOR",
    help="How much the file may grow, if by more than 8 MiB.",
)
@click.option("--samples", metavar="PATH", help="Verify on your inputs: .npy, .npz or a folder.")
@options.prompt
@click.option("--quantize", is_flag=True, help="Turn a float model into an integer one first.")
@click.option(
    "--calibration",
    metavar="PATH",
    help="Real inputs for --quantize, or the word random.  [default: --samples]",
)
@click.option(
    "--activations",
    type=click.Choice(list(ACTIVATIONS), case_sensitive=False),
    default="int8",
    show_default=True,
    help="What --quantize computes in. Weights are int8.",
)
@click.option(
    "--tool-python",
    metavar="PYTHON",
    envvar="UNSEAM_TOOL_PYTHON",
    help="The interpreter of the environment that has ai-edge-quantizer, or Vela.",
)
@options.precision
@options.runner
@click.option(
    "--verify",
    type=click.Choice(get_args(Depth), case_sensitive=False),
    default="all",
    show_default=True,
    help="Verify on the CPU and the real delegate, on the CPU alone, or not at all.",
)
@click.option(
    "--tolerance",
    type=float,
    metavar="ERROR",
    help="The largest error end to end, over the largest output."
    "  [default: what rounding explains]",
)
@click.option(
    "--tolerance-steps",
    default=1,
    show_default=True,
    metavar="N",
    help="Quantisation steps allowed at each patch.",
)
@click.option("--drop-unknown-fields", is_flag=True, help="Edit a file of a newer format anyway.")
@gated(baseline=False)
@options.formats("text", "json", "html")
@click.option("--report", type=Path, metavar="FILE", help="Also write the HTML page to a file.")
@options.verbose
def fix(
    shapes: tuple[str, ...],
    buckets: tuple[str, ...],
    output_format: str,
    report: Path | None,
    verbose: bool,
    **arguments: Any,
) -> None:
    """Rewrite MODEL in the vocabulary of its targets, and verify the result on stock LiteRT.

    The result is an ordinary file of the same kind: .tflite, .litertlm or .task. Its inputs and
    outputs stay as they are, unless --allow says otherwise. MODEL itself is never changed.
    """
    pinned, sizes = options.parse_shapes(shapes), options.parse_buckets(buckets)
    if report:
        _check_report(report, arguments)
    with progress_bar() as progress:
        result = workflow.fix(shapes=pinned, buckets=sizes, progress=progress, **arguments)
    if output_format == "json":
        emit(as_json(**plain_fields(result)))
    elif output_format == "text" or report:
        emit(fix_text(result, verbose))
    if output_format == "html" or report:
        emit(result.to_html().encode(), report)
    if not result.verification.passed:
        raise SystemExit(GATE_FAILED)
    report_gates(result.gates)
    exit_on_gates(result.gates)


def _check_report(report: Path, arguments: dict[str, Any]) -> None:
    inputs = [
        *arguments["targets"],
        *map(arguments.get, ("model", "samples", "calibration", "device")),
    ]
    check_destination(report, [Path(each) for each in inputs if each])
    written = output_paths(Path(arguments["model"]), arguments["output"], arguments["cut"])
    if os.path.realpath(report) in map(os.path.realpath, written):
        raise UnseamError(f"{report} is the fixed model; name another file for the report.")
