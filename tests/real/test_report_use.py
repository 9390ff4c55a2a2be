"""Finding one's way in the report in Chromium, and what it shows of a run and a row."""

import pytest
import report_browser
from made_runs import cell_of, marked, record, stored_image
from PIL import Image
from playwright.sync_api import expect
from report_browser import written

from proctor.core.check import CheckResult, FileChange
from proctor.core.files import write_atomically
from proctor.core.record import DatasetInfo, EarlierAttempt, Exchange, Prices, Step
from proctor.store import digest

browser, opened = report_browser.browser, report_browser.opened


def said(role, content, **fields):
    return Step(role=role, type="message", content=content, **fields)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    run_dir = tmp_path_factory.mktemp("use") / "run"
    images = [stored_image(run_dir, Image.new("RGB", (9, 9), c))["path"] for c in ("red", "blue")]
    write_atomically(run_dir / "kept/app.py", b"def fixed(): ...")
    pictured = record(
        "t0",
        "O",
        raw_output="A long reply.\n\n" * 200,
        trajectory=[said("user", "Question t0\nImage 1:\nImage 2:", images=images)],
        reasoning_trajectory=[Step(role="assistant", type="reasoning", content="I wonder.")],
    )
    busy = record(
        "t1",
        "X",
        score=0.5,
        metrics={"tone": 0.25},
        earlier_attempts=[EarlierAttempt(score_status="valid_scored", score=0, answered=True)],
        exchanges=[Exchange(call_index=0, reused_from="monday")],
        trajectory=[
            said("user", "Route it.", model="router"),
            said("assistant", "Billing.", model="router"),
            said("user", "Help with billing.", conversation=1),
        ],
        check=CheckResult(
            reward=0.5,
            output="1 failed, 1 passed",
            changes=[FileChange("/app/app.py", "changed", 16, "kept/app.py")],
        ),
    )
    rows = [pictured, busy, record("t2", "E"), *(record(f"t{n}", "O") for n in range(3, 20))]
    for name, price in (("large", 10), ("small", 1)):
        fields = {"model_name": name, "prices": {name: Prices(input=price, output=price)}}
        cell_of(run_dir, rows, **fields) if name == "large" else marked(run_dir, "X" * 20, **fields)
        marked(run_dir, "O", benchmark="toy", dataset=DatasetInfo(is_sample=True), **fields)
    return run_dir


@pytest.fixture(scope="module")
def report(run):
    return written(run)


def test_it_opens_with_the_leaderboard_and_plots_accuracy_against_cost(opened, report, run):
    page = opened(report, java_script_enabled=False)
    expect(page.locator("table").first).to_have_id("board")
    expect(page.locator("#board [data-head=Model]")).to_have_text(["large", "small"])
    expect(page.locator("#board [data-head=Rank]")).to_have_text(["1", "2"])
    plot = page.get_by_role("img", name="Accuracy against cost")
    large, small = (plot.locator("circle", has_text=n).bounding_box() for n in ("large", "small"))
    assert large["x"] > small["x"]
    assert large["y"] < small["y"]
    expect(page.locator(".digest")).to_have_text(digest.read(run))
    expect(page.locator("header")).to_contain_text("toy (sample): Sample data")
    for words in ("first try 90.0%", "1 with partial credit", "tone 0.12, up to 0.62"):
        expect(page.locator("#matrix")).to_contain_text(words)


def test_a_finding_names_both_sides(opened, report):
    finding = opened(report).locator(".finding").first
    finding.locator("summary").click()
    expect(finding).to_contain_text("small is significantly worse than large.")
    expect(finding).to_contain_text("without a score: 1 in large and 0 in small")


def test_a_row_shows_its_tries_conversations_and_check(opened, report):
    page = opened(report)
    page.click("header .notice:has-text('Second tries') button")
    page.click("#table .link")
    details = page.locator("#details")
    expect(details.locator("h4")).to_have_text(
        [
            "Conversation 1, with router",
            "Conversation 2, with the evaluated model",
            "Files that changed: 1",
        ]
    )
    details.get_by_text("/app/app.py").click()
    details.get_by_text("Requests to the provider").click()
    for words in (
        "0.5",
        "tone 0.25",
        "scored 0",
        "Billing.",
        "1 failed, 1 passed",
        "def fixed()",
        "from monday",
    ):
        expect(details).to_contain_text(words)


def test_a_row_with_several_images_shows_its_prompt_once_and_then_the_reasoning(opened, report):
    page = opened(report)
    page.click("#table .link")
    expect(page.locator(".steps > li")).to_have_text(["ReasoningI wonder."])
    assert page.locator("#details-body").text_content().count("Question t0") == 1


def test_back_closes_a_row_and_a_filter_outlasts_leaving_the_page(opened, report, tmp_path):
    page = opened(report)
    page.select_option("#outcome", "error")
    page.click("#table .link")
    expect(page.locator("#details")).to_be_visible()
    page.go_back()
    expect(page.locator("#details")).to_be_hidden()
    page.go_forward()
    expect(page.locator(".verdict")).to_contain_text("HTTP 503")
    page.keyboard.press("Escape")
    page.wait_for_url(lambda url: "#row=" not in url)

    (tmp_path / "other.html").write_text("Another page")
    page.goto((tmp_path / "other.html").as_uri())
    page.go_back()
    expect(page.locator("#outcome")).to_have_value("error")
    expect(page.locator("#count")).to_have_text("1 of 42")


def test_the_keyboard_reaches_flipped_rows_and_scrolls_an_open_one(opened, report):
    page = opened(report)
    page.get_by_text("19 lost", exact=True).press("Enter")
    expect(page.locator("#rows-title")).to_be_focused()
    page.locator("#table .link").first.press("Enter")
    page.locator(".siblings button").first.press("Enter")
    expect(page.locator("#details-body")).to_contain_text("A long reply.")
    page.keyboard.press("PageDown")
    page.wait_for_function("() => document.getElementById('details-body').scrollTop > 0")
    page.keyboard.press("Escape")
    expect(page.locator("#table .link").first).to_be_focused()


def test_the_lost_filter_shows_and_goes_with_its_cell(opened, report):
    page = opened(report)
    page.get_by_text("19 lost", exact=True).click()
    expect(page.locator("#flips")).to_contain_text("Only tasks lost against large")
    page.select_option("#cell", "")
    expect(page.locator("#flips")).to_be_hidden()
    expect(page.locator("#count")).to_have_text("42 of 42")


def test_a_link_to_no_row_says_so_and_a_status_can_be_searched_for(opened, report):
    page = opened(report, "#row=run/gone/t0/0")
    expect(page.get_by_role("alert")).to_contain_text("does not have: run/gone/t0/0")
    page.fill("#search", "provider_error")
    expect(page.locator("#table .link")).to_have_text(["t2"])
