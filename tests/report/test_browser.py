"""Reports in headless Chromium."""

import os
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import streamtu as tu
from pipelines.studies.explanation import QUIET_CHROMIUM

NAMES = ["<script>alert(1)</script>", "[bold]", "$x_1$"]
# The texts that are smaller than 10 pixels, or reach outside the screen or their plot.
UNREADABLE = """() => [...document.querySelectorAll("main :is(h1, h2, h3, p, td, th, pre, text)")].filter(element => {
    const box = element.getBoundingClientRect(), plot = element.closest("svg");
    const frame = plot ? plot.getBoundingClientRect() : {left: 0, right: innerWidth, top: -Infinity, bottom: Infinity};
    const scale = plot ? frame.width / plot.viewBox.baseVal.width : 1;
    const outside = Math.max(
        frame.left - box.left, box.right - frame.right, frame.top - box.top, box.bottom - frame.bottom);
    return box.width > 0 && (scale * parseFloat(getComputedStyle(element).fontSize) < 10 || outside > 2);
}).map(element => element.textContent)"""


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium") and not os.environ.get("CI"):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET_CHROMIUM)


def visits(browser, path):
    """The page at a phone's width and a desktop's, each checked to be quiet, self-contained and readable."""
    for width in (360, 1280):
        page, events = browser.new_page(viewport={"width": width, "height": 800}), []
        page.on("request", lambda request, events=events: events.append(request.url))
        for name in ("console", "pageerror", "dialog"):
            page.on(name, lambda event, events=events: events.append(str(event)))
        page.goto(path.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert events == [path.as_uri()]
        assert page.locator("script").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate(UNREADABLE) == []
        yield page
        page.close()


def test_three_columns_with_awkward_names_appear_as_typed(browser, tmp_path):
    rng = np.random.default_rng(0)
    x, y = ({name: rng.normal(shift, 1, 500) for name in NAMES[:2]} for shift in (0, 2))
    x[NAMES[2]], y[NAMES[2]] = rng.choice(NAMES[:2], 500), rng.choice(NAMES, 500)
    tu.u_test((x, y), tu.MMD(), explain=True, tolerance=0.2, columns=NAMES).write_report(tmp_path / "report.html")
    for page in visits(browser, tmp_path / "report.html"):
        assert page.locator("main").inner_text().startswith("The samples differ, beyond the tolerance of 0.2")
        parts = ["Effect", "Changed columns", "Along the rows", "The statistic against its null", "Settings"]
        assert page.locator("h2").all_inner_texts() == parts
        assert page.locator("svg:visible").count() == 6
        assert sorted(page.locator("h3").all_inner_texts()) == sorted(NAMES)
        drawn = page.locator("svg text").all_text_contents()
        assert [drawn.count(name) for name in NAMES] == [2, 2, 2]  # as a column, and as a category


def test_a_thousand_changed_columns_with_long_names_stay_readable(browser, tmp_path):
    rng = np.random.default_rng(1)
    names = [f"plant_north_line_7_compressor_outlet_temperature_{index}" for index in range(999)] + ["温度" * 20]
    x, y = ({name: 1e6 * rng.normal(shift, 1, 300) for name in names} for shift in (0, 2))
    tu.u_test((x, y), tu.MMD(), dependence="none", explain=True).write_report(tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 1e6
    for page in visits(browser, tmp_path / "report.html"):
        assert sorted(page.locator("h3, td.name").all_text_contents()) == sorted(names)


def test_a_changed_pair_is_drawn_under_its_names(browser, tmp_path):
    rng = np.random.default_rng(2)
    x = rng.normal(size=(3, 1500))
    x[0] += 2 * x[2]
    y = rng.permuted(x, axis=1)
    data = tuple(dict(zip(NAMES, each, strict=True)) for each in (x, y))
    tu.u_test(data, tu.MMD(), explain=True, alpha=0.01).write_report(tmp_path / "report.html")
    for page in visits(browser, tmp_path / "report.html"):
        assert {NAMES[0], NAMES[2]} <= set(page.locator(".card svg text").all_text_contents())
