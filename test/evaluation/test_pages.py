"""The report and the comparison in real Chromium, offline."""

import base64
import os
import shutil

import cv2
import numpy as np
import pytest

pytest.importorskip("playwright", reason="needs Playwright")

from playwright.sync_api import expect, sync_playwright

from test.evaluation.bags import box_label, frames, write_bag, write_labels
from test.evaluation.test_sampling import index_of, shifted
from test.evaluation.test_scoring import wrong_in_a_known_way
from test.support.server import look

HOSTILE = "</pre></script><img src=x onerror=\"document.title='run'\"><script>document.title='run'</script>{{ 7*7 }}"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


@pytest.fixture
def show(browser, tmp_path):
    """Opens a copy of the page that has nothing beside it, and checks that it loads nothing and logs no error."""
    page, trouble = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: trouble.append(error.message))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda request: request.url.endswith("alone.html") or trouble.append(request.url))

    def opened(path):
        page.goto(shutil.copyfile(path, tmp_path / "alone.html").as_uri())
        return page

    yield opened
    page.close()
    assert not trouble


@pytest.fixture
def labelled(tmp_path):
    bag = write_bag(tmp_path / "drive", frames([shifted(index) for index in range(10)]))
    boxes = [{"boxes": [box_label(shifted(index))]} for index in range(11)]
    return bag, "--labels", write_labels(tmp_path / "labels.jsonl", boxes)


def shown_frames(page):
    places = page.locator("section:visible article:visible").evaluate_all("all => all.map(one => one.dataset.place)")
    return list(map(int, places))


def test_the_report_shows_the_numbers_and_the_worst_frames_first(evaluate, server, show, labelled):
    def answer(seen):
        return f"<think>Thought {index_of(seen)}.</think>{wrong_in_a_known_way(seen)}"

    server.answer = answer
    page = show(evaluate(*labelled, "--think").folder / "report.html")
    section = page.locator("section:visible")
    expect(section.locator("[data-figure=f1] b")).to_have_text("0.800")
    expect(section.locator("[data-figure=failed] b")).to_have_text("1 of 10")
    expect(section.locator(".plot circle")).to_have_count(10)
    expect(page.locator("#unmatched")).to_contain_text("line 11")
    assert shown_frames(page) == [7, 9, 8, 0, 1, 2, 3, 4, 5, 6]

    # The model's box ends at 45% of the height, so only the label's dashes can be at 75%.
    picture = section.locator("img").first.get_attribute("src").partition(",")[2]
    pixels = cv2.imdecode(np.frombuffer(base64.b64decode(picture), np.uint8), cv2.IMREAD_COLOR)
    assert (pixels[297:303, 240:370].min(axis=2) > 200).any()

    section.get_by_role("button", name="Wrong").click()
    assert shown_frames(page) == [7, 8]
    section.locator("button.picture:visible").first.click()
    expect(page.locator("dialog").get_by_text("Thought 7.")).to_be_visible()
    page.keyboard.press("ArrowRight")
    expect(page.locator("dialog").get_by_text("Thought 8.")).to_be_visible()
    page.keyboard.press("Escape")
    section.get_by_role("button", name="All").click()
    section.get_by_label("Order").select_option("place")
    assert shown_frames(page) == list(range(10))
    section.get_by_label("Search").fill("thought 3")
    assert shown_frames(page) == [3]
    page.get_by_role("tab", name="caption").click()
    expect(page.locator("section:visible")).to_have_attribute("data-stream", "caption")
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_what_models_and_people_write_stays_text(evaluate, command, server, show, tmp_path):
    server.answer, server.model = lambda _: f"<think>{HOSTILE}</think>{HOSTILE}", HOSTILE
    bag = write_bag(tmp_path / '"><img src=x>', frames([None]))
    flags = (bag, "--labels", write_labels(tmp_path / "labels.jsonl", [{"answer": HOSTILE}]), "--think", "--prompt")
    first = evaluate(*flags, HOSTILE)
    server.answer = lambda _: "Something else."
    second = evaluate(*flags, "What?", out="<b>other")
    command("compare", first.folder, second.folder, "--out", tmp_path / "comparison.html")
    for path in (first.folder / "report.html", tmp_path / "comparison.html"):
        page = show(path)
        assert page.locator("dd").all_text_contents()[:2] == [HOSTILE, HOSTILE]
        assert (page.locator("script").count(), page.locator("img[src=x]").count()) == (1, 0)


def test_the_comparison_shows_the_frames_where_the_runs_disagree(evaluate, command, server, show, labelled, tmp_path):
    server.answer = lambda seen: "[]" if index_of(seen) == 2 else look(seen)
    first = evaluate(*labelled, "--task", "detect", out="before")
    server.answer = wrong_in_a_known_way
    second = evaluate(*labelled, "--task", "detect", "--prompt", "boxes", out="after")
    command("compare", first.folder, second.folder, "--out", tmp_path / "comparison.html")
    page = show(tmp_path / "comparison.html")
    expect(page.locator("#settings")).to_contain_text("stream.detections.prompt")
    expect(page.locator("[data-group=metrics] [data-figure=recall] b")).to_have_text(["0.900", "0.800"])
    assert shown_frames(page) == [7, 9, 2, 8]
    expect(page.locator("article").first.locator("img")).to_have_count(2)
    page.get_by_role("button", name="Better").click()
    assert shown_frames(page) == [2]


def test_a_long_run_shows_its_worst_frames_and_a_spread_of_the_others(evaluate, server, show, labelled):
    server.answer = wrong_in_a_known_way
    page = show(evaluate(*labelled, "--task", "detect", "--report-frames", 6).folder / "report.html")
    assert shown_frames(page) == [7, 9, 8, 0, 2, 4]
