from pathlib import Path

import click

from unseam.cli import options
from unseam.cli.output import emit
from unseam.report.as_json import as_json, plain_fields


@click.command(short_help="Plan one arena for a model's tensors, also for TFLite Micro.")
@click.argument("source", type=Path, metavar="MODEL_OR_CSV")
@click.option(
    "-o",
    "--output",
    type=Path,
    metavar="FILE",
    help="Write the model with TFLite Micro's offline plan, or the table with offsets.",
)
@click.option(
    "--seconds",
    type=float,
    default=10.0,
    show_default=True,
    metavar="N",
    help="The longest search for a smaller arena. With 0, the result is the same at every run.",
)
@click.option("--alignment", type=int, metavar="BYTES", help="Of a table's offsets; 1 by default.")
@click.option("--drop-unknown-fields", is_flag=True, help="Edit a file of a newer format anyway.")
@click.option("-v", "--verbose", is_flag=True, help="List every buffer.")
@options.output_format
def arena(
    source: Path,
    output: Path | None,
    seconds: float,
    alignment: int | None,
    drop_unknown_fields: bool,
    verbose: bool,
    output_format: str,
) -> None:
    """Give each tensor an offset in one arena, and say how near that is to the lower bound.

    In place of a model it takes a .csv file with the columns id, lower, upper and size: a buffer
    of that size is alive from time lower up to, but not including, upper.
    """
    from unseam.api import arena as run
    from unseam.report.arena_text import arena_text  # `check` starts quicker without these

    result = run.arena(
        source,
        output,
        seconds=seconds,
        alignment=alignment,
        drop_unknown_fields=drop_unknown_fields,
    )
    is_json = output_format == "json"
    emit(as_json(**plain_fields(result)) if is_json else arena_text(result, verbose))
