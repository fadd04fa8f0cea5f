from pathlib import Path

import click

from unseam.cli import options
from unseam.cli.output import emit, progress_bar
from unseam.report.as_json import as_json, plain_fields
from unseam.report.wording import command_word, counted, printable


@click.command(short_help="Measure this machine, or fit a device profile to a log.")
@click.option(
    "-o", "--output", type=Path, required=True, metavar="FILE", help="The profile to write."
)
@click.option("--model", type=Path, metavar="MODEL", help="The model that the log is of.")
@click.option("--log", type=Path, metavar="FILE", help="A log of benchmark_model on the device.")
@click.option(
    "--device", metavar="NAME|PATH", help="The profile to start from, when fitting to a log."
)
@options.output_format
def profile(
    output: Path, model: Path | None, log: Path | None, device: str | None, output_format: str
) -> None:
    """Write a device profile for `check --device`.

    By default it times small networks on this machine, which takes under a minute. With --model
    and --log it fits the profile to the times that benchmark_model printed on a device.
    """
    from unseam.api import profile as workflow  # `check` starts quicker without it

    with progress_bar() as progress:
        result = workflow.profile(output, model=model, log=log, device=device, progress=progress)
    if output_format == "json":
        emit(as_json(**plain_fields(result)))
        return
    lines = [
        f"Wrote {result.path}: {result.title}.",
        f"It is fitted to {counted(result.timings, 'timing')}, and its median error on those is"
        f" {result.median_error:.0%}.",
        *result.notes,
        f"To use it, run `unseam check MODEL --device {command_word(result.path)}`.",
    ]
    emit("\n".join(map(printable, lines)))
