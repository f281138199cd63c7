"""The report in a real browser."""

import json
import shutil

import numpy as np
import pytest
from helpers import cli

from attennkf_ros.logs.csv_log import write_csv
from attennkf_ros.logs.tum import tum_text
from attennkf_ros.sim.faults import FAULTS
from attennkf_ros.testbed.step_benchmark import resampled

NAME = "<img src=x onerror=alert(1)> $x$.csv"
VIEW = """(title) => {
    const line = Bokeh.documents[0].get_model_by_name(title).renderers.at(-1), data = line.data_source.data
    return [Array.from(data.t), Array.from(data[line.glyph.y.field])]
}"""


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not path:
        pytest.skip("no Chromium or Chrome is on PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def opened(browser, tmp_path):
    """Evaluates samples and opens their report, which must fetch nothing and raise nothing."""
    page, troubles = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("console", lambda message: message.type == "error" and troubles.append(message.text))
    page.on("request", lambda request: request.url.endswith("/report.html") or troubles.append(request.url))

    def open_report(rows, *options):
        write_csv(tmp_path / NAME, rows)
        assert cli("evaluate", tmp_path / NAME, *options, "--out", tmp_path) is None
        page.goto((tmp_path / "report.html").as_uri())
        page.wait_for_selector("#shown:not(:empty)")
        return page

    yield open_report
    page.close()
    assert not troubles


def shown_s(page, action):
    before = page.inner_text("#shown")
    action()
    page.wait_for_function("before => document.getElementById('shown').textContent != before", arg=before)
    return [float(word) for word in page.inner_text("#shown").split()[::2]]


def test_a_faulty_robots_page_opens_with_the_cause_and_leads_to_it(simulated_square, opened, tmp_path):
    rows, truth = simulated_square
    (tmp_path / "truth.tum").write_text(tum_text(np.c_[truth.t, truth.position, truth.xyzw]))
    page = opened(FAULTS["three legs frozen"](rows), "--reference", tmp_path / "truth.tum")
    assert page.inner_text("h1").endswith(NAME) and not page.locator("img").count()
    first = json.loads((tmp_path / "metrics.json").read_text())["findings"][0]
    assert "joint is stuck" in first["text"] and page.inner_text("#findings li").startswith(first["text"])
    titles = " ".join(page.evaluate("Bokeh.documents[0].roots().map(chart => chart.name)")).lower()
    for panel in (
        "plan",
        "status",
        "error",
        "height",
        "velocity",
        "slip",
        "roll",
        "pitch",
        "bias",
        "samples",
        "attention",
    ):
        assert panel in titles
    lanes = page.evaluate("Bokeh.documents[0].get_model_by_name('Status').renderers.map(lane => lane.name)")
    assert any(lane.startswith("INVALID: a joint is stuck") for lane in lanes)
    assert np.nanmax(page.evaluate(VIEW, "Horizontal error, m")[1]) > 1
    start_s, stop_s = shown_s(page, page.locator("#findings button").first.click)
    assert start_s < first["first_s"] < stop_s < start_s + 7


def test_one_step_of_ten_minutes_can_be_seen(rows, opened):
    page = opened(resampled(rows[2000:], 100, 600))
    assert len(page.evaluate(VIEW, "Height, m")[0]) < 2000
    chart = page.locator("#history .bk-Figure").nth(1)
    chart.scroll_into_view_if_needed()
    box = chart.bounding_box()

    def drag():
        page.mouse.move(box["x"] + 500, box["y"] + 80)
        page.mouse.down()
        page.mouse.move(box["x"] + 590, box["y"] + 90, steps=3)
        page.mouse.up()

    assert 50 < np.ptp(shown_s(page, drag)) < 70
    for _ in range(4):
        start_s, stop_s = shown_s(page, page.get_by_text("Zoom in").click)
    t, height = page.evaluate(VIEW, "Height, m")
    assert stop_s - start_s < 0.3 and t[0] < start_s + 0.01 and t[-1] > stop_s - 0.01
    assert 15 < len(t) < 35 and len(set(height)) > 15
    assert np.ptp(shown_s(page, page.get_by_text("All", exact=True).click)) > 598
