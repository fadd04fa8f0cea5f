"""The HTML report in Chromium: `python benchmarks/report_page.py`. Prints Markdown.

It opens the page of every corpus model, and fails on a request or a logged message. Then it times
large pages, from the start of navigation until the graph is on the screen: the least of a few runs.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import click
import numpy as np
from browser import chromium, watched
from corpus import MODELS
from playwright.sync_api import Browser, Page
from scale import deep_model

import unseam
from unseam.ir import Builder, DType, Model, Tensor
from unseam.tflite import write_model

_PAINTED = """async () => {
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return document.querySelector(".box") && performance.now() / 1000;
}"""
_UNARY = ["ABS", "TANH", "LOGISTIC", "RELU", "SIN", "COS", "NEG", "ROUND"]
_BINARY = ["ADD", "MUL", "SUB", "MAXIMUM", "MINIMUM", "FLOOR_MOD"]


def tangled_model(ops: int) -> Model:
    """Random ops with random skip connections and long names, so that no block repeats."""
    b, rng = Builder(), np.random.default_rng(0)
    values = [Tensor("x", DType.FLOAT32, (1, 4, 4, 8))]
    for number in range(ops):
        kind = str(rng.choice(_UNARY + _BINARY))
        skip = [values[-min(int(rng.zipf(1.5)), len(values))]] if kind in _BINARY else []
        values.append(b.op(kind, values[-1], *skip))
        values[
            -1
        ].name = f"package.modeling.Network/package.modeling.Stage_{number}/{kind};{number}"
    return b.model(values[:1], values[-1:])


def tour(page: Page) -> None:
    """On each target, go to a flagged op if there is one."""
    for tab in page.locator("[data-show]").all():
        tab.click()
        if (chips := page.locator("[data-op]:visible")).count():
            chips.last.click()
            assert page.locator("#sidebar .finding").count(), "the op's findings are not shown"
        assert page.locator(".box").count(), "the graph is not drawn"


def timed(browser: Browser, path: Path, check: Callable[[], unseam.CheckResult], runs: int) -> str:
    start = time.perf_counter()
    result = check()
    checked = time.perf_counter()
    path.write_text(result.to_html(), encoding="utf-8")
    written = time.perf_counter()
    openings = []
    for _ in range(runs):
        with watched(browser, path) as page:
            openings.append(float(page.evaluate(_PAINTED)))
    reports = [report for model in result.models for report in model.targets.values()]
    refused = max(sum(op.placement == "refused" for op in report.ops) for report in reports)
    return (
        f"{refused:,} | {checked - start:.1f} s | {written - checked:.1f} s"
        f" | {path.stat().st_size / 1e6:.1f} MB | {min(openings):.2f} s"
    )


def lines(browser: Browser, folder: Path, models: list[Path], ops: int, runs: int) -> Iterator[str]:
    page_path, model_path = folder / "report.html", folder / "model.tflite"
    for model in models:
        page_path.write_text(unseam.check(model).to_html(), encoding="utf-8")
        with watched(browser, page_path) as page:
            tour(page)
    yield f"Chromium {browser.version}: {len(models)} models' pages, no request, nothing logged.\n"
    yield "| Page | Most ops refused | Check | Write the page | Size | Open |"
    yield "| --- | --- | --- | --- | --- | --- |"
    for name, build in (("repeated blocks", deep_model), ("nothing repeats", tangled_model)):
        write_model(build(ops), model_path)
        figures = timed(browser, page_path, lambda: unseam.check(model_path), runs)
        yield f"| {ops:,} ops, {name}, 2 targets | {figures} |"
    if models:
        figures = timed(browser, page_path, lambda: unseam.check(models, "all"), runs)
        yield f"| {len(models)} models on every target | {figures} |"


@click.command()
@click.option("--models", type=Path, default=MODELS, help="A folder of .tflite files.")
@click.option("--ops", default=10_000, show_default=True)
@click.option("--runs", default=3, show_default=True)
def main(models: Path, ops: int, runs: int) -> None:
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        for line in lines(browser, Path(folder), sorted(models.glob("*.tflite")), ops, runs):
            click.echo(line)


if __name__ == "__main__":
    main()
