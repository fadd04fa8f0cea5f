import json

import click

from unseam.cli import options
from unseam.cli.output import emit
from unseam.report.as_json import as_json


@click.command(short_help="Print the JSON Schema of a command's output.")
@click.argument("command", required=False)
@options.output_format
def schema(command: str | None, output_format: str) -> None:
    """Print the JSON Schema of what COMMAND prints with --format json.

    Without COMMAND, list the commands that have one. With --format json, the schemas are wrapped in
    one object, by command.
    """
    from unseam.report.json_schema import RESULTS, json_schema  # `check` starts quicker without it

    names = list(RESULTS) if command is None else [command.strip().lower()]
    if output_format == "json":
        emit(as_json(commands={name: json_schema(name) for name in names}))
    else:
        emit("\n".join(names) if command is None else json.dumps(json_schema(names[0]), indent=2))
