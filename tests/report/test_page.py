"""The page, in headless Chromium."""

import pytest

from benchmarks.browser import opened
from skillrc import analyze
from tests.support.outcomes import rows
from tests.support.server import completion
from tests.support.studies import ARMS, GPT

pytestmark = pytest.mark.slow
NASTY = "</script><img src=x onerror=alert(1)><!-- =SUM(A1) \\input 🙂"


def test_from_the_verdict_to_the_exact_prompt(studies, server, tmp_path):
    def think_first(body):
        user = body["messages"][1]["content"]
        return completion(f"think: {NASTY}") if "Your task" in user and "\n> " not in user else None

    server.intercept = think_first
    planted = {"base_rate": 0.3, "context_effect": 0, "content_effect": 0.7}
    server.executor = server.executor.model_copy(update=planted)
    studies.play(*GPT, ARMS, "demo_pair=01")
    results = analyze(studies.folder.path, out=tmp_path)
    with opened(tmp_path / "report.html") as (page, events):
        assert page.inner_text("main section > p") == results["conclusions"][0]["sentence"]
        assert page.evaluate("[...document.images].filter(it => it.naturalWidth).length") >= 4
        for name in ("broken", "tied", "repaired"):
            page.select_option("#filter", name)
            assert page.locator("#task-rows tr").count() == results["changes"][0][name]
        page.click("#task-rows tr button")
        page.wait_for_selector(".arm")
        arms = page.locator(".arm").all()
        assert [arm.locator("h4").inner_text().split(":")[0] for arm in arms] == [
            "none",
            "placebo",
            "true",
        ]
        none, true = (arm.locator(".reply").all_text_contents() for arm in arms[::2])
        assert none[0] == f"> think: {NASTY}"
        differing = next(pair for pair in zip(none, true, strict=False) if pair[0] != pair[1])
        assert (
            tuple(arm.locator(".differs .reply").text_content() for arm in arms[::2]) == differing
        )
        arms[2].locator(".link").last.click()
        shown = (page.text_content("#prompt-system"), page.text_content("#prompt-user"))
        assert shown in server.calls
        assert shown[1].count("\n> ") == len(true) - 1
        assert events == []


def test_a_table_has_a_page_too_and_its_ids_stay_text(tmp_path):
    names = {"t000": NASTY, "t001": "__proto__"}
    table = [{**row, "task": names[row["task"]]} for row in rows(NASTY, none=[0, 1], true=[1, 1])]
    analyze(table, out=tmp_path)
    with opened(tmp_path / "report.html") as (page, events):
        assert page.locator("#task-rows button").all_text_contents() == list(names.values())
        page.fill("#search", "sum(")
        page.click("#task-rows button")
        assert page.text_content("#detail h3") == NASTY
        assert NASTY in page.text_content(".conclusion")
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert events == []
