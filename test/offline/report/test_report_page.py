"""The report in real browsers."""

import shutil

import numpy as np
import pytest
from browsers import FirefoxPage
from helpers import cli
from marionette_driver.marionette import Marionette

from attennkf_ros.benchmark.step_benchmark import resampled
from attennkf_ros.offline.logs.csv_log import write_csv
from attennkf_ros.offline.logs.tum import tum_text
from attennkf_ros.sim.faults import gyro_biased

NAME = "<img src=x onerror=alert(1)> $x$.csv"
GAP_S = 15.0, 18.0
ZOOM_IN = "nav [data-scale='0.25']"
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
def firefox(tmp_path_factory):
    if not (path := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("no Firefox is on PATH")
    offline = {"network.dns.disabled": True}
    driver = Marionette(
        port=0, bin=path, headless=True, prefs=offline, gecko_log=str(tmp_path_factory.mktemp("firefox") / "log")
    )
    driver.start_session()
    driver.set_window_rect(width=1280, height=800)
    yield driver
    driver.cleanup()


@pytest.fixture(scope="module")
def long(walk, tmp_path_factory):
    """The report of ten minutes, with no reference."""
    folder = tmp_path_factory.mktemp("long")
    write_csv(folder / "log.csv", resampled(walk[0][2000:], 100, 600))
    assert cli("evaluate", folder / "log.csv", "--out", folder) is None
    return folder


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


@pytest.fixture(params=["chromium", "firefox"])
def in_each_browser(request):
    if request.param == "chromium":
        return request.getfixturevalue("opened")
    driver = request.getfixturevalue("firefox")
    return lambda folder: FirefoxPage(driver, (folder / "report.html").as_uri())


def text(page, selector):
    return page.evaluate("selector => document.querySelector(selector).innerText", selector)


def box(page, selector):
    """Its left, top and width, once it is in the window."""
    code = "each.scrollIntoView({block: 'center'}); const {x, y, width} = each.getBoundingClientRect()"
    return page.evaluate(f"s => {{ const each = document.querySelector(s); {code}; return [x, y, width] }}", selector)


def click_at(page, x, y):
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.up()


def click(page, selector):
    left, top, width = box(page, selector)
    click_at(page, left + min(width / 2, 30), top + 10)


def shown_s(page):
    return [float(word) for word in text(page, "#shown").split()[::2]]


def cursor_s(page):
    return float(text(page, "#cursor-time").split()[0])


def drawn(page, key, *columns, glyph=0):
    code = f"([key, names]) => names.map(name => Array.from({FIGURE}.renderers.at({glyph}).data_source.data[name]))"
    return np.array(page.evaluate(code, [key, columns]), float)


def y_axis(page, key):
    return page.evaluate(f"key => {{ const {{start, end}} = {FIGURE}.y_range; return [start, end] }}", key)


def place(page, key, at_s):
    """Of an instant on a chart, in the window."""
    (left, top, width), (start_s, stop_s) = box(page, f"#{key} .frame"), shown_s(page)
    return left + width * (at_s - start_s) / (stop_s - start_s), top + 40


def drag(page, key, start_s, stop_s):
    page.mouse.move(*place(page, key, start_s))
    page.mouse.down()
    page.mouse.move(*place(page, key, stop_s))
    page.mouse.up()


def value(page, key, name):
    return text(page, f"#{key} [data-name='{name}'] b")


def test_the_page_names_the_cause_and_lets_it_be_read_off_the_chart(faulty, in_each_browser):
    page = in_each_browser(faulty)
    assert text(page, "h1").endswith(NAME) and not page.evaluate("() => document.images.length")
    assert text(page, "#verdict h2") != "Good" and "is typical" in text(page, "#verdict")
    assert "° of yaw" in text(page, "#findings li") and "13 given" in text(page, "#settings")
    charts = page.evaluate("() => Array.from(document.querySelectorAll('figure'), each => each.id)")
    assert charts[:2] == ["status", "yaw_error"] and drawn(page, "attention", "RL").max() > 0.1

    page.mouse.move(*place(page, "height", 13))
    assert cursor_s(page) == pytest.approx(13, abs=0.05)
    assert float(value(page, "yaw_error", "error").split()[0]) == pytest.approx(26, abs=1.5)
    assert drawn(page, "route", "reference x", "reference y", glyph=-1).min() > 3  # the square's far corner

    page.mouse.move(*place(page, "height", 16.5))
    assert text(page, "#cursor-status") == "no estimate" and value(page, "height", "/odom") == "–"
    t, height = drawn(page, "height", "t", "/odom")
    assert np.isnan(height[(t > GAP_S[0] + 0.1) & (t < GAP_S[1] - 0.1)]).all() and np.isfinite(height[t > 18.1]).all()

    click(page, "#findings button")
    assert 8 < shown_s(page)[0] < 11 < shown_s(page)[1] < 14 and cursor_s(page) == pytest.approx(11, abs=0.2)


def test_the_error_and_not_its_band_sets_the_axis(faulty, in_each_browser):
    page = in_each_browser(faulty)
    drag(page, "horizontal_error", 4, 9)
    assert shown_s(page) == pytest.approx([4, 9], abs=0.1)
    error, band = np.nanmax(drawn(page, "horizontal_error", "error", "3 sigma"), axis=1)
    assert band > 2 * error and error < y_axis(page, "horizontal_error")[1] < 2 * error
    click(page, "#horizontal_error [data-name='error']")
    assert y_axis(page, "horizontal_error")[1] > band


def test_a_click_pins_the_cursor_and_zoom_centres_on_nothing_else(faulty, in_each_browser):
    page = in_each_browser(faulty)
    middle_s = np.mean(shown_s(page))
    page.mouse.move(*place(page, "height", 20))
    click(page, ZOOM_IN)
    assert np.mean(shown_s(page)) == pytest.approx(middle_s, abs=0.02) and not text(page, "#cursor-time")
    click_at(page, *place(page, "height", 11))
    page.mouse.move(*place(page, "height", 14))
    assert cursor_s(page) == pytest.approx(11, abs=0.05)
    click(page, ZOOM_IN)
    assert np.mean(shown_s(page)) == pytest.approx(11, abs=0.05)
    click_at(page, *place(page, "height", cursor_s(page)))
    assert "pinned" not in text(page, "#cursor-time")

    click(page, "#route [data-name='/odom_raw']")
    assert page.evaluate(f"key => {FIGURE}.renderers.map(each => each.visible)", "route") == [True, False, True] * 2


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


def test_ten_minutes_show_their_slip_and_each_step_on_a_small_page(long, in_each_browser):
    assert (long / "report.html").stat().st_size < 12e6
    page = in_each_browser(long)
    assert drawn(page, "height", "t").size < 2000 and text(page, "#yaw_error h3").startswith("Yaw uncertainty")
    bars = drawn(page, "feet", "RL")[0]
    assert np.mean(bars > 0.95 * 0.85) < 0.1 and bars.std() > 0.02  # a full bar is 0.85 high
    drag(page, "height", 300, 360)
    for _ in range(4):
        click(page, ZOOM_IN)
    (t, height), (start_s, stop_s) = drawn(page, "height", "t", "/odom"), shown_s(page)
    assert stop_s - start_s < 0.3 and t[0] < start_s + 0.01 and t[-1] > stop_s - 0.01
    assert 15 < len(t) < 35 and len(set(height)) > 15
