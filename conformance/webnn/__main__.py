"""`python -m conformance.webnn`: the WebNN conformance cases, on each device that is named."""

import os
import sys
from dataclasses import replace
from pathlib import Path

import click

from conformance.webnn import expected
from conformance.webnn.cases import Case, read_cases
from conformance.webnn.pages import Report, results_page, support_table
from conformance.webnn.running import Results, Runner, read_results, write_results
from unseam import webnn
from unseam.errors import UnseamError
from unseam.tflite import atomic_write
from unseam.tflite.files import check_writable

_CORPUS = Path(os.environ.get("UNSEAM_CORPUS", Path(__file__).parents[3] / "shared/corpus"))
_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("names", nargs=-1, metavar="[FILE]...")
@click.option(
    "--cases",
    "folder",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=_CORPUS / "webnn",
    help="The folder of JSON cases. [default: webnn in UNSEAM_CORPUS]",
)
@click.option(
    "--device",
    "devices",
    type=click.Choice(["cpu", "gpu", "npu"]),
    multiple=True,
    default=["cpu"],
    help="May be repeated. [default: cpu]",
)
@click.option(
    "--expected",
    "listing",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    default=expected.EXPECTED_FAILURES,
    help="The list of expected failures. [default: the one beside this program]",
)
@click.option("--jobs", type=click.IntRange(1, 64), default=1, help="Cases to run at once.")
@click.option(
    "--results",
    "record",
    type=_FILE,
    help="Keep results in this JSON file. The pages then show those of earlier runs too.",
)
@click.option("--update", is_flag=True, help="Make that list say what this run finds.")
@click.option("--table", type=_FILE, help="Write the table of operations here, as Markdown.")
@click.option("--html", type=_FILE, help="Write a page with the result of every case here.")
def main(
    names: tuple[str, ...],
    folder: Path,
    devices: tuple[str, ...],
    listing: Path,
    jobs: int,
    record: Path | None,
    update: bool,
    table: Path | None,
    html: Path | None,
) -> None:
    """Run the cases of each FILE, such as conv2d, or of all.

    Exits 1 if a case fails that is not expected to, or passes that is expected to fail.
    """
    cases, failures = _cases(folder, names), expected.read_failures(listing)
    described = {device: _describe(device) for device in devices}
    pages = {path: page for path, page in ((table, support_table), (html, results_page)) if path}
    try:
        for path in filter(None, [*pages, record]):
            check_writable(path)
    except UnseamError as error:
        raise click.UsageError(str(error)) from None
    results = _run(cases, list(described), jobs)
    if update:
        failures = expected.updated(failures, results)
        expected.write_failures(failures, listing)
    report = Report(cases, results, failures, described)
    shown = _with_earlier(report, record, folder) if record else report
    for path, page in pages.items():
        with atomic_write(path) as file:
            file.write(page(shown).encode())
    surprises = [
        f"{device}, {surprise}"
        for device in described
        for surprise in expected.surprises(results[device], failures.get(device, {}))
    ]
    click.echo("\n".join([*surprises, *map(report.summary, described)]))
    raise SystemExit(bool(surprises))


def _cases(folder: Path, names: tuple[str, ...]) -> list[Case]:
    paths = {path.stem: path for path in sorted(folder.glob("*.json"))}
    if not paths:
        raise click.UsageError(f"{folder} has no cases.")
    if missing := [name for name in names if name not in paths]:
        raise click.UsageError(f"{folder} has no {missing[0]}.json.")
    return [case for name in dict.fromkeys(names or paths) for case in read_cases(paths[name])]


def _describe(device_type: str) -> str:
    device = webnn.ML().create_context(device_type=device_type).device
    if not device.available:
        raise click.UsageError(f"no {device_type.upper()} works here: {device.why_not}")
    return device.name


def _run(cases: list[Case], devices: list[str], jobs: int) -> Results:
    results: Results = {}
    with Runner(jobs) as runner:
        for device in devices:
            each = runner.run(cases, device)
            with click.progressbar(each, len(cases), device, file=sys.stderr) as counted:
                results[device] = dict(counted)
    return results


def _with_earlier(report: Report, record: Path, folder: Path) -> Report:
    """Add a run to the record, and report on every case that it has for all of these devices."""
    results = read_results(record) if record.exists() else {}
    for device, new in report.results.items():
        results[device] = results.get(device, {}) | new
    write_results(results, record)
    cases = [c for c in _cases(folder, ()) if all(c.id in results[d] for d in report.devices)]
    return replace(report, cases=cases, results=results)


if __name__ == "__main__":
    main()
