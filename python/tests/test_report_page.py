"""The page of `vramp report --html`, in a real browser."""

import os
import pickle
import shutil
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright
from support import BUILD, MIB

HOSTILE = "</script><img src=x onerror='window.ran=1'><!--<script>&amp;\"{data}"
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
# How far up the canvas its first owner's colour reaches, from 0 to 1.
REACH = """canvas => {
    const { width, height } = canvas, copy = new OffscreenCanvas(width, height).getContext("2d");
    copy.drawImage(canvas, 0, 0);
    const { data } = copy.getImageData(0, 0, width, height);
    const color = parseInt(getComputedStyle(canvas).getPropertyValue("--c0").slice(1), 16);
    for (let at = 0; at < data.length; at += 4) {
        const found = (data[at] << 16) | (data[at + 1] << 8) | data[at + 2];
        if (found === color) return 1 - at / 4 / width / height;
    }
    return 0;
}"""


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a file's page. It must ask for nothing else, and log nothing."""
    page, requests, complaints = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(str(error)))
    html = tmp_path / "report.html"

    def show(name, content):
        (tmp_path / name).write_bytes(content)
        subprocess.run(
            [BUILD / "vramp", "report", name, "--html", html], cwd=tmp_path, check=True, timeout=90
        )
        page.goto(html.as_uri())
        return page

    yield show
    page.close()
    assert (requests, complaints) == ([html.as_uri()], [])


def snapshot(name="step"):
    """4 MiB of weights, then 200 blocks of 1 MiB in turn, of which the 151st has 12 MiB."""
    events = []

    def add(action, address, size, function="", line=0):
        frames = [{"filename": "train.py", "name": function, "line": line}]
        fields = {"action": action, "addr": address * MIB, "size": size * MIB, "stream": 0}
        events.append({**fields, "time_us": len(events) ** 2, "frames": frames})

    add("segment_alloc", 64, 20)
    add("alloc", 64, 4, "build", 3)
    for index in range(200):
        size = 12 if index == 150 else 1
        add("alloc", 68, size, name, 9)
        add("free_completed", 68, size)
    return pickle.dumps({"segments": [], "device_traces": [events]})


def shown(page):
    """The first and the last event in view."""
    return [int(word.replace(",", "")) for word in page.locator(".range").inner_text().split()[1::2]]


def drawn_reach(page):
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return page.locator("canvas").evaluate(REACH)


def test_the_pointer_zooms_pans_and_shows_what_is_live(show):
    page = show("job.pickle", snapshot())
    expect(page.locator(".moment")).to_contain_text("event 303, 0.091204 s: 16 MiB live, 20 MiB held")
    expect(page.locator(".alive span")).to_have_text(["train.py:9 in step", "train.py:3 in build"])
    assert shown(page) == [0, 402] and drawn_reach(page) > 0.5

    box = page.locator("canvas").bounding_box()
    x, y = box["x"] + box["width"] * 0.3, box["y"] + 100
    page.mouse.move(x, y)
    expect(page.locator(".alive span").first).to_have_text("train.py:3 in build")
    page.mouse.wheel(0, -600)
    expect(page.locator(".range")).not_to_have_text("events 0 to 402")
    first, last = shown(page)
    assert 60 < first < 104 < last < 200 and drawn_reach(page) < 0.2

    page.mouse.down()
    page.mouse.move(x - 200, y)
    page.mouse.up()
    assert shown(page)[0] > first and abs(shown(page)[1] - shown(page)[0] - (last - first)) <= 1
    page.get_by_role("button", name="All").click()
    assert shown(page) == [0, 402]


def test_the_keyboard_does_the_same_on_either_axis(show):
    page = show("job.pickle", snapshot())
    canvas = page.locator("canvas")
    for axis in ("false", "true"):
        expect(page.get_by_role("button", name="By time")).to_have_attribute("aria-pressed", axis)
        for key in ["p", *"+++++"]:
            canvas.press(key)
        first, last = shown(page)
        assert first <= 303 <= last < first + 16
        canvas.press("ArrowRight")
        expect(page.locator(".moment")).to_contain_text("event 304, 0.091809 s: 4 MiB live")
        canvas.press("Shift+ArrowLeft")
        assert shown(page)[0] < first
        canvas.press("Home")
        assert shown(page)[0] == 0
        canvas.press("t")


def test_names_stay_text(show):
    page = show("<b>job&.pickle", snapshot(HOSTILE))
    expect(page.locator("h1")).to_have_text("<b>job&.pickle")
    for place in (".alive span", "td:last-child"):
        expect(page.locator(place).first).to_have_text(f"train.py:9 in {HOSTILE}")
    assert page.locator("img").count() == 0 and page.evaluate("window.ran") is None


def test_the_chart_follows_the_colour_scheme(show):
    page, grounds = show("job.pickle", snapshot()), set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        grounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert drawn_reach(page) > 0.5
    assert len(grounds) == 2


def test_a_peak_of_one_event_in_a_million_is_drawn(show):
    def pairs(size, count):
        return f"allocate,0x100,{size},0\nfree,0x100,{size},0\n" * count

    log = "Action,Pointer,Size,Stream\n" + pairs(MIB, 333_333) + pairs(64 * MIB, 1) + pairs(MIB, 166_666)
    page = show("job.csv", log.encode())
    expect(page.locator(".moment")).to_contain_text("event 666,667: 64 MiB live")
    page.locator("canvas").press("Home")  # The cursor would cover it.
    assert shown(page) == [0, 1_000_000] and drawn_reach(page) > 0.6
