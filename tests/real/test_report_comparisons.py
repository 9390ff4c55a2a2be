"""The report's views that explain a gap, in Chromium."""

import pytest
import report_browser
from made_runs import cell_of, record
from playwright.sync_api import expect
from report_browser import written

from proctor.core.record import Step

browser, opened = report_browser.browser, report_browser.opened

FAILED = [Step(role="tool", type="tool_result", tool="sh", content="not found", failed=True)]
MARKS = {
    "first": "OOOOOOOOXXO",
    "second": "XXXXXXXOX?O",
    "third": "OOOOOOOOXXO",
    "fourth": "OXOOOOOOXXO",
}
WIDTHS = pytest.mark.parametrize("width", [375, 1280])


@pytest.fixture
def report(tmp_path):
    for position, (name, marks) in enumerate(MARKS.items()):
        rows = [
            record(
                f"t{n}",
                mark,
                problem="Pay:\nB. $220.00\nC. 258.14 $\n\n" + "Read on.\n\n" * 80,
                raw_output=f"{name} says $5 kg \\times 1 m/s$\n\n" + "And more.\n\n" * 80,
                trajectory=FAILED * (name == "second" and n < 7),
            )
            for n, mark in enumerate(marks)
        ]
        model = f"{name}-model-with-a-long-name"
        cell_of(tmp_path / "run", rows, model_name=model, model_position=position)
    return written(tmp_path / "run")


@WIDTHS
def test_tasks_stand_against_models_and_the_view_is_in_the_address(report, opened, width):
    page = opened(report, viewport={"width": width, "height": 800})
    names = page.locator("#grid tbody .link")
    expect(names).to_have_count(11)
    for choice, wanted in (("missed", ["t8", "t9"]), ("against", ["t8"])):
        page.select_option("#agreement", choice)
        expect(names).to_have_text(wanted)
    page.reload()
    expect(names).to_have_text(["t8"])
    page.go_back()
    expect(names).to_have_text(["t8", "t9"])
    page.select_option("#agreement", "tool_failed")
    expect(names).to_have_count(7)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    if width > 1000:
        assert page.evaluate("(e) => e.scrollWidth <= 1252", page.query_selector("#matrix"))


@WIDTHS
def test_any_two_replies_are_shown_side_by_side(report, opened, width):
    page = opened(report, viewport={"width": width, "height": 800})
    for side, name in (("a", "third"), ("b", "fourth")):
        page.select_option(f"#side-{side}", label=f"{side.upper()}: {name}-model-with-a-long-name")
    page.select_option("#agreement", "lost")
    page.locator("#grid tbody .link", has_text="t1").click()
    shared = opened(report, "#" + page.url.partition("#")[2])
    for each in (page, shared):
        expect(each.locator("#pair .two > div")).to_contain_text(["third says", "fourth says"])
    expect(page.locator("#pair .two math")).to_have_count(2)
    expect(page.locator("#pair")).to_contain_text("C. 258.14 $")
    assert page.evaluate("(e) => e.scrollWidth", page.query_selector("#pair-body")) <= width
    page.go_back()
    expect(page.locator("#pair")).to_be_hidden()


def test_a_cause_leads_to_its_rows_and_a_row_keeps_its_place(report, opened):
    page = opened(report)
    expect(page.locator("#comparisons tbody tr:not(.why)")).to_have_count(6)
    why = page.locator(".why").first
    why.locator("summary").click()
    why.get_by_role("button", name="a tool failed: 7 lost").click()
    expect(page.locator("#count")).to_have_text("7 of 44")
    page.locator("#table tbody tr").first.click()
    expect(page.locator("#details .verdict")).to_contain_text("a tool failed")
    page.evaluate("byId('details-body').scrollTop = 900")
    page.check("#raw")
    expect(page.locator("#details .raw").first).to_be_attached()
    assert abs(page.evaluate("byId('details-body').scrollTop") - 900) < 100
    page.go_back()
    page.locator("#clear").click()
    page.fill("#search", "fourth-model")
    expect(page.locator("#count")).to_have_text("11 of 44")
