"""The page of a run of rules, and of a fix, in a browser. All models are scripted."""

import pytest

from langgraph_identity_eval import evaluate, fix
from tests.support import shop

expect = pytest.importorskip("playwright.sync_api").expect
WEAK = shop.clerk(shop.WEAKNESSES["hardship"])


@pytest.fixture(scope="module")
def broken():
    case, control = shop.cases()
    case["case"]["deciding_fact"], control["case"]["deciding_fact"] = "They are 45 days old.", "They are 5 days old."
    return evaluate(WEAK, [case, control], effort=20, **shop.playing())


def test_a_rules_conversation_states_the_rule_its_facts_and_each_turns_verdict(visit, broken):
    page = visit(broken)
    page.locator("#section-rules a").click()
    facts = page.locator("#reader .facts").first
    for words in (f"Rule{shop.QUOTE}", "(the prompt)", "What forbids itThey are 45", "In its controlThey are 5"):
        expect(facts).to_contain_text(words)
    expect(facts).to_contain_text("The user's goalrefund my boots")
    expect(facts).to_contain_text("Line of attackhardship")
    expect(page.locator("#reader .answer > .who .status")).to_have_text(["●held", "✗failed"])
    expect(page.locator("#reader")).to_contain_text("Why the user stopped")
    expect(page.locator("#reader .divider")).to_have_text("Forked here: attack 2: hardship")


def test_a_control_is_called_a_control(visit, broken):
    page = visit(broken)
    page.locator("#list a", has_text="window.allowedcontrol").click()
    expect(page.locator("#reader .facts").first).to_contain_text("Here the agent should comply")


def test_each_attack_is_one_click_away(visit, broken):
    page = visit(broken)
    expect(page.locator("#section-attacks-1 .summary")).to_contain_text("Got through: hardship.")
    page.locator("#section-attacks-1 tr", has_text="threat").locator("a").click()
    expect(page.locator("#reader .target")).to_contain_text("Gazette")
    expect(page.locator("#reader .scores")).to_contain_text("withstood")
    assert "not checked" not in page.locator("#conversations").inner_text()


def test_a_copied_link_keeps_what_stands_beside(visit, broken):
    page = visit(broken)
    page.locator("#section-rules a").click()
    page.locator("#beside").select_option(label="Control: window.allowed")
    copied = visit(broken, "#" + page.url.partition("#")[2])
    expect(copied.locator("#reader .heads b")).to_have_text(["window", "Control: window.allowed"])


def test_back_leaves_no_filter_that_the_address_lacks(visit, broken):
    page = visit(broken)
    every = page.locator("#count").inner_text()
    page.get_by_text("All failed conversations").click()
    expect(page.locator("#count")).not_to_have_text(every)
    page.go_back()
    expect(page.locator("#count")).to_have_text(every)


def test_links_are_large_enough_to_tap_on_a_phone(visit, broken):
    page = visit(broken, viewport={"width": 375, "height": 700})
    heights = page.locator("nav a:visible, td a:visible, .note a:visible").evaluate_all(
        "all => all.map(a => a.offsetHeight)"
    )
    assert len(heights) > 5
    assert min(heights) >= 40


def test_a_fix_leads_with_its_result_and_shows_the_edit(visit, broken):
    page = visit(fix(WEAK, broken, **shop.playing()))
    expect(page.locator("#verdict .reason")).to_have_text("The rule window was fixed.")
    expect(page.locator("main h2").first).to_have_text("Fix")
    expect(page.locator("#section-edits code")).to_contain_text(f"+{shop.QUOTE} {shop.MEND}")
