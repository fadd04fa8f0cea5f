"""The commands that need no model."""

from pathlib import Path

import click

from unseam.api import explain as pages
from unseam.api.check import check
from unseam.api.fix import fix
from unseam.api.list_targets import list_devices, list_targets
from unseam.cli import options
from unseam.cli.output import emit, progress_bar
from unseam.example import write_example
from unseam.report.as_json import as_json, plain_fields
from unseam.report.check_text import check_text
from unseam.report.fix_text import fix_text
from unseam.report.pages_text import backends_text, devices_text, page_text, targets_text
from unseam.report.wording import command_word


@click.command(short_help="Show the page of a rule, a rewrite, an op or a target.")
@click.argument("name", required=False, metavar="[CODE]")
@options.output_format
def explain(name: str | None, output_format: str) -> None:
    """Show the page for CODE: a rule, a rewrite, a builtin op, a target or an --allow word.

    Without CODE, list the rules and rewrites.
    """
    page = pages.explain(name)
    emit(page_text(page) if output_format == "text" else as_json(**plain_fields(page)))


@click.command(short_help="List the targets, and which of them run here.")
@options.output_format
def targets(output_format: str) -> None:
    """List the targets and how their rules are known, the back ends that work here, and devices."""
    from unseam.api.list_backends import list_backends  # no other command needs it at start

    found, backends, devices = list_targets(), list_backends(), list_devices()
    if output_format == "json":
        emit(as_json(targets=found, backends=backends, devices=devices))
    else:
        emit(f"{targets_text(found)}\n\n{backends_text(backends)}\n\n{devices_text(devices)}")


@click.command(short_help="Build an example model, check it and fix it.")
@click.argument("folder", type=Path, default="unseam-demo")
@options.output_format
def demo(folder: Path, output_format: str) -> None:
    """Build a small vision transformer in FOLDER, check it for the GPU, and fix it."""
    path = write_example(folder)
    with progress_bar() as progress:
        checked, fixed = check(path, "gpu"), fix(path, "gpu", progress=progress)
    if output_format == "json":
        emit(as_json(check=checked, fix=fixed))
        return
    word = command_word(str(path))
    steps = {"check": check_text(checked), "fix": fix_text(fixed)}
    emit("\n\n".join(f"$ unseam {name} {word} -t gpu\n\n{text}" for name, text in steps.items()))
