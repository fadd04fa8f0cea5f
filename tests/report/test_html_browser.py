"""The page in real Chromium. Each test also fails on a request, or on anything logged."""

import os
import re
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

import unseam
from benchmarks.browser import MISSING, chromium, find_chromium, watched
from tests import graphs
from tests.graphs import saved
from tests.report.html_models import (
    LOOP,
    ODD_NAMES,
    bench_result,
    blocks,
    oddly_named,
    verify_result,
)

pytestmark = pytest.mark.browser
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not find_chromium():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(MISSING)
    with chromium() as it:
        yield it


@pytest.fixture
def opened(browser, tmp_path):
    def open_page(html, **options):
        (tmp_path / "page.html").write_text(html, "utf-8")
        return pages.enter_context(watched(browser, tmp_path / "page.html", **options))

    with ExitStack() as pages:
        yield open_page


@pytest.fixture
def checked(opened, tmp_path):
    return lambda model, target, **options: opened(
        unseam.check(saved(tmp_path, model), target).to_html(), **options
    )


def test_a_refused_op_is_one_click_away_with_rule_reason_cure_and_tensors(checked):
    page = checked(graphs.SHUFFLE, "gpu")
    page.locator(".causes").get_by_text("#2 TRANSPOSE").click()
    details = "#2 TRANSPOSE.*RANK001.*rank 5, limit 4.*Cure.*rank4-transpose.*float32 1.4.4.2.4"
    expect(page.locator("#sidebar")).to_contain_text(re.compile(details, re.S))
    selected = page.locator(".box[aria-current=true]")
    expect(selected).to_have_accessible_name(re.compile("TRANSPOSE, #2.*refused"))
    expect(selected).to_be_in_viewport()
    assert page.locator(".box.op .mark").all_inner_texts() == list("○✕✕✕●●")

    page.locator("button[data-seam]").click()
    expect(page.locator("#sidebar")).to_contain_text(
        re.compile(r"512 bytes, into gpu.*\(estimated")
    )


def test_a_folded_block_is_opened_stepped_through_and_left_by_keyboard(checked):
    page = checked(blocks(30), "xnnpack")
    page.locator("#search").focus()
    page.keyboard.press("Tab")
    expect(page.locator(":focus")).to_contain_text(re.compile("30 . 5 ops30 refused"))
    for key in ("Enter", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#sidebar h3")).to_have_text("#3 RELU")
    page.get_by_label("Previous block").press("Enter")
    expect(page.locator("#trail")).to_contain_text("block 30 of 30")
    page.locator(".box.refused").press("Escape")
    expect(page.locator("#trail")).to_have_text("Whole graph")
    expect(page.locator(".box.fold")).to_be_focused()


def test_search_and_long_lists_lead_inside_folds(checked):
    page = checked(blocks(100), "xnnpack")
    page.keyboard.press("/")
    page.keyboard.type("BLOCK_77/")
    expect(page.locator("#sidebar h3")).to_have_text("1 op found")
    page.locator("#sidebar li button").click()
    expect(page.locator("#trail")).to_contain_text("block 78 of 100")
    page.get_by_label("Next flagged op").click()
    expect(page.locator("#sidebar h3")).to_have_text("#392 SIGN")

    page.get_by_text("all 100 ops").click()
    page.get_by_text("Show more (60 left)").click()
    expect(page.locator("#sidebar li")).to_have_count(80)


def test_a_loop_leads_to_its_subgraphs(checked):
    page = checked(LOOP, "gpu")
    page.locator(".box", has_text="WHILE").click()
    page.get_by_text("Open subgraph 2").click()
    expect(page.locator(".box.op b")).to_have_text(["ADD", "SIN", "ROUND"])
    page.locator("#subgraph").select_option("1")
    expect(page.locator(".box.op b")).to_have_text(["LESS"])


def test_odd_names_read_as_they_are(checked):
    page = checked(oddly_named(), "gpu")
    for box, name in zip(page.locator(".box.op").all(), ODD_NAMES.values(), strict=True):
        box.dispatch_event("click")
        assert page.locator("#sidebar li .name").last.text_content() == name


def test_a_fleet_on_a_narrow_dark_window(opened, tmp_path):
    paths = [saved(tmp_path, graphs.WHOLE, "a.tflite"), saved(tmp_path, oddly_named(), "b.tflite")]
    window = {"width": 360, "height": 640}
    page = opened(unseam.check(paths).to_html(), viewport=window, color_scheme="dark")
    page.get_by_text("1p 50%").click()
    expect(page.locator(".panel:visible .heading")).to_contain_text("Partly delegated b on gpu")
    page.locator(".panel:visible [data-op]").first.click()
    expect(page.locator("#sidebar h3")).to_have_text("#1 RESHAPE")
    assert page.evaluate("document.documentElement.scrollWidth") == window["width"]
    background = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert max(map(int, re.findall(r"\d+", background))) < 64


def test_a_fix_in_a_notebook_works_and_is_kept_apart_from_it(opened, tmp_path):
    result = unseam.fix(saved(tmp_path, graphs.SHUFFLE), verify="none")
    notebook = '<meta charset="utf-8"><link rel="icon" href="data:,">' + result._repr_html_()
    page = opened(notebook)
    report = page.frame_locator("iframe")
    expect(report.locator(".box.refused")).to_have_count(3)
    report.get_by_text("After, on gpu").press("Enter")
    expect(report.locator(".box.refused")).to_have_count(0)
    expect(report.locator(".box.delegated").first).to_be_visible()
    assert page.evaluate("document.querySelector('iframe').contentDocument") is None


@pytest.mark.parametrize(("result", "mark"), [(verify_result, ".own"), (bench_result, ".call")])
def test_plots_are_drawn_within_a_narrow_window(opened, result, mark):
    page = opened(result().to_html(), viewport={"width": 360, "height": 640})
    expect(page.locator(mark).first).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
