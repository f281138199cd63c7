"""The report in a real browser."""

import shutil

import numpy as np
import pytest
from helpers import cli

from attennkf_ros.logs.csv_log import write_csv
from attennkf_ros.logs.tum import tum_text
from attennkf_ros.sim.faults import gyro_biased
from attennkf_ros.testbed.step_benchmark import resampled

NAME = "<img src=x onerror=alert(1)> $x$.csv"
GAP_S = 15.0, 18.0
FIGURE = "Bokeh.documents.map(each => each.roots()[0]).find(figure => figure.name == key)"


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not path:
        pytest.skip("no Chromium or Chrome is on PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="module")
def faulty(simulated_square, tmp_path_factory):
    """The report of a walk whose gyro lost 26 degrees at 11 s, and from which three seconds were cut."""
    (rows, truth), folder = simulated_square, tmp_path_factory.mktemp("report")
    rows = gyro_biased(-1.5, rows, 11, 11.3)
    t = rows[:, 0] - rows[0, 0]
    write_csv(folder / NAME, rows[(t < GAP_S[0]) | (t > GAP_S[1])])
    (folder / "truth.tum").write_text(tum_text(np.c_[truth.t, truth.position, truth.xyzw]))
    assert (
        cli("evaluate", folder / NAME, "--reference", folder / "truth.tum", "--set", "mass=13", "--out", folder) is None
    )
    return folder


@pytest.fixture
def opened(browser):
    """Opens a report, which must fetch nothing and raise nothing."""
    pages, troubles = [], []

    def open_report(folder, **options):
        pages.append(page := browser.new_page(offline=True, **options))
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("console", lambda message: message.type == "error" and troubles.append(message.text))
        page.on("request", lambda request: request.url.endswith("/report.html") or troubles.append(request.url))
        page.goto((folder / "report.html").as_uri())
        page.wait_for_selector(".drawn")
        return page

    yield open_report
    for page in pages:
        page.close()
    assert not troubles


def shown_s(page):
    return [float(word) for word in page.inner_text("#shown").split()[::2]]


def drawn(page, key, *columns, glyph=0):
    code = f"([key, names]) => names.map(name => Array.from({FIGURE}.renderers.at({glyph}).data_source.data[name]))"
    return np.array(page.evaluate(code, [key, columns]), float)


def y_axis(page, key):
    return page.evaluate(f"key => {{ const {{start, end}} = {FIGURE}.y_range; return [start, end] }}", key)


def place(page, key, at_s):
    """Of an instant on a chart, in the window."""
    frame, (start_s, stop_s) = page.locator(f"#{key} .frame"), shown_s(page)
    frame.evaluate("frame => frame.scrollIntoView({block: 'center'})")
    box = frame.bounding_box()
    return box["x"] + box["width"] * (at_s - start_s) / (stop_s - start_s), box["y"] + 40


def drag(page, key, start_s, stop_s):
    page.mouse.move(*place(page, key, start_s))
    page.mouse.down()
    page.mouse.move(*place(page, key, stop_s), steps=2)
    page.mouse.up()


def value(page, key, name):
    return page.inner_text(f"#{key} [data-name='{name}'] b")


def test_the_page_names_the_cause_and_lets_it_be_read_off_the_chart(faulty, opened):
    page = opened(faulty)
    assert page.inner_text("h1").endswith(NAME) and not page.locator("img").count()
    assert page.inner_text("#verdict h2") != "Good" and "is typical" in page.inner_text("#verdict")
    assert "26° of yaw" in page.inner_text("#findings li") and "13 given" in page.inner_text("#settings")
    charts = page.locator("figure").evaluate_all("all => all.map(each => each.id)")
    assert charts[:2] == ["status", "yaw_error"] and drawn(page, "attention", "RL").max() > 0.1

    page.mouse.move(*place(page, "height", 13))
    assert float(page.inner_text("#cursor-time").split()[0]) == pytest.approx(13, abs=0.05)
    assert page.inner_text("#cursor-status") == "OK"
    assert float(value(page, "yaw_error", "error").split()[0]) == pytest.approx(26, abs=1.5)
    assert page.locator(".cursor:visible").count() == page.locator(".plot").count()
    assert drawn(page, "route", "reference x", "reference y", glyph=-1).min() > 3  # the square's far corner

    page.mouse.move(*place(page, "height", 16.5))
    assert page.inner_text("#cursor-status") == "no estimate" and value(page, "height", "/odom") == "–"
    t, height = drawn(page, "height", "t", "/odom")
    assert np.isnan(height[(t > GAP_S[0] + 0.1) & (t < GAP_S[1] - 0.1)]).all() and np.isfinite(height[t > 18.1]).all()

    whole = y_axis(page, "yaw_error")
    drag(page, "yaw_error", 4, 9)
    assert shown_s(page) == pytest.approx([4, 9], abs=0.1) and y_axis(page, "yaw_error")[1] < 10
    page.get_by_text("All", exact=True).click()
    assert y_axis(page, "yaw_error") == whole and whole[1] > 40
    page.click("#yaw_error [data-name='3 sigma']")
    assert 26 < y_axis(page, "yaw_error")[1] < 0.9 * whole[1]

    page.locator("#findings button").first.click()
    assert 8 < shown_s(page)[0] < 11 < shown_s(page)[1] < 14
    assert float(page.inner_text("#cursor-time").split()[0]) == pytest.approx(11, abs=0.2)


def test_on_a_phone_a_tap_reads_a_chart_and_a_swipe_scrolls(faulty, opened):
    page = opened(faulty, viewport={"width": 390, "height": 700}, has_touch=True, is_mobile=True)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.locator(".lane p").evaluate_all("all => all.every(label => label.scrollWidth <= label.clientWidth)")
    x, y = place(page, "yaw_error", 13)
    page.touchscreen.tap(x, y)
    assert float(value(page, "yaw_error", "error").split()[0]) == pytest.approx(26, abs=1.5)
    page.get_by_text("Zoom in").tap()
    assert np.mean(shown_s(page)) == pytest.approx(13, abs=0.2) and np.ptp(shown_s(page)) < 7

    (x, y), touch, before = place(page, "yaw_error", 13), page.context.new_cdp_session(page), page.evaluate("scrollY")
    for kind, points in (("Start", [0]), *(("Move", [20 * k]) for k in range(1, 9)), ("End", [])):
        event = {"type": f"touch{kind}", "touchPoints": [{"x": x, "y": y - up} for up in points]}
        touch.send("Input.dispatchTouchEvent", event)
    page.wait_for_function("before => scrollY > before + 80", arg=before)


def test_one_step_of_ten_minutes_can_be_seen_on_a_small_page(rows, opened, tmp_path):
    write_csv(tmp_path / "log.csv", resampled(rows[2000:], 100, 600))
    assert cli("evaluate", tmp_path / "log.csv", "--out", tmp_path) is None
    assert (tmp_path / "report.html").stat().st_size < 12e6
    page = opened(tmp_path)
    assert drawn(page, "height", "t").size < 2000
    drag(page, "height", 300, 360)
    for _ in range(4):
        page.get_by_text("Zoom in").click()
    (t, height), (start_s, stop_s) = drawn(page, "height", "t", "/odom"), shown_s(page)
    assert stop_s - start_s < 0.3 and t[0] < start_s + 0.01 and t[-1] > stop_s - 0.01
    assert 15 < len(t) < 35 and len(set(height)) > 15
