from pathlib import Path
from typing import Any

import click

from unseam.cli import options
from unseam.cli.output import emit, gate_on_whole, progress_bar
from unseam.report.as_json import as_json
from unseam.report.check_text import check_text
from unseam.workflows import check as workflow
from unseam.workflows.sources import check_destination


@click.command(short_help="Say which ops fall back, and why.")
@click.argument("models", nargs=-1, required=True, metavar="MODEL...")
@click.option(
    "-t",
    "--target",
    "targets",
    multiple=True,
    default=workflow.DEFAULT_TARGETS,
    show_default=True,
    help="A target to check for, the path of a target file, or `all`; repeat it for more.",
)
@click.option(
    "--max-partitions", type=int, metavar="N", help="Keep this many partitions; 0 keeps them all."
)
@click.option(
    "--device",
    metavar="NAME|PATH",
    help="The device profile to estimate speed for; `unseam targets` lists them.",
)
@click.option("--try-fixes", is_flag=True, help="Also show what `fix` would reach.")
@options.allow
@options.shape
@click.option("--live", is_flag=True, help="Also ask the real delegate, where it runs.")
@click.option(
    "--tool-python",
    metavar="PYTHON",
    envvar="UNSEAM_TOOL_PYTHON",
    help="The interpreter of another environment, which has the vendor's compiler for --live.",
)
@options.require_whole
@options.output_format
@click.option("-o", "--output", type=Path, metavar="FILE", help="Write the report to a file.")
@options.verbose
def check(
    models: tuple[str, ...],
    shapes: tuple[str, ...],
    require_whole: bool,
    output_format: str,
    output: Path | None,
    verbose: bool,
    **arguments: Any,
) -> None:
    """Predict how each delegate splits each MODEL: which ops fall back, why, and at what cost.

    It needs no GPU and runs nothing, unless --try-fixes or --live is given.
    """
    if output:
        check_destination(output, map(Path, models))
    with progress_bar() as progress:
        pinned = options.parse_shapes(shapes)
        result = workflow.check(models, shapes=pinned, progress=progress, **arguments)
    as_text = output_format == "text"
    emit(check_text(result, verbose) if as_text else as_json(models=result.models), output)
    if require_whole:
        gate_on_whole(report for model in result.models for report in model.targets.values())
